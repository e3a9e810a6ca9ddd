//! Sums, means and extremes along axes.
//!
//! Long axes are reduced in blocks, and the blocks' results again. Sizes alone fix the blocks, so the bits don't
//! depend on the threads, and rounding errors grow as in pairwise summation.

use std::ops::Range;
use std::sync::OnceLock;

use sinew_ops_core::extend::{Meta, Primitive, Shape};
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::{MapReduce, Reduce, Reducer};
use sinew_ops_core::{DType, Result, Scalar, Tensor};
use smallvec::SmallVec;

use super::elementwise::{Runner, Target, allocate, leading_order};
use super::number::{Number, widest, with_number};
use super::{Outputs, one};
use crate::toolkit::strided::{dense_layout, memory_order, reorder};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

/// A row-major array seen as `[outer, count, inner]`, of which the middle axis is reduced.
#[derive(Clone, Copy)]
struct Pass {
    outer: usize,
    count: usize,
    inner: usize,
}

/// Hands a range of the array's elements to a consumer.
type Supply<'a, T> = &'a (dyn Fn(Range<usize>, Consumer<'_, T>) -> Result<()> + Sync);
type Consumer<'a, T> = &'a mut dyn FnMut(&[T]);

pub(super) fn reduce(op: &Reduce, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (x, output) = (inputs[0], &outputs[0]);
    if x.is_empty() {
        let nothing = if op.reducer == Reducer::Mean { f64::NAN } else { 0.0 };
        return one(Tensor::full(&output.shape, nothing, output.dtype, output.device)?);
    }
    // Working in the order of memory spares a transposed or channels-last input its copy.
    let order = memory_order(x.shape(), &x.stored()?.layout.strides);
    let (in_order, passes) = (order.is_sorted(), passes(op, x.shape(), &order));
    let ordered = if in_order { x.contiguous()? } else { x.permute(&order)?.contiguous()? };
    with_number!(x.dtype(), T => {
        let reduced = run_passes(op.reducer, &passes, &from_slice(ordered.as_slice::<T>()?))?;
        if in_order {
            return one(reduced.into_tensor(&output.shape)?);
        }
        let kept = op.axes.iter().fold(Shape::from(x.shape()), |shape, &axis| shape.with(axis, 1));
        one(reduced.into_view(&kept, dense_layout(&kept, &order))?.reshape(&output.shape)?)
    })
}

pub(super) fn map_reduce(op: &MapReduce, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let mapped = op.map.infer(&inputs.iter().map(|input| input.meta()).collect::<SmallVec<[_; 8]>>())?;
    let shape = &mapped[0].shape;
    let passes = passes(&op.reduce, shape, &(0..shape.len()).collect::<Shape>());
    // A block that doesn't fit the cache gains nothing from being fused.
    if mapped[0].dtype != DType::F32 || mapped[0].is_empty() || passes[0].block() * passes[0].inner > 1 << 18 {
        return Ok(None);
    }
    if leading_order(shape, inputs)?.is_some() {
        return Ok(None);
    }
    let others = mapped[1..].iter().map(|meta| allocate(meta, Layout::row_major(shape)));
    let (mut results, targets): (Vec<_>, Vec<_>) = others.collect::<Result<_>>()?;
    let runner = Runner::new(&op.map, &[], inputs, shape, None)?;
    let supply = |range: Range<usize>, consume: Consumer<'_, f32>| {
        let mut block = Buffer::new(range.len())?;
        let first = Target::from_slice(&mut block);
        let target = |output: usize| output.checked_sub(1).map_or(first, |other| targets[other].skip(range.start));
        // SAFETY: the ranges that a pass asks for don't overlap, and the targets are new memory of the right dtypes.
        unsafe { runner.run(range.clone(), target, mapped.len()) };
        consume(&block);
        Ok(())
    };
    results.insert(0, run_passes(op.reduce.reducer, &passes, &supply)?.into_tensor(&outputs[0].shape)?);
    Ok(Some(results))
}

/// One pass for each run of reduced axes, the innermost first. There is at least one.
fn passes(op: &Reduce, shape: &[usize], order: &[usize]) -> Vec<Pass> {
    let (mut outer, mut inner, mut passes) = (shape.iter().product::<usize>(), 1, Vec::<Pass>::new());
    for (axis, &size) in order.iter().zip(reorder(shape, order).iter()).rev().filter(|&(_, &size)| size > 1) {
        outer /= size;
        match passes.last_mut() {
            _ if !op.axes.contains(axis) => inner *= size,
            Some(pass) if pass.inner == inner => (pass.outer, pass.count) = (outer, pass.count * size),
            _ => passes.push(Pass { outer, count: size, inner }),
        }
    }
    if passes.is_empty() { vec![Pass { outer: 1, count: 1, inner }] } else { passes }
}

fn from_slice<T: Sync>(elements: &[T]) -> impl Fn(Range<usize>, Consumer<'_, T>) -> Result<()> + Sync {
    |range, consume| {
        consume(&elements[range]);
        Ok(())
    }
}

fn run_passes<T: Number>(reducer: Reducer, passes: &[Pass], supply: Supply<'_, T>) -> Result<Buffer<T>> {
    if const { matches!(T::DTYPE, DType::F32 | DType::F64) } && reducer == Reducer::Mean {
        return means(passes, supply);
    }
    let first = passes[0].run(reducer, supply)?;
    passes[1..].iter().try_fold(first, |partial, pass| pass.run(reducer, &from_slice(&partial)))
}

/// A sum that isn't finite may have overflowed. It is then taken again, of elements that are scaled down.
fn means<T: Number>(passes: &[Pass], supply: Supply<'_, T>) -> Result<Buffer<T>> {
    let wide = |x: T| Into::<Scalar>::into(x).to_f64();
    let count: usize = passes.iter().map(|pass| pass.count).product();
    let mut means = run_passes(Reducer::Sum, passes, supply)?;
    means.iter_mut().for_each(|sum| *sum = T::from_scalar((wide(*sum) / count as f64).into()));
    if means.iter().all(|&mean| wide(mean).is_finite()) {
        return Ok(means);
    }
    let shrink = (count.next_power_of_two() as f64).recip();
    let scaled = |range: Range<usize>, consume: Consumer<'_, T>| {
        let mut block = Buffer::new(range.len())?;
        supply(range, &mut |elements| block.copy_from_slice(elements))?;
        block.iter_mut().for_each(|x| *x = x.mul(T::from_scalar(shrink.into())));
        consume(&block);
        Ok(())
    };
    for (mean, &sum) in means.iter_mut().zip(run_passes(Reducer::Sum, passes, &scaled)?.iter()) {
        if !wide(*mean).is_finite() {
            *mean = T::from_scalar((wide(sum) / (count as f64 * shrink)).into());
        }
    }
    Ok(means)
}

