//! Writing an element-wise program step by step.

use std::cell::RefCell;
use std::collections::HashMap;

use super::step::Domain;
use super::{Binary, Expr, Program, Step};
use crate::internal::Attachments;
use crate::memo::Memo;
use crate::{DType, Error, Result, Scalar};

/// Collects the steps that [`Expr`]s make. Equal steps are merged, and [`finish`](Self::finish) reports the first
/// dtype error.
pub struct Builder {
    name: &'static str,
    arguments: Vec<&'static str>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    inputs: Vec<DType>,
    steps: Vec<(Step, DType)>,
    positions: HashMap<(Step, DType), usize>,
    error: Option<Error>,
}

impl Builder {
    /// Starts a program that errors call `name`.
    pub fn new(name: &'static str) -> Self {
        Self::with_arguments(name, &[])
    }

    pub(super) fn with_arguments(name: &'static str, arguments: &[&'static str]) -> Self {
        Self { name, arguments: arguments.to_vec(), state: RefCell::default() }
    }

    /// Adds the next input.
    pub fn input(&self, dtype: DType) -> Expr<'_> {
        self.input_given_as(dtype, dtype)
    }

    /// An input that the steps treat as `dtype`. A plain number beside a half-precision tensor is `given` as `f32`.
    pub(super) fn input_given_as(&self, given: DType, dtype: DType) -> Expr<'_> {
        let mut state = self.state.borrow_mut();
        state.inputs.push(given);
        let step = Step::Input(state.inputs.len() - 1);
        Expr { builder: self, position: state.intern(step, dtype) }
    }

    /// A number of the given dtype.
    pub fn constant(&self, value: impl Into<Scalar>, dtype: DType) -> Expr<'_> {
        let (value, mut state) = (value.into(), self.state.borrow_mut());
        if !value.fits(dtype) {
            let expected = format_args!("a dtype that holds {value}");
            let argument = self.arguments.first().unwrap_or(&"x");
            state.error.get_or_insert_with(|| Error::argument(self.name, argument, expected, dtype));
        }
        Expr { builder: self, position: state.intern(Step::Constant(value.cast(dtype.computed_in())), dtype) }
    }

    /// Repeats the steps of `program` on `inputs`, and returns its outputs.
    pub fn inline<'a>(&'a self, program: &Program, inputs: &[Expr<'a>]) -> Result<Vec<Expr<'a>>> {
        let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype()).collect();
        if dtypes != program.inputs {
            return Err(Error::argument(program.name, "inputs", format_args!("dtypes {:?}", program.inputs), dtypes));
        }
        let values = self.replay(program, inputs, |_| None);
        Ok(program.outputs.iter().map(|&position| values[position]).collect())
    }

    /// The value of every step of `program`. Those that are `known` aren't computed again.
    pub(super) fn replay<'a>(
        &'a self,
        program: &Program,
        inputs: &[Expr<'a>],
        known: impl Fn(usize) -> Option<Expr<'a>>,
    ) -> Vec<Expr<'a>> {
        let mut values: Vec<Expr<'a>> = Vec::with_capacity(program.steps.len());
        for (position, &(step, dtype)) in program.steps.iter().enumerate() {
            values.push(match step {
                Step::Input(input) => inputs[input],
                Step::Constant(value) => self.constant(value, dtype),
                _ => known(position).unwrap_or_else(|| self.push(step.renumber(|operand| values[operand].position))),
            });
        }
        values
    }

    /// The program that computes `outputs`, without the steps that they don't need.
    pub fn finish(&self, outputs: &[Expr<'_>]) -> Result<Program> {
        let program = self.prune(outputs)?;
        if program.steps.iter().any(|(_, dtype)| dtype.is_half()) { program.in_single_precision() } else { Ok(program) }
    }

    pub(super) fn prune(&self, outputs: &[Expr<'_>]) -> Result<Program> {
        let mut state = self.state.borrow_mut();
        if let Some(error) = state.error.take() {
            // The steps that failed are still there, and kernels trust a program's dtypes.
            state.error = Some(Error::invalid(&error));
            return Err(error);
        }
        let outputs: Vec<usize> = outputs.iter().map(|&output| self.position_of(output)).collect::<Result<_>>()?;
        let mut needed = vec![false; state.steps.len()];
        outputs.iter().for_each(|&output| needed[output] = true);
        for (position, (step, _)) in state.steps.iter().enumerate().rev() {
            if needed[position] {
                step.operands().for_each(|operand| needed[operand] = true);
            }
        }
        let (mut steps, mut moved) = (Vec::new(), vec![0; needed.len()]);
        for (position, &(step, dtype)) in state.steps.iter().enumerate().filter(|&(position, _)| needed[position]) {
            moved[position] = steps.len();
            steps.push((step.renumber(|operand| moved[operand]), dtype));
        }
        Ok(Program {
            name: self.name,
            arguments: self.arguments.clone(),
            inputs: state.inputs.clone(),
            steps,
            outputs: outputs.into_iter().map(|output| moved[output]).collect(),
            derivatives: Memo::new(),
            attachments: Attachments::new(),
        })
    }

    pub(super) fn position_of(&self, value: Expr<'_>) -> Result<usize> {
        if std::ptr::eq(self, value.builder) {
            return Ok(value.position);
        }
        Err(Error::invalid(format_args!("{}: an expression comes from another builder", self.name)))
    }

    pub(super) fn fail(&self, error: Error) {
        self.state.borrow_mut().error.get_or_insert(error);
    }

    pub(super) fn dtype(&self, position: usize) -> DType {
        self.state.borrow().steps[position].1
    }

    /// Adds a step that has operands, after checking their dtypes.
    pub(super) fn push(&self, step: Step) -> Expr<'_> {
        let dtype = match step {
            Step::Unary(op, x) => self.expect(x, op.domain()),
            Step::Binary(op, x, y) => self.expect_same(self.expect(x, op.domain()), y),
            Step::Compare(_, x, y) => {
                self.expect_same(self.dtype(x), y);
                DType::Bool
            }
            Step::Select(mask, x, y) => {
                self.expect(mask, Domain::Mask);
                self.expect_same(self.dtype(x), y)
            }
            Step::Cast(dtype, _) => dtype,
            Step::Input(_) | Step::Constant(_) => unreachable!("`input` and `constant` add these"),
        };
        let mut state = self.state.borrow_mut();
        let position = state.simplify(step, dtype).unwrap_or_else(|| state.intern(step, dtype));
        Expr { builder: self, position }
    }

    fn expect(&self, position: usize, domain: Domain) -> DType {
        let dtype = self.dtype(position);
        if let Some(expected) = domain.refuses(dtype) {
            self.fail(Error::argument(self.name, self.blame(position), expected, dtype));
        }
        dtype
    }

    fn expect_same(&self, expected: DType, position: usize) -> DType {
        let dtype = self.dtype(position);
        if dtype != expected {
            self.fail(Error::argument(self.name, self.blame(position), format_args!("dtype {expected}"), dtype));
        }
        expected
    }

    /// The argument that a step's dtype comes from.
    fn blame(&self, mut position: usize) -> &'static str {
        let state = self.state.borrow();
        loop {
            position = match state.steps[position].0 {
                Step::Input(input) => return self.arguments.get(input).unwrap_or(&"inputs"),
                Step::Unary(_, x) | Step::Binary(_, x, _) | Step::Select(_, x, _) => x,
                _ => return "inputs",
            };
        }
    }
}

impl State {
    fn intern(&mut self, step: Step, dtype: DType) -> usize {
        *self.positions.entry((step, dtype)).or_insert_with(|| {
            self.steps.push((step, dtype));
            self.steps.len() - 1
        })
    }

    /// An earlier step with exactly the same value and derivative.
    fn simplify(&self, step: Step, dtype: DType) -> Option<usize> {
        let is_one = |position: usize| matches!(self.steps[position].0, Step::Constant(value) if value.to_f64() == 1.0);
        match step {
            Step::Cast(_, x) if self.steps[x].1 == dtype => Some(x),
            Step::Binary(Binary::Mul | Binary::Div, x, y) if is_one(y) => Some(x),
            Step::Binary(Binary::Mul, x, y) if is_one(x) => Some(y),
            _ => None,
        }
    }
}
