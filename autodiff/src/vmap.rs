//! Mapping a function over an axis.

use sinew_ops_core::extend::{Meta, Primitive, apply, resolve_axis};
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::internal::{Scope, Step, Trace, decompose};
use sinew_ops_core::{Error, Result, Tensor};

use crate::run::{Identity, Run, if_supported};
use crate::tree::{Tree, leaves, rebuild};

/// Maps a function over the first axis of every tensor in its argument, and stacks the results along their first axis.
/// Each op runs once, on the whole batch. Whatever the function captures is shared by all examples.
pub fn vmap<A: Tree, R: Tree>(function: impl Fn(&A) -> Result<R>) -> impl Fn(&A) -> Result<R> {
    vmap_axes(function, 0, 0)
}

/// [`vmap`] along other axes. `in_axes` and `out_axes` are each one axis for all tensors, or a list with an entry for
/// each item of the tuple or `Vec`. `None` marks an argument that isn't mapped, or a result that depends on none that is.
///
/// ```
/// # use sinew_ops_core::Tensor;
/// # use sinew_ops_cpu::cpu;
/// let dot = |(a, b): &(Tensor, Tensor)| a.matmul(b);
/// let matrix = Tensor::new([[1.0f32, 2.0], [3.0, 4.0], [5.0, 6.0]], cpu())?;
/// let vector = Tensor::new([1.0f32, 10.0, 100.0], cpu())?;
/// let per_column = sinew_autodiff::vmap_axes(dot, [Some(1), None], 0)(&(matrix, vector))?;
/// assert_eq!(per_column.to_vec::<f32>()?, [531.0, 642.0]);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub fn vmap_axes<A: Tree, R: Tree>(
    function: impl Fn(&A) -> Result<R>,
    in_axes: impl Into<Along>,
    out_axes: impl Into<Along>,
) -> impl Fn(&A) -> Result<R> {
    let (in_axes, out_axes) = (in_axes.into(), out_axes.into());
    move |argument| {
        let inputs = leaves(argument);
        let (run, inputs) = Batch::enter(&inputs, &in_axes.per_leaf("in_axes", argument.items(), inputs.len())?)?;
        let result = function(&rebuild(argument, inputs))?;
        let outputs = leaves(&result);
        let axes = out_axes.per_leaf("out_axes", result.items(), outputs.len())?;
        Ok(rebuild(
            &result,
            outputs.iter().zip(axes).map(|(output, axis)| run.leave(output, axis)).collect::<Result<_>>()?,
        ))
    }
}

/// The axes that [`vmap_axes`] maps along, made from a number or a list of `Option`s.
#[derive(Clone, Debug)]
pub struct Along(Spec);

#[derive(Clone, Debug)]
enum Spec {
    All(isize),
    Each(Vec<Option<isize>>),
}

impl From<isize> for Along {
    fn from(axis: isize) -> Self {
        Self(Spec::All(axis))
    }
}

impl From<Vec<Option<isize>>> for Along {
    fn from(axes: Vec<Option<isize>>) -> Self {
        Self(Spec::Each(axes))
    }
}

impl<const N: usize> From<[Option<isize>; N]> for Along {
    fn from(axes: [Option<isize>; N]) -> Self {
        axes.to_vec().into()
    }
}

impl Along {
    /// A tree that isn't a sequence takes an entry for each of its tensors.
    fn per_leaf(&self, argument: &str, items: Option<Vec<usize>>, leaves: usize) -> Result<Vec<Option<isize>>> {
        let (axes, items) = match &self.0 {
            Spec::All(axis) => return Ok(vec![Some(*axis); leaves]),
            Spec::Each(axes) => (axes, items.unwrap_or_else(|| vec![1; leaves])),
        };
        if axes.len() != items.len() {
            return Err(Error::argument("vmap", argument, format_args!("{} entries", items.len()), axes));
        }
        Ok(axes.iter().zip(items).flat_map(|(&axis, count)| std::iter::repeat_n(axis, count)).collect())
    }
}

/// A tracer stands for one example. Its value is the whole batch, with the mapped axis first.
struct Batch {
    identity: Identity,
    size: usize,
}

impl Batch {
    fn enter(inputs: &[Tensor], axes: &[Option<isize>]) -> Result<(Run<Self>, Vec<Tensor>)> {
        let front = |(input, axis): (&Tensor, &Option<isize>)| {
            axis.map(|axis| input.move_axis(resolve_axis("vmap", axis, input.rank())?, 0)).transpose()
        };
        let batches = inputs.iter().zip(axes).map(front).collect::<Result<Vec<_>>>()?;
        let sizes: Vec<usize> = batches.iter().flatten().map(|batch| batch.shape()[0]).collect();
        let Some(&size) = sizes.first().filter(|&&first| sizes.iter().all(|&size| size == first)) else {
            let got = format_args!("sizes {sizes:?}");
            return Err(Error::argument("vmap", "in_axes", "at least one mapped axis, all of one size", got));
        };
        let run = Run::start("vmap", |identity| Self { identity, size });
        let traced = batches
            .into_iter()
            .zip(inputs)
            .map(|(batch, input)| batch.map_or_else(|| input.clone(), |batch| run.example(batch)));
        let traced = traced.collect();
        Ok((run, traced))
    }

