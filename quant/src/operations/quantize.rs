//! From floats to integers.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Meta, Primitive, apply, apply_one, arity};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;

use crate::{QDType, QTensor, Quantization, kernels};

/// `round(x / scale) + zero_point`. Halves round to even, values out of range saturate, and NaN counts as zero.
///
/// `x` has any float dtype and any shape that fits the scales. Integers have no derivatives, so an `x` that is
/// being differentiated is an error.
pub fn quantize(x: &Tensor, quantization: &Quantization) -> Result<QTensor> {
    Quantize { to: quantization.clone(), refuses_nan: false }.run(x)
}

/// [`quantize`] for the input of a layer. The float layer would pass NaN on, and integers can't, so it is an error.
#[cfg(feature = "layers")]
pub(crate) fn quantize_input(x: &Tensor, quantization: &Quantization) -> Result<QTensor> {
    Quantize { to: quantization.clone(), refuses_nan: true }.run(x)
}

pub(crate) fn nan_error() -> Error {
    Error::argument("quantize", "x", "numbers, since int8 cannot pass NaN on", f32::NAN)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Quantize {
    pub(crate) to: Quantization,
    pub(crate) refuses_nan: bool,
}

impl Quantize {
    fn run(self, x: &Tensor) -> Result<QTensor> {
        if x.tracer().is_some() && x.stop_gradient()?.tracer().is_none() {
            let remedy = "train through `fake_quant`, or cut the derivative off with `stop_gradient`";
            return Err(Error::invalid(format_args!("quantize: no derivative passes through integers; {remedy}")));
        }
        Ok(QTensor { values: apply_one(&self, &[x])?, quantization: self.to })
    }
}

impl Primitive for Quantize {
    fn name(&self) -> &'static str {
        "quantize"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        self.to.expect_fit(self.name(), &x.shape)?;
        Ok(vec![x.with_dtype(self.to.dtype().storage())])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let (x, to_bytes) = (inputs[0], self.to.axis().is_none() && self.to.dtype() != QDType::QInt32);
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(x.device()).filter(|_| to_bytes && x.dtype() != DType::F64) {
            return Ok(Some(vec![crate::cuda::quantize(gpu, x, self)?]));
        }
        let served = to_bytes && x.device().is::<Cpu>() && x.dtype() == DType::F32;
        served.then(|| Ok(vec![kernels::quantize(x, self)?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if self.refuses_nan && inputs[0].tracer().is_none() && inputs[0].ne(inputs[0])?.any(..)?.item()? {
            return Err(nan_error());
        }
        let x = if self.to.dtype() == QDType::QInt32 { inputs[0].cast(DType::F64)? } else { inputs[0].clone() };
        Ok(vec![round_steps(&x.div(&self.to.scales_beside(&x)?.cast(x.dtype())?)?, &self.to)?])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        if self.to.axis().is_some() {
            return Err(Error::unsupported(self.name(), "batching rule"));
        }
        apply(self, inputs)
    }
}

/// The integers nearest to a number of steps from the zero point.
pub(super) fn round_steps(steps: &Tensor, to: &Quantization) -> Result<Tensor> {
    static ROUND: Formula<4> = Formula::new("quantize", ["x", "low", "high", "zero_point"], |[x, low, high, zero]| {
        [x.eq(x).select(x, 0.0).max(low).min(high).round() + zero]
    });
    let [low, high] = to.steps();
    ROUND.apply([steps.into(), low.into(), high.into(), f64::from(to.zero_point()).into()])?.cast(to.dtype().storage())
}

/// How many steps the integers lie from the zero point, exactly.
pub(super) fn centred(values: &Tensor, from: &Quantization) -> Result<Tensor> {
    values.cast(DType::F64)?.sub(f64::from(from.zero_point()))
}
