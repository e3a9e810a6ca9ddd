//! The CPU as a device.

use std::ops::Range;

use sinew_ops_core::elementwise::Program;
use sinew_ops_core::extend::{Backend, Call, Derivatives, Meta, Primitive, Storage};
use sinew_ops_core::{Device, Error, Operand, Result, Tensor};

use crate::{kernels, settings};

/// The backend behind [`cpu`]. A primitive's own kernel asks `device.is::<Cpu>()`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Cpu;

/// The CPU device.
pub const fn cpu() -> Device {
    static CPU: Cpu = Cpu;
    Device::new(&CPU)
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn upload(&self, host: Storage) -> Result<Storage> {
        settings::check().map(|()| host)
    }

    fn download(&self, _: &Storage, _: Range<usize>) -> Result<Storage> {
        Err(Error::invalid("cpu: a tensor on this device holds another device's memory"))
    }

    fn run(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        settings::check()?;
        kernels::forward(op, inputs, outputs)
    }

    fn run_directly(&self, program: &Program, operands: &[Operand<'_>]) -> Option<Tensor> {
        kernels::direct(program, operands)
    }

    fn run_backward(
        &self,
        op: &dyn Primitive,
        call: &Call<'_>,
        cotangents: &[Option<Tensor>],
        wanted: &[bool],
    ) -> Result<Option<Derivatives>> {
        kernels::backward(op, call, cotangents, wanted)
    }

    fn run_in_place(&self, op: &dyn Primitive, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<bool> {
        kernels::in_place(op, targets, others)
    }
}
