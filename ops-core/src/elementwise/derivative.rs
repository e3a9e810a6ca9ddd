//! Derivatives of whole programs, as programs.

use std::sync::Arc;

use super::rules::chain;
use super::{Builder, Expr, Program, Step};
use crate::wide_vjp::cotangent_dtype;
use crate::{DType, Result};

/// Which derivative of a program is asked for.
#[derive(PartialEq)]
pub(super) enum Request {
    /// The tangents of the outputs, given those of the `seeded` inputs.
    Forward { seeded: Vec<bool> },
    /// The gradients of the `wanted` inputs, given the cotangents of the `seeded` outputs. If it `is_wide`, those of
    /// `f16` values are `f32`.
    Reverse { seeded: Vec<bool>, wanted: Vec<bool>, is_wide: bool },
}

/// Where one derivative comes from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// It is this seed, unchanged.
    Seed(usize),
    /// It is this output of the derived program.
    Computed(usize),
}

pub(super) struct Derivative {
    request: Request,
    pub(super) program: Arc<Program>,
    /// What the program reads, as positions among the original's inputs, then its outputs, then the seeds.
    pub(super) operands: Vec<usize>,
    pub(super) sources: Vec<Option<Source>>,
}

impl Program {
    pub(super) fn derivative(&self, request: Request) -> Result<&Derivative> {
        match self.derivatives.find(|known| known.request == request) {
            Some(known) => Ok(known),
            None => Ok(self.derivatives.insert(self.derive(request)?, |_| false)),
        }
    }

    fn derive(&self, request: Request) -> Result<Derivative> {
        let builder = Builder::new(self.name);
        let declare = |dtypes: &[DType]| dtypes.iter().map(|&dtype| builder.input(dtype)).collect::<Vec<_>>();
        let output_dtypes: Vec<_> = self.outputs.iter().map(|&output| self.steps[output].1).collect();
        let (inputs, outputs) = (declare(&self.inputs), declare(&output_dtypes));
        let known = |position| self.outputs.iter().position(|&output| output == position).map(|found| outputs[found]);
        let values = builder.replay(self, &inputs, known);

        let (seeds, derivatives) = match &request {
            Request::Forward { seeded } => {
                let seeds = declare(&self.inputs);
                let tangents = self.push_forward(&values, |input| seeded[input].then_some(seeds[input]));
                (seeds, self.outputs.iter().map(|&output| tangents[output]).collect())
            }
            Request::Reverse { seeded, wanted, is_wide } => {
                let carried_as = |dtype| if *is_wide { cotangent_dtype(dtype) } else { dtype };
                let seeds = declare(&Vec::from_iter(output_dtypes.iter().copied().map(carried_as)));
                let seed = |output: usize| seeded[output].then_some(seeds[output]);
                let gradients = self.pull_back(&values, seed, wanted, carried_as);
                (seeds, gradients)
            }
        };

        let mut computed = Vec::new();
        let mut locate = |derivative: Expr<'_>| match seeds.iter().position(|seed| seed.position == derivative.position)
        {
            Some(seed) => Source::Seed(seed),
            None => {
                computed.push(Expr { builder: &builder, position: derivative.position });
                Source::Computed(computed.len() - 1)
            }
        };
        let sources = derivatives.into_iter().map(|derivative| derivative.map(&mut locate)).collect();
        let mut program = builder.finish(&computed)?;
        let operands = program.drop_unused_inputs();
        Ok(Derivative { request, program: Arc::new(program), operands, sources })
    }

    /// The tangent of every step.
    fn push_forward<'a>(&self, values: &[Expr<'a>], seed: impl Fn(usize) -> Option<Expr<'a>>) -> Vec<Option<Expr<'a>>> {
        let mut tangents: Vec<Option<Expr<'a>>> = Vec::with_capacity(self.steps.len());
        for (position, &(step, dtype)) in self.steps.iter().enumerate() {
            let terms = step.operands().enumerate().filter_map(|(number, operand)| {
                Some(chain(step, position, number, values, tangents[operand]?)?.cast(dtype))
            });
            let tangent = match step {
                _ if !dtype.is_float() => None,
                Step::Input(input) => seed(input),
                _ => terms.reduce(|sum, term| sum + term),
            };
            tangents.push(tangent);
        }
        tangents
    }

    /// The gradient of every wanted input.
    fn pull_back<'a>(
        &self,
        values: &[Expr<'a>],
        seed: impl Fn(usize) -> Option<Expr<'a>>,
        wanted: &[bool],
        carried_as: impl Fn(DType) -> DType,
    ) -> Vec<Option<Expr<'a>>> {
        let mut totals = vec![None; self.steps.len()];
        let add = |total: &mut Option<Expr<'a>>, term| *total = Some(total.map_or(term, |total| total + term));
        for (number, &output) in self.outputs.iter().enumerate() {
            if let Some(seed) = seed(number).filter(|seed| seed.dtype().is_float()) {
                add(&mut totals[output], seed);
            }
        }
        let mut gradients = vec![None; self.inputs.len()];
        for (position, &(step, _)) in self.steps.iter().enumerate().rev() {
            let Some(total) = totals[position] else { continue };
            if let Step::Input(input) = step {
                gradients[input] = Some(total).filter(|_| wanted[input]);
            }
            for (number, operand) in step.operands().enumerate() {
                let dtype = self.steps[operand].1;
                if let Some(term) = dtype.is_float().then(|| chain(step, position, number, values, total)).flatten() {
                    add(&mut totals[operand], term.cast(carried_as(dtype)));
                }
            }
        }
        gradients
    }
}
