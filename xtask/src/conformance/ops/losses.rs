//! The family `losses`.

use serde::de::DeserializeOwned;
use sinew_losses::{
    CrossEntropy, binary_cross_entropy, binary_cross_entropy_with_logits, hinge_loss, l1_loss, mse_loss,
    sigmoid_focal_loss, smooth_l1_loss,
};
use sinew_ops_core::{Error, Result};

use super::Found;
use crate::conformance::case::Outcome;
use crate::conformance::op::Call;

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let (Some(pred), Some(label)) = (call.optional(0), call.optional(1)) else { return Ok(None) };
    let reduction = || choice(call, "reduction");
    let loss = match name {
        "binary_cross_entropy" => match call.arg_or("with_logits", false)? {
            true => binary_cross_entropy_with_logits(pred, label, reduction()??),
            false => binary_cross_entropy(pred, label, reduction()??),
        },
        "cross_entropy" => CrossEntropy::default()
            .with_logits(call.arg_or("with_logits", true)?)
            .label_smoothing(call.arg_or("label_smoothing", 0.0)?)
            .ignore_index(call.arg::<Option<i64>>("ignore_index")?)
            .apply(pred, label, reduction()??),
        "hinge_loss" => {
            let (norm, reduction) = (choice(call, "norm")?, reduction()?);
            hinge_loss(pred, label, norm?, reduction?)
        }
        "l1_loss" => l1_loss(pred, label, reduction()??),
        "mse_loss" => mse_loss(pred, label, reduction()??),
        "sigmoid_focal_loss" => {
            let alpha = Some(call.arg_or("alpha", 0.25)?).filter(|&alpha| alpha >= 0.0);
            sigmoid_focal_loss(pred, label, alpha, call.arg_or("gamma", 2.0)?, reduction()??)
        }
        "smooth_l1_loss" => smooth_l1_loss(pred, label, call.arg_or("beta", 1.0)?, reduction()??),
        _ => return Ok(None),
    };
    Ok(Some(vec![loss?.into()]))
}

/// One of the library's enums, read as a config would read it. So it is the library that refuses an unknown name.
fn choice<T: DeserializeOwned + Default>(call: &Call<'_>, name: &str) -> Outcome<Result<T>> {
    let read = serde_json::from_value::<Option<T>>(call.arg(name)?);
    Ok(read.map(Option::unwrap_or_default).map_err(Error::invalid))
}
