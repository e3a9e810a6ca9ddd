//! The CPU as a device.

use std::ops::Range;

use sinew_ops_core::extend::Derivatives;
use sinew_ops_core::internal::{Backend, Program, Storage, Validated, ValidatedInPlace, ValidatedVjp};
use sinew_ops_core::{Device, Error, Operand, Result, Tensor};

use crate::toolkit::positions;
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

#[doc(hidden)]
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

    fn run(&self, call: &Validated<'_>) -> Result<Option<Vec<Tensor>>> {
        settings::check()?;
        kernels::forward(call.op, call.inputs, call.outputs)
    }

    fn run_directly(&self, program: &Program, operands: &[Operand<'_>]) -> Option<Tensor> {
        kernels::direct(program, operands)
    }

    fn check_positions(&self, op: &'static str, argument: &'static str, index: &Tensor, size: usize) -> Result<()> {
        positions(op, argument, index, size).map(drop)
    }

    fn run_backward(&self, vjp: &ValidatedVjp<'_>) -> Result<Option<Derivatives>> {
        kernels::backward(vjp.op, &vjp.call, vjp.cotangents, vjp.wanted)
    }

    fn run_in_place(&self, call: ValidatedInPlace<'_, '_>) -> Result<bool> {
        kernels::in_place(call.op, call.targets, call.others)
    }
}
