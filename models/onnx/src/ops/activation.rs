//! Activation functions.

use sinew_ops_core::fusion::Activation;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::math::expm1;
use super::{Op, binary, many, one, unary};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("Relu", 1, |_| unary(Tensor::relu)),
    ("Sigmoid", 1, |_| unary(Tensor::sigmoid)),
    ("Tanh", 1, |_| unary(Tensor::tanh)),
    ("Mish", 1, |_| unary(Tensor::mish)),
    ("Softplus", 1, |_| unary(Tensor::softplus)),
    ("Softsign", 1, |_| unary(softsign)),
    ("HardSwish", 1, |_| unary(Tensor::hard_swish_mobilenet)),
    ("PRelu", 2, |_| binary(|x, slope| formula!(|x, slope| x.lt(0.0).select(x * slope, x); x, slope))),
    ("LeakyRelu", 1, |attributes| with_alpha(attributes, 0.01, leaky_relu)),
    ("ThresholdedRelu", 1, |attributes| with_alpha(attributes, 1.0, thresholded_relu)),
    ("Elu", 1, |attributes| with_alpha(attributes, 1.0, elu)),
    ("Celu", 1, |attributes| with_alpha(attributes, 1.0, celu)),
    ("Swish", 1, |attributes| with_alpha(attributes, 1.0, swish)),
    ("Selu", 1, selu),
    ("HardSigmoid", 1, hard_sigmoid),
    ("Shrink", 1, shrink),
    ("Gelu", 1, gelu),
    ("GeGLU", 2, geglu),
    ("SwiGLU", 2, swiglu),
    ("Clip", 3, clip),
    ("Dropout", 3, dropout),
];

fn with_alpha(attributes: &Attributes, default: f32, function: fn(&Tensor, f64) -> Result<Tensor>) -> Result<Kernel> {
    let alpha = attributes.float_or("alpha", default)?;
    one(move |inputs| function(&inputs.get(0)?, alpha))
}

pub(super) fn softsign(x: &Tensor) -> Result<Tensor> {
    formula!(|x| x / (x.abs() + 1.0); x)
}

pub(super) fn leaky_relu(x: &Tensor, alpha: f64) -> Result<Tensor> {
    formula!(|x, alpha| x.lt(0.0).select(x * alpha, x); x, alpha)
}

pub(super) fn thresholded_relu(x: &Tensor, alpha: f64) -> Result<Tensor> {
    formula!(|x, alpha| x.gt(alpha).select(x, 0.0); x, alpha)
}

// The exponential gets no positive input, where it could overflow and spoil the gradient.
pub(super) fn elu(x: &Tensor, alpha: f64) -> Result<Tensor> {
    formula!(|x, alpha| x.lt(0.0).select(expm1(x.min(0.0)) * alpha, x); x, alpha)
}

fn celu(x: &Tensor, alpha: f64) -> Result<Tensor> {
    formula!(|x, alpha| x.lt(0.0).select(expm1(x.min(0.0) / alpha) * alpha, x); x, alpha)
}

fn swish(x: &Tensor, alpha: f64) -> Result<Tensor> {
    formula!(|x, alpha| x * (x * alpha).sigmoid(); x, alpha)
}

fn selu(attributes: &Attributes) -> Result<Kernel> {
    let alpha = attributes.float_or("alpha", 1.673_263_2)?;
    let gamma = attributes.float_or("gamma", 1.050_701)?;
    one(move |inputs| elu(&inputs.get(0)?, alpha)?.mul(gamma))
}

fn hard_sigmoid(attributes: &Attributes) -> Result<Kernel> {
    let alpha = attributes.float_or("alpha", 0.2)?;
    let beta = attributes.float_or("beta", 0.5)?;
    one(move |inputs| inputs.get(0)?.clipped_linear(alpha, beta, 0.0, 1.0))
}

fn shrink(attributes: &Attributes) -> Result<Kernel> {
    let bias = attributes.float_or("bias", 0.0)?;
    let edge = attributes.float_or("lambd", 0.5)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        formula!(|x, bias, edge| x.lt(-edge).select(x + bias, x.gt(edge).select(x - bias, 0.0)); &x, bias, edge)
    })
}

pub(crate) fn gelu_form(attributes: &Attributes) -> Result<Activation> {
    attributes.choice("approximate", &[("none", Activation::Gelu), ("tanh", Activation::GeluApprox)])
}

fn gelu(attributes: &Attributes) -> Result<Kernel> {
    let form = gelu_form(attributes)?;
    one(move |inputs| form.apply(&inputs.get(0)?))
}

fn geglu(attributes: &Attributes) -> Result<Kernel> {
    let form = gelu_form(attributes)?;
    one(move |inputs| form.apply(&inputs.get(0)?)?.mul(&inputs.get(1)?))
}

fn swiglu(attributes: &Attributes) -> Result<Kernel> {
    let alpha = attributes.float_or("alpha", 1.0)?;
    one(move |inputs| swish(&inputs.get(0)?, alpha)?.mul(&inputs.get(1)?))
}

fn clip(attributes: &Attributes) -> Result<Kernel> {
    if attributes.opset < 11 {
        let low = attributes.float_or("min", f32::MIN)?;
        let high = attributes.float_or("max", f32::MAX)?;
        return one(move |inputs| inputs.get(0)?.clamp(low, high));
    }
    one(|inputs| {
        let x = inputs.get(0)?;
        match (inputs.maybe(1)?, inputs.maybe(2)?) {
            (Some(low), Some(high)) => x.clamp(&low, &high),
            (Some(low), None) => formula!(|x, low| x.lt(low).select(low, x); &x, &low),
            (None, Some(high)) => formula!(|x, high| x.gt(high).select(high, x); &x, &high),
            (None, None) => Ok(x),
        }
    })
}

fn dropout(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(&["seed", "ratio"]);
    many(|inputs| {
        let x = inputs.get(0)?;
        if inputs.int_or(2, 0)? != 0 && inputs.floats(1)? != [0.0] {
            return Err(Error::invalid("`training_mode` is not supported: export the model in evaluation mode"));
        }
        let mask = Tensor::ones([], DType::Bool, x.device())?.broadcast_to(x.shape())?;
        Ok(vec![x, mask])
    })
}
