//! Rewriting a program so that it computes in `f32` what it was written to compute in `f16` or `bf16`.

use super::{Builder, Expr, Program, Step};
use crate::{DType, Result};

impl Program {
    /// Widens half-precision inputs and rounds such outputs. In between, only a cast that was asked for rounds.
    pub(super) fn in_single_precision(&self) -> Result<Self> {
        let builder = Builder::with_arguments(self.name, &self.arguments);
        let inputs: Vec<_> = self.inputs.iter().map(|&dtype| builder.input(dtype)).collect();
        // Each step's value as the next steps read it, and as an output takes it.
        let mut values: Vec<(Expr<'_>, Expr<'_>)> = Vec::with_capacity(self.steps.len());
        for &(step, dtype) in &self.steps {
            let value = match step {
                Step::Input(input) => inputs[input],
                Step::Constant(value) => builder.constant(value, dtype.computed_in()),
                Step::Cast(_, x) if dtype.is_half() => values[x].0.cast(DType::F32).cast(dtype),
                _ => builder.push(step.renumber(|operand| values[operand].0.position)),
            };
            values.push((value.cast(dtype.computed_in()), value.cast(dtype)));
        }
        builder.prune(&self.outputs.iter().map(|&output| values[output].1).collect::<Vec<_>>())
    }
}
