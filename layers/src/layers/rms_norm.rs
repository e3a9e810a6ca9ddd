//! Root-mean-square normalization.

use super::{eps, expect_input_width};
use crate::setting::Setting;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<f64>("eps")];

struct RmsNorm;

impl Layer for RmsNorm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| expect_input_width(x, pass)?.rms_norm(Some(pass.param("G")?), pass.attr("eps")?))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", init.input_width().or(model.maybe_dim("nI")).or(init.output_width()?))?;
        model.set_dim("nO", model.dim("nI")?)
    }

    fn check(&self, model: &Model) -> Result<()> {
        eps(model).map(drop)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

/// Divides each row by its root mean square, and multiplies each column by the learned gain `G`. It adds 1e-6 to the
/// mean square; the attribute `eps` changes that.
pub fn rms_norm(width: impl Into<Option<usize>>) -> Model {
    rms_norm_with(width, 1e-6)
}

/// An [`rms_norm`] that adds `eps` to the mean square.
pub fn rms_norm_with(width: impl Into<Option<usize>>, eps: f64) -> Model {
    let width = width.into();
    let model = Model::built_in("rms_norm", RmsNorm, SETTINGS).with_dim("nI", width).with_dim("nO", width);
    model.with_attr("eps", eps).with_param("G", ["nI"], Initializer::constant(1.0))
}
