//! Moving a tensor to another device.

use super::pull_first;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity};
use crate::internal::Stored;
use crate::internal::primitives::Compact;
use crate::{Device, Result, Tensor};

impl Tensor {
    /// The same value on `device`.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        if device == self.device() { Ok(self.clone()) } else { apply_one(&Transfer(device), &[self]) }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Transfer(Device);

impl Primitive for Transfer {
    fn name(&self) -> &'static str {
        "to_device"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![Meta { device: self.0, ..x.clone() }])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        // A batch that is a view of a whole data set must not bring the rest along.
        let is_part = inputs[0].len() < inputs[0].stored()?.storage.memory().count();
        let x = if is_part { apply_one(&Compact, inputs)? } else { inputs[0].clone() };
        let Stored { storage, layout } = x.readable()?.stored()?.clone();
        Ok(Some(vec![Tensor::upload(outputs[0].clone(), storage, layout)?]))
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        pull_first(1, cotangents, |dy| dy.to_device(call.inputs[0].device()))
    }

    fn vjp_reads(&self, _: Recorded, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