impl Pass {
    /// How many positions of the reduced axis make a block.
    fn block(self) -> usize {
        (2048 / self.inner).max(64).min(self.count)
    }

    fn run<T: Number>(self, reducer: Reducer, supply: Supply<'_, T>) -> Result<Buffer<T>> {
        let (Self { outer, count, inner }, block) = (self, self.block());
        let blocks = count.div_ceil(block);
        let start = |unit: usize| (unit / blocks * count + unit % blocks * block) * inner;
        let (mut partial, failure) = (Buffer::new(outer * blocks * inner)?, OnceLock::new());
        for_each_chunk(&mut partial, rows_per_task(block * inner) * inner, |position, results| {
            let first = position / inner;
            let supplied = supply(start(first)..start(first + results.len() / inner), &mut |mut rest| {
                for (result, nth) in results.chunks_exact_mut(inner).zip((0..blocks).cycle().skip(first % blocks)) {
                    let (elements, later) = rest.split_at(block.min(count - nth * block) * inner);
                    reduce_block(reducer, elements, result);
                    rest = later;
                }
            });
            supplied.unwrap_or_else(|error| drop(failure.set(error)));
        });
        match failure.into_inner() {
            Some(error) => Err(error),
            None if blocks == 1 => Ok(partial),
            None => Self { count: blocks, ..self }.run(reducer, &from_slice(&partial)),
        }
    }
}

/// Reduces rows as long as `result` into it.
#[inline(never)]
pub(super) fn reduce_block<T: Number>(reducer: Reducer, rows: &[T], result: &mut [T]) {
    match reducer {
        Reducer::Sum | Reducer::Mean => widest!(T, fold(rows, result, T::add)),
        Reducer::Max => widest!(T, fold(rows, result, T::larger)),
        Reducer::Min => widest!(T, fold(rows, result, T::smaller)),
    }
}

#[inline(always)]
fn fold<T: Copy>(rows: &[T], result: &mut [T], combine: impl Fn(T, T) -> T + Copy) {
    if let [result] = result {
        *result = fold_line(rows, combine);
    } else if result.len() < 32 && rows.len() > 256 {
        // Several narrow rows at a time fill the vectors.
        let mut lanes = [rows[0]; 64];
        let lanes = &mut lanes[..64 / result.len() * result.len()];
        fold_rows(rows, lanes, combine);
        fold_rows(lanes, result, combine);
    } else {
        fold_rows(rows, result, combine);
    }
}

/// The last row may be short.
#[inline(always)]
fn fold_rows<T: Copy>(rows: &[T], result: &mut [T], combine: impl Fn(T, T) -> T) {
    let (first, others) = rows.split_at(result.len());
    result.copy_from_slice(first);
    for row in others.chunks(result.len()) {
        for (total, &element) in result.iter_mut().zip(row) {
            *total = combine(*total, element);
        }
    }
}

#[inline(always)]
fn fold_line<T: Copy>(line: &[T], combine: impl Fn(T, T) -> T) -> T {
    const LANES: usize = 32;
    let (groups, rest) = line.as_chunks::<LANES>();
    let Some((&(mut lanes), groups)) = groups.split_first() else {
        return rest[1..].iter().fold(rest[0], |total, &element| combine(total, element));
    };
    for group in groups {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], group[lane]);
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
    }
    rest.iter().fold(lanes[0], |total, &element| combine(total, element))
}
