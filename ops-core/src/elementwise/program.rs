//! A finished element-wise program.

use std::fmt::{self, Display};

use super::Step;
use super::derivative::Derivative;
use crate::DType;
use crate::internal::Attachments;
use crate::memo::Memo;

/// Typed steps that turn one element of each input into one element of each output. It prints one step a line.
///
/// No step computes in `f16` or `bf16`. A value of such a dtype is an input or a cast from `f32`, and only a cast to
/// `f32` or an output reads it.
pub struct Program {
    pub(super) name: &'static str,
    /// The names of the inputs, for errors. Derived and fused programs have none.
    pub(super) arguments: Vec<&'static str>,
    pub(super) inputs: Vec<DType>,
    pub(super) steps: Vec<(Step, DType)>,
    pub(super) outputs: Vec<usize>,
    pub(super) derivatives: Memo<Derivative>,
    pub(super) attachments: Attachments,
}

impl Program {
    /// The name that errors show.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The dtype of each input.
    #[inline]
    pub fn inputs(&self) -> &[DType] {
        &self.inputs
    }

    /// Each step with the dtype of its result. Some output needs each of them.
    #[inline]
    pub fn steps(&self) -> &[(Step, DType)] {
        &self.steps
    }

    /// The position of the step that gives each output.
    #[inline]
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// Where a backend keeps its compiled form of the program.
    #[inline]
    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }

    pub(super) fn argument(&self, position: usize) -> String {
        self.arguments.get(position).map_or_else(|| format!("inputs[{position}]"), |&name| name.into())
    }

    /// Drops the inputs that no step reads, and returns the former positions of the others.
    pub fn drop_unused_inputs(&mut self) -> Vec<usize> {
        let mut used = Vec::new();
        for (step, _) in &mut self.steps {
            if let Step::Input(position) = step {
                used.push(std::mem::replace(position, used.len()));
            }
        }
        self.inputs = used.iter().map(|&position| self.inputs[position]).collect();
        self.arguments.clear();
        (self.derivatives, self.attachments) = (Memo::new(), Attachments::new());
        used
    }

    fn value_name(&self, position: usize) -> String {
        match self.steps[position].0 {
            Step::Input(input) => format!("x{input}"),
            Step::Constant(value) => value.to_string(),
            _ => format!("t{position}"),
        }
    }

    fn value_names(&self, positions: impl Iterator<Item = usize>) -> String {
        positions.map(|position| self.value_name(position)).collect::<Vec<_>>().join(", ")
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, &(step, _)) in self.steps.iter().enumerate() {
            let function = match step {
                Step::Input(_) | Step::Constant(_) => continue,
                Step::Unary(op, _) => format!("{op:?}"),
                Step::Binary(op, ..) => format!("{op:?}"),
                Step::Compare(op, ..) => format!("{op:?}"),
                Step::Select(..) => "select".into(),
                Step::Cast(dtype, _) => dtype.to_string(),
            };
            writeln!(f, "t{position} = {}({})", function.to_lowercase(), self.value_names(step.operands()))?;
        }
        write!(f, "yield {}", self.value_names(self.outputs.iter().copied()))
    }
}
