//! Batch normalization.

use sinew_ops_core::Tensor;
use sinew_ops_core::spatial::Normalizer;

use super::{expect_channels, input_channels};
use crate::layers::eps;
use crate::setting::Setting;
use crate::{Activation, Error, Init, Initializer, Layer, Model, Pass, Result, Role, Tail, Value};

const SETTINGS: &[Setting] = &[Setting::of::<f64>("eps"), Setting::of::<f64>("momentum")];

/// The layer that [`batch_norm`] makes. It has the gain `G` and the bias `b`, the state `mean` and `variance`, all of
/// shape `[nI]`, and the attributes `eps` and `momentum`.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchNorm;

impl BatchNorm {
    /// The scale and the shift of each channel that this layer amounts to in prediction, after `earlier_bias` is added.
    pub(super) fn fold(&self, pass: &Pass, earlier_bias: Option<&Tensor>) -> Result<[Tensor; 2]> {
        normalizer(&statistics(pass)?, pass)?.fold(earlier_bias)
    }
}

fn statistics(pass: &Pass) -> Result<[Tensor; 2]> {
    Ok([pass.state("mean")?, pass.state("variance")?])
}

fn normalizer<'a>([mean, variance]: &'a [Tensor; 2], pass: &Pass<'a>) -> Result<Normalizer<'a>> {
    let norm = Normalizer::new(mean, variance).weight(pass.param("G")?).bias(pass.param("b")?);
    Ok(norm.eps(pass.attr("eps")?).momentum(pass.attr("momentum")?))
}

fn normalize(x: &Value, pass: &Pass, relu: bool) -> Result<Value> {
    let (x, statistics) = (x.array()?, statistics(pass)?);
    expect_channels(x, pass.model())?;
    let norm = normalizer(&statistics, pass)?.relu(relu);
    if !pass.is_training() {
        return x.batch_norm(norm).map(Value::Array);
    }
    let [y, mean, variance] = x.batch_norm_train(norm)?;
    pass.set_state("mean", mean)?;
    pass.set_state("variance", variance)?;
    Ok(Value::Array(y))
}

impl Layer for BatchNorm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        normalize(x, pass, false)
    }

    fn role(&self, _: &Model) -> Role {
        Role::BatchNorm { training: false }
    }

    fn forward_with(&self, x: &Value, pass: &Pass, tail: Tail) -> Result<Value> {
        if let Tail { layer: None, residual: None, activation: Activation::Relu, .. } = tail {
            return normalize(x, pass, true);
        }
        tail.finish(normalize(x, pass, false)?)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", input_channels(init)?)?;
        model.set_dim("nO", model.dim("nI")?)
    }

    fn check(&self, model: &Model) -> Result<()> {
        eps(model)?;
        let momentum: f64 = model.attr("momentum")?;
        if !(0.0..=1.0).contains(&momentum) {
            return Err(Error::argument(model.name(), "momentum", "a number from 0 to 1", momentum));
        }
        Ok(())
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// Gives each channel mean 0 and variance 1, and then a learned gain and bias. Training measures the batch and keeps
/// running statistics, which prediction uses. The `channels` are inferred if they are `None`.
///
/// Its parameters are `G` and `b`, and its state `mean` and `variance`.
pub fn batch_norm(channels: impl Into<Option<usize>>) -> Model {
    batch_norm_with(channels, 1e-5, 0.1)
}

/// A [`batch_norm`] that adds `eps` to the variance, and gives each batch the share `momentum` in the statistics.
pub fn batch_norm_with(channels: impl Into<Option<usize>>, eps: f64, momentum: f64) -> Model {
    let channels = channels.into();
    Model::built_in("batch_norm", BatchNorm, SETTINGS)
        .with_dim("nI", channels)
        .with_dim("nO", channels)
        .with_attr("eps", eps)
        .with_attr("momentum", momentum)
        .with_param("G", ["nI"], Initializer::constant(1.0))
        .with_param("b", ["nI"], Initializer::zeros())
        .with_state("mean", ["nI"], Initializer::zeros())
        .with_state("variance", ["nI"], Initializer::constant(1.0))
}
