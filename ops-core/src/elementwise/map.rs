//! The primitive that runs an element-wise program.

use std::fmt::{self, Debug};
use std::sync::Arc;

use super::Program;
use super::derivative::{Request, Source};
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, Shape, apply, broadcast_shapes};
use crate::{Error, Operand, Result, Scalar, Tensor};

/// Runs a [`Program`] over tensors that broadcast together. Every output has the common shape.
#[derive(Clone)]
pub struct Map {
    program: Arc<Program>,
    /// Inputs of the program that are plain numbers, by rising position. The others take the tensors in order.
    scalars: Vec<(usize, Scalar)>,
}

impl Map {
    /// Gives every input of `program` a tensor.
    pub fn new(program: Program) -> Self {
        Self::with_scalars(Arc::new(program), Vec::new())
    }

    pub(super) fn with_scalars(program: Arc<Program>, scalars: Vec<(usize, Scalar)>) -> Self {
        Self { program, scalars }
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// For each input of the program, its number, or `None` if it takes the next tensor.
    #[inline]
    pub fn scalars(&self) -> impl Iterator<Item = Option<Scalar>> {
        let mut scalars = self.scalars.iter().peekable();
        (0..self.program.inputs.len())
            .map(move |input| scalars.next_if(|(at, _)| *at == input).map(|&(_, value)| value))
    }

    /// The positions of the program's inputs that take tensors.
    fn tensor_positions(&self) -> impl Iterator<Item = usize> {
        self.scalars().enumerate().filter_map(|(position, scalar)| scalar.is_none().then_some(position))
    }

    /// Spreads one value per tensor over the program's inputs.
    fn per_input<T>(&self, values: impl IntoIterator<Item = T>, for_scalar: impl Fn(Scalar) -> T) -> Vec<T> {
        let mut values = values.into_iter();
        self.scalars().filter_map(|scalar| scalar.map(&for_scalar).or_else(|| values.next())).collect()
    }

    /// Runs a derived program. Its results broadcast to the outputs' shape, but may be smaller.
    fn run_derivative(&self, request: Request, call: &Call<'_>, seeds: &[Option<&Tensor>]) -> Result<Derivatives> {
        let derivative = self.program.derivative(request)?;
        let mut available = self.per_input(call.inputs.iter().map(|x| Some(x.into())), |value| Some(value.into()));
        available.extend(call.outputs.iter().map(Some).chain(seeds.iter().copied()).map(|x| x.map(Operand::Tensor)));
        let (mut tensors, mut scalars) = (Vec::new(), Vec::new());
        for (position, operand) in derivative.operands.iter().filter_map(|&source| available[source]).enumerate() {
            match operand {
                Operand::Tensor(tensor) => tensors.push(tensor),
                Operand::Scalar(value) | Operand::Typed(value, _) => scalars.push((position, value)),
            }
        }
        let computed = match tensors.is_empty() {
            true => Vec::new(),
            false => apply(&Self::with_scalars(derivative.program.clone(), scalars), &tensors)?,
        };
        let fetch = |source: &Option<Source>| match (*source)? {
            Source::Seed(seed) => seeds[seed].cloned(),
            Source::Computed(output) => Some(computed[output].clone()),
        };
        Ok(derivative.sources.iter().map(fetch).collect())
    }

    fn reverse(&self, seeded: Vec<bool>, wanted: &[bool], is_wide: bool) -> Request {
        Request::Reverse { seeded, wanted: self.per_input(wanted.iter().copied(), |_| false), is_wide }
    }

    fn pull(
        &self,
        call: &Call<'_>,
        cotangents: &[Option<Tensor>],
        wanted: &[bool],
        is_wide: bool,
    ) -> Result<Derivatives> {
        let seeds: Vec<_> = cotangents.iter().map(Option::as_ref).collect();
        let request = self.reverse(seeds.iter().map(Option::is_some).collect(), wanted, is_wide);
        let mut gradients = self.run_derivative(request, call, &seeds)?;
        let gradients = self.tensor_positions().map(|position| gradients[position].take()).zip(call.inputs);
        gradients.map(|(gradient, input)| gradient.map(|g| g.sum_to(input.shape())).transpose()).collect()
    }
}

impl Primitive for Map {
    fn name(&self) -> &'static str {
        self.program.name
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let count = self.program.inputs.len() - self.scalars.len();
        let Some(first) = inputs.first().filter(|_| inputs.len() == count) else {
            return Err(Error::argument(self.name(), "inputs", format_args!("{} tensors", count.max(1)), inputs.len()));
        };
        let mut shape = first.shape.clone();
        for (input, position) in inputs.iter().zip(self.tensor_positions()) {
            let dtype = self.program.inputs[position];
            if input.dtype != dtype {
                let expected = format_args!("dtype {dtype}");
                return Err(Error::argument(self.name(), self.program.argument(position), expected, input.dtype));
            }
            if !input.shape.iter().eq(shape.iter()) {
                shape = broadcast_shapes(&shape, &input.shape).ok_or_else(|| {
                    let expected = format_args!("a shape that broadcasts with {shape:?}");
                    Error::argument(self.name(), self.program.argument(position), expected, &input.shape)
                })?;
            }
        }
        let output =
            |&step: &usize| Meta { shape: shape.clone(), dtype: self.program.steps[step].1, device: first.device };
        Ok(self.program.outputs.iter().map(output).collect())
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let seeds = self.per_input(tangents.iter().map(Option::as_ref), |_| None);
        let request = Request::Forward { seeded: seeds.iter().map(Option::is_some).collect() };
        let tangents = self.run_derivative(request, call, &seeds)?.into_iter().zip(call.outputs);
        tangents.map(|(tangent, output)| tangent.map(|t| t.broadcast_to(output.shape())).transpose()).collect()
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        self.pull(call, cotangents, wanted, false)
    }

    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        self.pull(call, cotangents, wanted, true)
    }

    fn vjp_reads(&self, tensor: Recorded, wanted: &[bool]) -> bool {
        let position = match tensor {
            Recorded::Input(input) => self.tensor_positions().nth(input),
            Recorded::Output(output) => Some(self.program.inputs.len() + output),
        };
        let request = self.reverse(vec![true; self.program.outputs.len()], wanted, false);
        // An error is left for the backward pass to report.
        let Ok(derivative) = self.program.derivative(request) else { return true };
        position.is_some_and(|position| derivative.operands.contains(&position))
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let pairs = || inputs.iter().zip(mapped);
        let rank = pairs().map(|(input, &mapped)| input.rank() - usize::from(mapped)).max().unwrap_or(0);
        let align = |(&input, &mapped): (&&Tensor, &bool)| {
            let Some((&size, rest)) = input.shape().split_first().filter(|_| mapped) else { return Ok(input.clone()) };
            let ones = std::iter::repeat_n(1, rank - rest.len());
            input.reshape(std::iter::once(size).chain(ones).chain(rest.iter().copied()).collect::<Shape>())
        };
        let aligned = pairs().map(align).collect::<Result<Vec<_>>>()?;
        apply(self, &aligned.iter().collect::<Vec<_>>())
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.program, &other.program) && self.scalars == other.scalars
    }
}

impl Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Map {{")?;
        for (position, value) in &self.scalars {
            write!(f, "\n    x{position} = {value}")?;
        }
        self.program.to_string().lines().try_for_each(|line| write!(f, "\n    {line}"))?;
        write!(f, "\n}}")
    }
}
