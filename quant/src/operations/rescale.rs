//! Element-wise ops on quantized tensors.

use sinew_ops_core::extend::{Meta, Primitive, apply, apply_one, broadcast_shapes, map_all};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::finish::Finish;
use super::quantize::centred;
use crate::{Activation, Float, Output, QDType, QTensor, Quantization, kernels, quantize};

/// # Element-wise ops
impl QTensor {
    /// `(q - zero_point) * scale`, in `f32`.
    pub fn dequantize(&self) -> Result<Tensor> {
        match self.quantization.axis() {
            None => self.rescale("dequantize", Activation::Identity, Float),
            Some(_) => self.exact_values()?.cast(DType::F32),
        }
    }

    /// The nearest values in another quantization.
    pub fn requantize(&self, to: &Quantization) -> Result<Self> {
        match self.quantization.axis().or(to.axis()) {
            None => self.rescale("requantize", Activation::Identity, to),
            Some(_) => quantize(&self.exact_values()?, to),
        }
    }

    /// An activation of each element, for a tensor with one scale.
    pub fn activate<O: Output>(&self, activation: Activation, output: O) -> Result<O::Value> {
        self.quantization.single_scale("activate", "self")?;
        self.rescale("activate", activation, output)
    }

    /// `activation(self + other)`, rounded once. Both have 8 bits and one scale each, and their shapes broadcast.
    pub fn add<O: Output>(&self, other: &Self, activation: Activation, output: O) -> Result<O::Value> {
        const OP: &str = "quantized_add";
        self.quantization.expect_activation(OP, "self")?;
        let finish = Finish::new(OP, activation, output.quantization())?.adding(OP, "other", Some(other))?;
        let shape = broadcast_shapes(self.shape(), other.shape()).ok_or_else(|| {
            Error::argument(OP, "other", format_args!("a shape that broadcasts with {:?}", self.shape()), other.shape())
        })?;
        let terms = [&self.values.broadcast_to(&shape)?, &other.values.broadcast_to(&shape)?];
        Ok(output.wrap(apply_one(&Rescale { name: OP, input: self.quantization.clone(), finish }, &terms)?))
    }

    fn rescale<O: Output>(&self, name: &'static str, activation: Activation, output: O) -> Result<O::Value> {
        let finish = Finish::new(name, activation, output.quantization())?;
        Ok(output.wrap(apply_one(&Rescale { name, input: self.quantization.clone(), finish }, &[&self.values])?))
    }

    fn exact_values(&self) -> Result<Tensor> {
        let scales = self.quantization.scales_beside(&self.values)?.cast(DType::F64)?;
        centred(&self.values, &self.quantization)?.mul(&scales)
    }
}

/// Takes integers with one scale, and an addend of their shape if the finish has one.
#[derive(Clone, Debug, PartialEq)]
struct Rescale {
    name: &'static str,
    input: Quantization,
    finish: Finish,
}

impl Primitive for Rescale {
    fn name(&self) -> &'static str {
        self.name
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(vec![inputs[0].with_dtype(self.finish.dtype())])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let narrow = self.input.dtype() != QDType::QInt32 && !self.finish.is_wide();
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(inputs[0].device()).filter(|_| narrow) {
            return Ok(Some(vec![crate::cuda::rescale(gpu, inputs, &self.input, &self.finish)?]));
        }
        let served = narrow && inputs[0].device().is::<Cpu>();
        served.then(|| Ok(vec![kernels::rescale(inputs, &self.input, &self.finish)?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let factor = Tensor::new(self.finish.factor(self.input.scales()[0].into()), inputs[0].device())?;
        Ok(vec![self.finish.apply(&centred(inputs[0], &self.input)?, &factor, inputs.get(1).copied())?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}
