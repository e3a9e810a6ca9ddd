//! Running on the CPU a function that was written for another device, and may have captured tensors there.

use std::sync::{Arc, Weak};

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::internal::{Scope, Trace, Tracer};
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::cpu;

/// A transform that fetches the inputs of each op, lets the CPU compute, and sends the outputs back.
struct Detour {
    scope: Scope,
    this: Weak<Self>,
}

impl Detour {
    fn wrap(&self, value: Tensor) -> Tensor {
        let trace = self.this.upgrade().expect("a tracer or the caller holds it");
        Tensor::traced(value.meta().clone(), Tracer { trace, id: 0, value: Some(value), tangent: None })
    }
}

impl Trace for Detour {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>> {
        // A checkpoint holds a graph that was traced for the other device, so its ops come this way one by one.
        if op.name() == "checkpoint" {
            return op.decompose(inputs);
        }
        let fetched = inputs.iter().map(|x| self.scope.lower(x).to_device(cpu())).collect::<Result<Vec<_>>>()?;
        let results = apply(op, &fetched.iter().collect::<Vec<_>>())?;
        let sent = results.iter().zip(&outputs).map(|(result, meta)| result.to_device(meta.device));
        // Ops that read elements, such as `nms`, first shed their tracers this way.
        let sheds = op.name() == "stop_gradient";
        sent.map(|value| value.map(|value| if sheds { value } else { self.wrap(value) })).collect()
    }
}

/// The results of `function`, with all that depends on `inputs` computed by the CPU.
pub fn on_cpu(function: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let detour = Arc::new_cyclic(|this| Detour { scope: Scope::new("the detour to the CPU"), this: this.clone() });
    let results = function(&inputs.iter().map(|x| detour.wrap(x.clone())).collect())?;
    Ok(results.iter().map(|result| detour.scope.lower(result).clone()).collect())
}
