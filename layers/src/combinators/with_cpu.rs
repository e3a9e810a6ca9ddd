//! Keeping part of a model on the CPU.

use sinew_ops_cpu::cpu;

use super::{init_wrapped, sample, wrapper};
use crate::{Init, Layer, Model, Pass, Result, Value};

pub(crate) struct WithCpu;

impl Layer for WithCpu {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.child(0)?.forward(&x.to_device(cpu())?)?.to_device(pass.device())
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, sample(init, |x| x.to_device(cpu()))?, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Keeps a layer on the CPU wherever the model is moved, and copies its input and output across.
pub fn with_cpu(layer: impl Into<Model>) -> Model {
    wrapper("with_cpu", WithCpu, layer.into())
}
