//! Activations as nodes.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sinew_layers::{Activation, cpu};
use sinew_ops_core::{Error, Result, Tensor};

use super::writer::{Writer, float};

impl Writer {
    pub(super) fn activation(&mut self, x: &str, activation: Activation) -> Result<String> {
        let gate = match activation {
            Activation::Identity => return Ok(x.into()),
            Activation::Relu => return Ok(self.op("Relu", &[x])),
            Activation::Tanh => return Ok(self.op("Tanh", &[x])),
            Activation::Sigmoid => return Ok(self.op("Sigmoid", &[x])),
            Activation::HardSwishMobilenet => return Ok(self.op("HardSwish", &[x])),
            Activation::ClippedLinear { slope, offset, min, max } => {
                return self.clipped(x, [slope, offset], [min, max]);
            }
            Activation::Swish => self.op("Sigmoid", &[x]),
            Activation::HardSwish => self.node("HardSigmoid", &[x], vec![float("alpha", 0.2), float("beta", 0.5)]),
            Activation::Mish => {
                let soft = self.op("Softplus", &[x]);
                self.op("Tanh", &[&soft])
            }
            Activation::Gelu | Activation::GeluApprox | Activation::Dish => {
                let odd = self.odd_part(x, activation)?;
                let shifted = self.with_number("Add", &odd, 1.0)?;
                self.with_number("Mul", &shifted, 0.5)?
            }
            _ => return Err(Error::invalid(format!("{} cannot be exported to ONNX", activation.name()))),
        };
        Ok(self.op("Mul", &[x, &gate]))
    }

    /// The `f` of an activation that is `x * (1 + f(x)) / 2`.
    fn odd_part(&mut self, x: &str, activation: Activation) -> Result<String> {
        match activation {
            Activation::Gelu => {
                let scaled = self.with_number("Mul", x, FRAC_1_SQRT_2)?;
                Ok(self.op("Erf", &[&scaled]))
            }
            Activation::GeluApprox => {
                let cube = self.with_number("Pow", x, 3.0)?;
                let term = self.with_number("Mul", &cube, 0.044715)?;
                let cubic = self.op("Add", &[x, &term]);
                let scaled = self.with_number("Mul", &cubic, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
                Ok(self.op("Tanh", &[&scaled]))
            }
            _ => {
                let square = self.op("Mul", &[x, x]);
                let shifted = self.with_number("Add", &square, 1.0)?;
                let root = self.op("Sqrt", &[&shifted]);
                Ok(self.op("Div", &[x, &root]))
            }
        }
    }

    fn clipped(&mut self, x: &str, [slope, offset]: [f64; 2], [min, max]: [f64; 2]) -> Result<String> {
        let mut line = x.to_string();
        if [slope, offset] != [1.0, 0.0] {
            line = self.with_number("Mul", &line, slope)?;
            line = self.with_number("Add", &line, offset)?;
        }
        let min = self.constant(&Tensor::new(min as f32, cpu())?)?;
        let max = self.constant(&Tensor::new(max as f32, cpu())?)?;
        Ok(self.op("Clip", &[&line, &min, &max]))
    }
}
