//! From floats to integers.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Meta, Primitive, apply_one, arity};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;

use crate::{QDType, QTensor, Quantization, kernels};

/// `round(x / scale) + zero_point`. Halves round to even, values out of range saturate, and NaN counts as zero.
///
/// `x` has any float dtype and any shape that fits the scales. Integers have no derivatives, so an `x` that is
/// being differentiated is an error.
pub fn quantize(x: &Tensor, quantization: &Quantization) -> Result<QTensor> {
    if x.tracer().is_some() && x.stop_gradient()?.tracer().is_none() {
        let remedy = "train through `fake_quant`, or cut the derivative off with `stop_gradient`";
        return Err(Error::invalid(format_args!("quantize: no derivative passes through integers; {remedy}")));
    }
    let values = apply_one(&Quantize(quantization.clone()), &[x])?;
    Ok(QTensor { values, quantization: quantization.clone() })
}

#[derive(Clone, Debug, PartialEq)]
struct Quantize(Quantization);

impl Primitive for Quantize {
    fn name(&self) -> &'static str {
        "quantize"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        x.expect_float(self.name(), "x")?;
        self.0.expect_fit(self.name(), &x.shape)?;
        Ok(vec![x.with_dtype(self.0.dtype().storage())])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let (x, to_bytes) = (inputs[0], self.0.axis().is_none() && self.0.dtype() != QDType::QInt32);
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(x.device()).filter(|_| to_bytes && x.dtype() != DType::F64) {
            return Ok(Some(vec![crate::cuda::quantize(gpu, x, &self.0)?]));
        }
        let served = to_bytes && x.device().is::<Cpu>() && x.dtype() == DType::F32;
        served.then(|| Ok(vec![kernels::quantize(x, &self.0)?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = if self.0.dtype() == QDType::QInt32 { inputs[0].cast(DType::F64)? } else { inputs[0].clone() };
        Ok(vec![round_steps(&x.div(&self.0.scales_beside(&x)?.cast(x.dtype())?)?, &self.0)?])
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
