//! `f32` rows times a weight in `bf16` or `f16`, which is never widened whole.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps, _mm256_loadu_si256, _mm512_cvtph_ps};
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy as same_bits;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use sinew_ops_core::{DType, Element, Result, Tensor, bf16, f16};
use sinew_ops_cpu::internal::prefetch;
use sinew_ops_cpu::toolkit::gemm::{Matrix, Product, panel_width};
use sinew_ops_cpu::toolkit::{Buffer, STREAMS, Simd, SimdBase, SimdFloat, lanes, load, splat, store};
use sinew_ops_cpu::vectorize;
use smallvec::SmallVec;

use super::parts::{Part, Projection, in_parts};
use super::streams::in_streams;
use crate::block_weight::PANEL;

/// With more rows than this, widening and packing the weight for the tiles repays its cost.
const FEW_ROWS: usize = 24;
/// The most weights that are widened at a time, so that they and their packed copy stay in the second-level cache.
const WIDENED: usize = 40 << 10;
/// The most rows that one task multiplies by them.
const BAND: usize = 512;
/// The fewest that it is given so that more threads have work.
const LEAST_BAND: usize = 48;
/// How many weights ahead they are asked for while they are widened.
const AHEAD: usize = 2048;

trait Half: Element + Copy + Into<f32> + Sync {
    /// The first vector of `halves`, which has a whole one.
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s;
}

impl Half for bf16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s {
        let mut wide = [0.0; 16];
        for (wide, half) in wide.iter_mut().zip(&halves[..lanes::<S>()]) {
            *wide = f32::from_bits(u32::from(half.to_bits()) << 16);
        }
        load(simd, &wide, 0.0)
    }
}

impl Half for f16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: &[Self]) -> S::f32s {
        let halves = &halves[..lanes::<S>()];
        match simd.level() {
            // SAFETY: the token proves AVX-512, whose vectors have the 16 numbers that are read and copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => unsafe { same_bits(&_mm512_cvtph_ps(_mm256_loadu_si256(halves.as_ptr().cast()))) },
            // SAFETY: the token proves AVX2 and F16C, whose vectors have the 8 numbers that are read and copied.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => unsafe { same_bits(&_mm256_cvtph_ps(_mm_loadu_si128(halves.as_ptr().cast()))) },
            _ => {
                let mut wide = [0.0; 16];
                wide.iter_mut().zip(halves).for_each(|(wide, half)| *wide = half.to_f32());
                load(simd, &wide, 0.0)
            }
        }
    }
}

pub(crate) fn half_linears(x: &Tensor, dtype: DType, projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let (dense, inputs) = (x.contiguous()?, x.size(-1)?);
    match dtype {
        DType::BF16 => multiply::<bf16>(dense.as_slice()?, inputs, projections),
        _ => multiply::<f16>(dense.as_slice()?, inputs, projections),
    }
}

fn multiply<H: Half>(x: &[f32], inputs: usize, projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let rows = x.len() / inputs;
    let weights = projections.iter().map(|projection| projection.weight(0)).collect::<Result<SmallVec<[&[H]; 3]>>>()?;
    if rows <= FEW_ROWS {
        let add_step = move |nth: usize, panels, sums: &mut _| vectorize!(simd => by_dots::<_, H>(simd, x, weights[nth], panels, sums));
        return in_streams::<H>(projections, add_step);
    }
    let width = |nth: usize| part_width(projections[nth].outputs(), inputs);
    let across: usize = projections.iter().enumerate().map(|(nth, it)| it.outputs().div_ceil(width(nth))).sum();
    let bands = sinew_ops_cpu::threads().div_ceil(across.max(1)).min(rows / LEAST_BAND).max(rows.div_ceil(BAND));
    in_parts(
        projections,
        |nth| [rows.div_ceil(bands), width(nth)],
        |mut part| {
            let weight = weights[part.projection];
            let x = &x[part.first_row * inputs..][..part.rows.len() * inputs];
            by_tiles(x, &weight[part.columns.start * inputs..part.columns.end * inputs], &mut part)?;
            part.finisher.apply(part.first_row, &mut part.rows);
            Ok(())
        },
    )
}

/// The width, in whole tiles, at which four threads would finish soonest. It must not follow their true number, since a
/// narrow last part is summed in another order.
fn part_width(outputs: usize, inputs: usize) -> usize {
    let tiles = outputs.div_ceil(panel_width());
    // Each part reads all its rows once more, which costs about an eighth of a column of tiles.
    let time = |width: &usize| tiles.div_ceil(*width).div_ceil(4) * (8 * width + 1);
    (1..=WIDENED / inputs / panel_width()).min_by_key(time).unwrap_or(1) * panel_width()
}

