//! Mixed precision: the products in `bf16`, and all else in `f32`.
//!
//! It is a transform that follows the parameters through the ops, so no layer needs to know of it.

use std::sync::{Arc, Weak};

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::internal::primitives::{Attention, Conv, MatMul};
use sinew_ops_core::internal::{Scope, Trace, Tracer};
use sinew_ops_core::{DType, Tensor};

use super::Run;
use crate::{Error, Result, Value};

struct Autocast {
    scope: Scope,
    dtype: DType,
    this: Weak<Self>,
}

impl Autocast {
    fn follow(&self, value: Tensor) -> Tensor {
        match self.this.upgrade().filter(|_| value.dtype() == DType::F32) {
            Some(trace) => {
                Tensor::traced(value.meta().clone(), Tracer { trace, id: 0, value: Some(value), tangent: None })
            }
            None => value,
        }
    }

    fn apply_narrow(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Vec<Tensor>> {
        let narrow = |&x: &&Tensor| if x.dtype() == DType::F32 { x.cast(self.dtype) } else { Ok(x.clone()) };
        let inputs = inputs.iter().map(narrow).collect::<Result<Vec<_>>>()?;
        let results = apply(op, &Vec::from_iter(&inputs))?;
        results.iter().zip(outputs).map(|(result, output)| result.cast(output.dtype)).collect()
    }
}

impl Trace for Autocast {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> = inputs.iter().map(|input| self.scope.lower(input)).collect();
        // Such a result may be read, as a tracer cannot.
        if !op.is_differentiable() {
            return apply(op, &inputs);
        }
        let results = if is_product(op) { self.apply_narrow(op, &inputs, &outputs) } else { apply(op, &inputs) }?;
        Ok(results.into_iter().map(|result| self.follow(result)).collect())
    }
}

fn is_product(op: &dyn Primitive) -> bool {
    op.downcast::<MatMul>().is_some() || op.downcast::<Conv>().is_some() || op.downcast::<Attention>().is_some()
}

impl Run<'_> {
    /// The output for `x`, with the products in `dtype`.
    pub(super) fn forward_in(&self, dtype: DType, x: &Value) -> Result<Value> {
        if dtype != DType::BF16 {
            return Err(Error::argument("mixed precision", "compute_dtype", "bf16 or f32", dtype));
        }
        if let Some(own @ (DType::F16 | DType::F64)) = self.model.dtype() {
            return Err(Error::invalid(format!("mixed precision needs a model in f32, but this is in {own}")));
        }
        if self.cache.is_some() {
            return Err(Error::invalid("mixed precision takes no cache; to decode in bf16, cast the model"));
        }
        let scope = Scope::new("mixed precision");
        let autocast = Arc::new_cyclic(|this| Autocast { scope, dtype, this: this.clone() });
        let mut substitutes = Vec::new();
        for (id, (slot, _)) in self.model.all_slots().into_iter().enumerate() {
            let value = self.value(id, slot).ok().cloned();
            substitutes.push(if slot.trainable { value.map(|value| autocast.follow(value)) } else { value });
        }

        let inner = self.part(self.model, self.mode, &substitutes);
        let y = inner.root().forward(x);
        self.keys_taken.set(inner.keys_taken.get());
        self.failed.set(inner.failed.get());
        self.new_state.swap(&inner.new_state);
        let y = y.and_then(|y| y.map(|y| Ok(autocast.scope.lower(y).clone())));
        autocast.scope.end();
        y
    }
}
