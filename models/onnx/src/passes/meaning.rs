//! What the passes know about ops.

use sinew_ops_core::Result;
use sinew_ops_core::fusion::Activation;

use crate::attributes::Attributes;
use crate::ops::conv::Convolution;
use crate::ops::matmul::Gemm;
use crate::ops::normalize;

#[derive(Clone)]
pub(crate) enum Meaning {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Sqrt,
    Erf,
    Exp,
    Log,
    /// With its bounds as inputs.
    Clip,
    Activation(Activation),
    /// Any other op on the elements of tensors that broadcast.
    Elementwise,
    /// It gives a view, or no more elements than it takes.
    Rearrangement,
    Gather,
    /// A mean that keeps its axes, which are these or else an input.
    Mean(Option<Vec<i64>>),
    /// Likewise.
    Sum(Option<Vec<i64>>),
    Softmax {
        axis: i64,
        /// Whether the later axes count too.
        flattens: bool,
    },
    MatMul,
    Gemm(Gemm),
    Conv(Box<Convolution>),
    BatchNorm {
        eps: f64,
    },
    /// Over the last axis, and as yet without a weight.
    LayerNorm {
        eps: f64,
    },
    /// It gives a batch of signals or images.
    Pooling,
    Other,
}

impl Meaning {
    pub(crate) fn of(op: &str, attributes: &Attributes) -> Result<Self> {
        Ok(match op {
            "Add" => Self::Add,
            "Sub" => Self::Sub,
            "Mul" => Self::Mul,
            "Div" => Self::Div,
            "Pow" => Self::Pow,
            "Sqrt" => Self::Sqrt,
            "Erf" => Self::Erf,
            "Exp" => Self::Exp,
            "Log" => Self::Log,
            "Clip" if attributes.opset >= 11 => Self::Clip,
            "Relu" => Self::Activation(Activation::Relu),
            "Sigmoid" => Self::Activation(Activation::Sigmoid),
            "Tanh" => Self::Activation(Activation::Tanh),
            "HardSwish" => Self::Activation(Activation::HardSwishMobilenet),
            "HardSigmoid" => {
                let (slope, offset) = (attributes.float_or("alpha", 0.2)?, attributes.float_or("beta", 0.5)?);
                Self::Activation(Activation::ClippedLinear { slope, offset, min: 0.0, max: 1.0 })
            }
            "Gelu" => Self::Activation(crate::ops::activation::gelu_form(attributes)?),
            "Cast" | "Neg" | "Reciprocal" | "Not" | "Equal" | "Where" => Self::Elementwise,
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Transpose" | "Slice" | "Split" | "Concat" | "Shape"
            | "CastLike" | "Expand" | "ConstantOfShape" | "QuantizeLinear" | "DequantizeLinear" => Self::Rearrangement,
            "Gather" => Self::Gather,
            "ReduceMean" if attributes.flag("keepdims", true)? => Self::Mean(attributes.ints("axes")?),
            "ReduceSum" if attributes.flag("keepdims", true)? => Self::Sum(attributes.ints("axes")?),
            "Softmax" => Self::Softmax { axis: normalize::softmax_axis(attributes)?, flattens: attributes.opset < 13 },
            "MatMul" => Self::MatMul,
            "Gemm" => Self::Gemm(Gemm::new(attributes)?),
            "Conv" | "ConvTranspose" => Self::Conv(Box::new(Convolution::new(attributes, op != "Conv")?)),
            "BatchNormalization" if !attributes.flag("training_mode", false)? => {
                Self::BatchNorm { eps: normalize::epsilon(attributes)? }
            }
            "MaxPool" | "AveragePool" | "GlobalAveragePool" => Self::Pooling,
            _ => Self::Other,
        })
    }

    /// Whether each element of the result follows from those at the same place in inputs that broadcast.
    pub(super) fn is_elementwise(&self) -> bool {
        use Meaning::{Activation, Add, Clip, Div, Elementwise, Erf, Exp, Log, Mul, Pow, Sqrt, Sub};
        matches!(self, Add | Sub | Mul | Div | Pow | Sqrt | Erf | Exp | Log | Clip | Activation(_) | Elementwise)
    }
}