/// `x` and `weight` are the part's own.
fn by_tiles<H: Half>(x: &[f32], weight: &[H], part: &mut Part<'_>) -> Result<()> {
    let (rows, columns) = (part.rows.len(), part.columns.len());
    let inputs = x.len() / rows;
    let mut wide = Buffer::new(weight.len())?;
    vectorize!(simd => widen_all(simd, weight, &mut wide));
    let mut y = Buffer::new(rows * columns)?;
    let product = Product::new(Matrix::row_major(x, rows, inputs), Matrix::row_major(&wide, columns, inputs).t());
    part.prefetch(part.columns.clone());
    product.run_serial(&mut y, columns)?;
    part.rows.iter_mut().zip(y.chunks_exact(columns)).for_each(|(row, y)| row.copy_from_slice(y));
    Ok(())
}

#[inline(always)]
fn widen_all<S: Simd, H: Half>(simd: S, halves: &[H], wide: &mut [f32]) {
    let whole = halves.len() - halves.len() % lanes::<S>();
    for (halves, wide) in halves.chunks_exact(lanes::<S>()).zip(wide.chunks_exact_mut(lanes::<S>())) {
        prefetch(halves.as_ptr().wrapping_add(AHEAD).cast());
        store(simd, H::widen(simd, halves), wide);
    }
    wide[whole..].iter_mut().zip(&halves[whole..]).for_each(|(wide, &half)| *wide = half.into());
}

/// Takes one output of each of the `panels` and two rows at a time. Outputs past the end repeat the last.
#[inline(always)]
fn by_dots<S: Simd, H: Half>(simd: S, x: &[f32], weight: &[H], panels: [usize; STREAMS], sums: &mut [[f32; PANEL]]) {
    let rows = sums.len() / STREAMS;
    let inputs = x.len() / rows;
    for output in 0..PANEL {
        let start = |panel: usize| ((panel * PANEL + output) * inputs).min(weight.len() - inputs);
        let weights = panels.map(|panel| &weight[start(panel)..][..inputs]);
        let mut put = |row: usize, dots: [f32; STREAMS]| {
            sums[row..].iter_mut().step_by(rows).zip(dots).for_each(|(sums, dot)| sums[output] = dot);
        };
        for (x, row) in x.chunks(2 * inputs).zip((0..).step_by(2)) {
            match x.split_at(inputs) {
                (only, []) => put(row, dots(simd, [only], weights)[0]),
                (first, second) => {
                    let [first, second] = dots(simd, [first, second], weights);
                    put(row, first);
                    put(row + 1, second);
                }
            }
        }
    }
}

/// The dot product of each row of `x` with each of `weights`, which are as long.
#[inline(always)]
fn dots<S: Simd, H: Half, const R: usize>(simd: S, x: [&[f32]; R], weights: [&[H]; STREAMS]) -> [[f32; STREAMS]; R] {
    let inputs = x[0].len();
    assert!(weights.iter().all(|row| row.len() == inputs) && x.iter().all(|row| row.len() == inputs));
    let mut sums = [[splat(simd, 0.0); STREAMS]; R];
    let whole = inputs - inputs % lanes::<S>();
    for at in (0..inputs / lanes::<S>()).map(|nth| nth * lanes::<S>()) {
        let vector = at..at + lanes::<S>();
        for (stream, weights) in weights.iter().enumerate() {
            // SAFETY: the vector ends by `whole`, and each slice has `inputs` elements.
            let weight = H::widen(simd, unsafe { weights.get_unchecked(vector.clone()) });
            for (sums, x) in sums.iter_mut().zip(x) {
                // SAFETY: likewise.
                let x = load(simd, unsafe { x.get_unchecked(vector.clone()) }, 0.0);
                sums[stream] = x.mul_add(weight, sums[stream]);
            }
        }
    }
    let mut dots = [[0.0; STREAMS]; R];
    for row in 0..R {
        for stream in 0..STREAMS {
            dots[row][stream] = sums[row][stream].reduce_sum();
        }
    }
    for at in whole..inputs {
        for (dots, x) in dots.iter_mut().zip(x) {
            dots.iter_mut().zip(weights).for_each(|(dot, weights)| *dot += x[at] * Into::<f32>::into(weights[at]));
        }
    }
    dots
}
