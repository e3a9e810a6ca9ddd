//! The largest of several affine maps.

use super::{expect_input_width, expect_positive};
use crate::{DenseBuilder, Initializer, Layer, Model, Pass, Result, Role, Tensor, Value};

/// The layer that [`maxout`] makes. It has `W` of shape `[nO, nP, nI]` and `b` of `[nO, nP]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Maxout;

impl Layer for Maxout {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let x = expect_input_width(x.array()?, pass)?;
        let (weight, bias) = (pass.param("W")?, &bias(pass)?);
        let y = match x.shape().split_last() {
            Some((&width, leading)) if leading.len() != 1 => {
                let rows = x.reshape([leading.iter().product(), width])?.linear_maxout(weight, bias)?;
                rows.reshape([leading, &[pass.dim("nO")?]].concat())
            }
            _ => x.linear_maxout(weight, bias),
        };
        y.map(Value::Array)
    }

    fn role(&self, _: &Model) -> Role {
        Role::Maxout
    }

    fn check(&self, model: &Model) -> Result<()> {
        expect_positive(model, "nP")
    }
}

/// The fused op always takes a bias, so a layer without one gives it zeros.
pub(super) fn bias(pass: &Pass) -> Result<Tensor> {
    let weight = pass.param("W")?;
    let zeros = || Tensor::zeros(&weight.shape()[..2], weight.dtype(), weight.device());
    pass.maybe_param("b")?.cloned().map_or_else(zeros, Ok)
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
