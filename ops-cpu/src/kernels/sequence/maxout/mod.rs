//! The dense maxout layer: a product over windows where they lie, reduced while its pieces are in the nearest cache.

mod gradients;
mod input_gradient;
mod weight_gradient;
mod winograd;

use std::ops::Range;
use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

pub(crate) use gradients::backward;

use super::seq2col::Neighbours;
use super::serves;
use crate::kernels::Outputs;
use crate::toolkit::gemm::{Gathered, Left, Matrix, Packed, Product, TILE_ROWS};
use crate::toolkit::{Buffer, Select, Simd, SimdBase, SimdFloat, derived_on_reuse, for_vectors, load, rows_per_task};
use crate::toolkit::{CACHE_LINE, prefetch_all, prefetch_to_write, splat, store, try_for_each};
use crate::vectorize;

/// The weight with its columns piece by piece, so that the pieces of an output meet in one lane.
fn pack_by_piece(weight: &Tensor) -> Result<Arc<Packed>> {
    #[derive(PartialEq)]
    struct ByPiece;
    let pack = || Packed::new(Matrix::of(&weight.transpose(0, 1)?.flatten(0, 1)?)?.t());
    derived_on_reuse(weight, ByPiece, pack)?.map_or_else(|| pack().map(Arc::new), Ok)
}

pub(crate) fn forward(op: &Maxout, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let (x, weight, bias) = (inputs[0].contiguous()?, inputs[1], inputs[2].t()?.contiguous()?);
    let layer = Layer {
        x: x.as_slice()?,
        width: x.shape()[1],
        units: weight.shape()[0],
        bias: bias.as_slice()?,
        neighbours: Neighbours::new(&op.windows),
    };
    let (mut y, mut which) = (Buffer::<f32>::new(outputs[0].len())?, Buffer::<i32>::new(outputs[0].len())?);
    // SAFETY: both types have the same size and alignment, and any bits are a value of either.
    let bits = unsafe { std::slice::from_raw_parts_mut(which.as_mut_ptr().cast::<f32>(), which.len()) };
    if layer.suits_winograd() {
        layer.by_winograd(&op.windows.lengths, weight, &mut y, bits)?;
    } else {
        layer.directly(0, &*pack_by_piece(weight)?, &mut y, bits)?;
    }
    Ok(Some(vec![y.into_tensor(&outputs[0].shape)?, which.into_tensor(&outputs[1].shape)?]))
}

struct Layer<'a> {
    x: &'a [f32],
    width: usize,
    units: usize,
    /// Piece by piece.
    bias: &'a [f32],
    neighbours: Neighbours,
}

impl Layer<'_> {
    /// Writes the outputs of the rows from `first` on, and the bits of their winners.
    fn directly(&self, first: usize, weight: &Packed, y: &mut [f32], which: &mut [f32]) -> Result<()> {
        let &Self { x, width, units, bias, ref neighbours } = self;
        let segments = neighbours.span();
        let rows_each = rows_per_task(bias.len() * segments * width / 16).next_multiple_of(4 * TILE_ROWS);
        let tasks = y.chunks_mut(rows_each * units).zip(which.chunks_mut(rows_each * units));
        try_for_each(tasks.zip((first..).step_by(rows_each)), |((y, which), first)| {
            let locate = |row: usize, starts: &mut [usize]| {
                for (place, start) in starts.iter_mut().enumerate() {
                    *start = neighbours.seen_by(first + row, place).map_or(Gathered::ZEROS, |row| row * width);
                }
            };
            let rows = y.len() / units;
            let windows: Left<'_> = match neighbours.unbroken(first, rows) {
                // Such windows are the overlapping rows of a plain matrix.
                Some(first) => Matrix::new(&x[first * width..], [rows, segments * width], [width, 1]).into(),
                None => Gathered { data: x, rows, segments, segment_len: width, locate: &locate }.into(),
            };
            self.prefetch(first + rows, y, which);
            let mut pieces = Buffer::new(rows * bias.len())?;
            Product::new(windows, weight).bias(bias).run(&mut pieces, bias.len())?;
            let results = y.chunks_exact_mut(units).zip(which.chunks_exact_mut(units));
            vectorize!(simd => for (pieces, (y, which)) in pieces.chunks_exact(bias.len()).zip(results) {
                choose(simd, pieces.len(), #[inline(always)] |at| load(simd, &pieces[at], 0.0), y, which);
            });
            Ok(())
        })
    }

    /// Asks for the memory of a task's results, and for as many rows from `next` on. They arrive while its product runs.
    fn prefetch(&self, next: usize, y: &[f32], which: &[f32]) {
        y.chunks(CACHE_LINE).chain(which.chunks(CACHE_LINE)).for_each(|line| prefetch_to_write(line.as_ptr()));
        let later = &self.x[next * self.width..];
        prefetch_all(&later[..later.len().min(y.len() / self.units * self.width)]);
    }
}

/// Finds the first maximum, or the first NaN, among the pieces of each output of a row. Its number goes to the
/// bits of `which`. `pieces` gives a vector of the row's `columns`.
#[inline(always)]
fn choose<S: Simd>(
    simd: S,
    columns: usize,
    mut pieces: impl FnMut(Range<usize>) -> S::f32s,
    y: &mut [f32],
    which: &mut [f32],
) {
    let units = y.len();
    for_vectors(
        simd,
        units,
        #[inline(always)]
        |at| {
            let (mut best, mut winner) = (pieces(at.clone()), splat(simd, 0.0).to_bits());
            let (mut piece, mut start) = (winner, units + at.start);
            while start < columns {
                let value = pieces(start..start + at.len());
                let stays = value.simd_le(best) | best.is_nan();
                (piece, start) = (piece + 1, start + units);
                (best, winner) = (stays.select(best, value), stays.select(winner, piece));
            }
            store(simd, best, &mut y[at.clone()]);
            store(simd, S::f32s::from_bits(winner), &mut which[at]);
        },
    );
}