    fn leave(&self, output: &Tensor, axis: Option<isize>) -> Result<Tensor> {
        let batch = match (self.scope().tracer(output), axis) {
            (None, None) => return Ok(output.clone()),
            (None, Some(_)) => output.broadcast_to(output.meta().shape.insert(0, self.size))?,
            (Some(_), Some(_)) => self.scope().lower(output).clone(),
            (Some(_), None) => {
                let expected = "an axis for a result that depends on a mapped argument";
                return Err(Error::argument("vmap", "out_axes", expected, axis));
            }
        };
        batch.move_axis(0, resolve_axis("vmap", axis.unwrap_or(0), batch.rank())?)
    }

    fn example(&self, batch: Tensor) -> Tensor {
        self.identity.tracer(batch.meta().with_shape(&batch.shape()[1..]), 0, Some(batch), None)
    }

    /// Runs an op on each example in turn.
    fn one_by_one(
        &self,
        op: &dyn Primitive,
        values: &[&Tensor],
        mapped: &[bool],
        outputs: &[Meta],
    ) -> Result<Vec<Tensor>> {
        if self.size == 0 {
            return outputs
                .iter()
                .map(|meta| Tensor::zeros(meta.shape.insert(0, 0), meta.dtype, meta.device))
                .collect();
        }
        let examples = |(&value, &mapped): (&&Tensor, _)| {
            if mapped { value.unstack(0) } else { Ok(vec![value.clone(); self.size]) }
        };
        let inputs = values.iter().zip(mapped.iter()).map(examples).collect::<Result<Vec<_>>>()?;
        let run = |example: usize| apply(op, &inputs.iter().map(|input| &input[example]).collect::<Vec<_>>());
        let results = (0..self.size).map(run).collect::<Result<Vec<_>>>()?;
        (0..outputs.len())
            .map(|output| Tensor::stack(&results.iter().map(|all| &all[output]).collect::<Vec<_>>(), 0))
            .collect()
    }
}

impl Trace for Batch {
    fn scope(&self) -> &Scope {
        &self.identity.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], outputs: Vec<Meta>) -> Result<Vec<Tensor>> {
        let values: Vec<&Tensor> = inputs.iter().map(|input| self.scope().lower(input)).collect();
        let mapped: Vec<bool> = inputs.iter().map(|input| self.scope().tracer(input).is_some()).collect();
        let batches = match if_supported(op, op.batch(&values, &mapped))? {
            Some(batches) => batches,
            // A decomposition of an empty result would drop the indices before anything has checked them.
            None if outputs.iter().all(Meta::is_empty)
                && inputs.iter().any(|x| x.dtype().is_integer() && !x.is_empty()) =>
            {
                self.one_by_one(op, &values, &mapped, &outputs)?
            }
            None => match if_supported(op, decompose(op, inputs))? {
                Some(results) => return Ok(results),
                None => self.one_by_one(op, &values, &mapped, &outputs)?,
            },
        };
        let expected: Vec<Meta> = outputs.iter().map(|meta| meta.with_shape(meta.shape.insert(0, self.size))).collect();
        if !batches.iter().map(Tensor::meta).eq(&expected) {
            let got: Vec<_> = batches.iter().map(Tensor::meta).collect();
            return Err(Error::argument(
                op.name(),
                "outputs",
                format_args!("a batching rule that gives {expected:?}"),
                got,
            ));
        }
        let Some(map) = op.downcast::<Map>().filter(|_| batches.len() > 1 && self.size > 0) else {
            return Ok(batches.into_iter().map(|batch| self.example(batch)).collect());
        };
        // A value that all examples share stays shared, even if `jit` has fused it with others.
        let pairs = batches.into_iter().zip(mapped_outputs(map, &mapped));
        pairs.map(|(batch, mapped)| if mapped { Ok(self.example(batch)) } else { batch.at(0, 0) }).collect()
    }
}

/// Whether each output of `map` depends on a `mapped` input.
fn mapped_outputs(map: &Map, mapped: &[bool]) -> Vec<bool> {
    let mut tensors = mapped.iter();
    let inputs: Vec<bool> = map.scalars().map(|scalar| scalar.is_none() && tensors.next() == Some(&true)).collect();
    let mut steps: Vec<bool> = Vec::new();
    for &(step, _) in map.program().steps() {
        steps.push(match step {
            Step::Input(input) => inputs[input],
            _ => step.operands().any(|operand| steps[operand]),
        });
    }
    map.program().outputs().iter().map(|&output| steps[output]).collect()
}
