//! The largest of several affine maps.

use super::{expect_input_width, expect_positive};
use crate::{DenseBuilder, Initializer, Layer, Model, Pass, Result, Value};

/// The layer that [`maxout`] makes. It has `W` of shape `[nO, nP, nI]` and `b` of `[nO, nP]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Maxout;

impl Layer for Maxout {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (x, weight, bias) = (expect_input_width(x.array()?, pass)?, pass.param("W")?, pass.param("b")?);
        let y = match x.shape().split_last() {
            Some((&width, leading)) if leading.len() != 1 => {
                let rows = x.reshape([leading.iter().product(), width])?.linear_maxout(weight, bias)?;
                rows.reshape([leading, &[pass.dim("nO")?]].concat())
            }
            _ => x.linear_maxout(weight, bias),
        };
        y.map(Value::Array)
    }

    fn check(&self, model: &Model) -> Result<()> {
        expect_positive(model, "nP")
    }
}

/// Each of `outputs` is the largest of `pieces` affine maps of the input. Thinc's default is 3 pieces.
///
/// `W` is `[nO, nP, nI]` and `b` is `[nO, nP]`.
pub fn maxout(outputs: impl Into<Option<usize>>, pieces: usize) -> DenseBuilder {
    let model =
        Model::built_in("maxout", Maxout, &[]).with_dim("nO", outputs).with_dim("nI", None).with_dim("nP", pieces);
    let model = model.with_param("W", ["nO", "nP", "nI"], Initializer::glorot_uniform());
    DenseBuilder::new(model.with_param("b", ["nO", "nP"], Initializer::zeros()))
}
