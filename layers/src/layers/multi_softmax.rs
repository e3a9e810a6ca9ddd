//! Several softmaxes over one affine map.

use sinew_ops_core::Tensor;

use super::dense::{affine, with_affine};
use crate::setting::Setting;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<Vec<usize>>("nOs")];

struct MultiSoftmax;

impl Layer for MultiSoftmax {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let groups = affine(x.array()?, pass)?.split(pass.attr::<Vec<usize>>("nOs")?, -1)?;
        let groups = groups.iter().map(|scores| scores.softmax(-1)).collect::<Result<Vec<_>>>()?;
        Tensor::concat(&groups, -1).map(Value::Array)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", init.input_width())
    }
}

/// Predicts several attributes at once: a softmax over each group of `classes`, side by side.
pub fn multi_softmax(classes: &[usize], inputs: impl Into<Option<usize>>) -> Model {
    let total = classes.iter().fold(0, |total: usize, &count| total.saturating_add(count));
    let model =
        with_affine(Model::built_in("multi_softmax", MultiSoftmax, SETTINGS), Some(total), Initializer::zeros());
    model.with_dim("nI", inputs).with_attr("nOs", classes.to_vec())
}
