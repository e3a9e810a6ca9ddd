//! Which stored tensors are trained, and under what names.

use std::collections::HashSet;

use sinew_ops_core::{Result, Tensor};

use crate::plan::Id;

/// Whether an op's input is a setting or a statistic, which must not be trained.
pub(super) fn is_setting(op: &str, position: usize) -> bool {
    match op {
        "BatchNormalization" => position >= 3,
        "Resize" | "Upsample" | "Pad" | "Clip" | "Pow" | "Dropout" | "OneHot" | "STFT" => position >= 1,
        "NonMaxSuppression" | "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => position >= 2,
        "Range" | "QuantizeLinear" | "DequantizeLinear" | "QLinearMatMul" | "QLinearConv" => true,
        "RotaryEmbedding" => position >= 1,
        _ => false,
    }
}

/// Whether a tensor could be a weight. A scalar is a number in a formula, and infinities make a mask.
pub(super) fn could_be_trained(tensor: &Tensor) -> Result<bool> {
    if !tensor.dtype().is_float() || tensor.rank() == 0 || tensor.is_empty() {
        return Ok(false);
    }
    tensor.min(..)?.is_finite()?.item()
}

/// Names that can be paths in a model, where a dot would lead to a child.
pub(super) fn names(stored: Vec<(Id, &str)>) -> Vec<(Id, String)> {
    let mut taken = HashSet::new();
    let name = |(id, name): (Id, &str)| {
        let mut name = name.replace('.', "/");
        // Subgraphs may use the same names.
        while !taken.insert(name.clone()) {
            name = format!("{name}_{id}");
        }
        (id, name)
    };
    stored.into_iter().map(name).collect()
}
