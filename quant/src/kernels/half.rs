//! `f32` rows times a weight in `bf16` or `f16`, which is never widened whole.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps, _mm256_loadu_si256, _mm512_cvtph_ps};
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy as same_bits;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Element, Result, Tensor, bf16, f16};
use sinew_ops_cpu::internal::prefetch;
use sinew_ops_cpu::toolkit::gemm::{Matrix, Product, panel_width};
use sinew_ops_cpu::toolkit::{Buffer, Simd, SimdBase, SimdFloat, lanes, load, splat, store};
use sinew_ops_cpu::vectorize;

use super::parts::{Part, in_parts, part_width};

/// With more rows than this, widening and packing the weight for the tiles repays its cost.
const FEW_ROWS: usize = 24;
/// Fetching a weight from memory takes about as long as this many multiplications in 8 bits, the unit of work.
const FETCH_WORK: usize = 12;
/// The most weights that are widened at a time, so that they and their packed copy stay in the second-level cache.
const WIDENED: usize = 40 << 10;
/// The most rows that one task multiplies by them.
const BAND: usize = 512;
/// How many weights ahead they are asked for.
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

pub(crate) fn half_linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>, output: &Meta) -> Result<Tensor> {
    let (outputs, inputs) = (weight.shape()[0], weight.shape()[1]);
    let (x, weight) = (x.contiguous()?, weight.contiguous()?);
    let x = x.as_slice::<f32>()?;
    let rows = x.len() / inputs;
    let size = match rows {
        ..=FEW_ROWS => [rows, part_width(outputs, (2 * rows + FETCH_WORK) * inputs, 2)],
        _ => [rows.div_ceil(rows.div_ceil(BAND)), (WIDENED / inputs / panel_width()).max(1) * panel_width()],
    };
    in_parts(output, size, epilogue, |mut part| {
        let x = &x[part.first_row * inputs..][..part.rows.len() * inputs];
        let own = part.columns.start * inputs..part.columns.end * inputs;
        match weight.dtype() {
            DType::BF16 => multiply(x, &weight.as_slice::<bf16>()?[own], rows, &mut part)?,
            _ => multiply(x, &weight.as_slice::<f16>()?[own], rows, &mut part)?,
        }
        part.finisher.apply(part.first_row, &mut part.rows);
        Ok(())
    })
}

/// `x` and `weight` are the part's own, of a result that has `all_rows`.
fn multiply<H: Half>(x: &[f32], weight: &[H], all_rows: usize, part: &mut Part<'_>) -> Result<()> {
    if all_rows <= FEW_ROWS {
        vectorize!(simd => by_dots(simd, x, weight, &mut part.rows));
        return Ok(());
    }
    let (rows, columns) = (part.rows.len(), part.columns.len());
    let inputs = x.len() / rows;
    let mut wide = Buffer::new(weight.len())?;
    vectorize!(simd => widen_all(simd, weight, &mut wide));
    let mut y = Buffer::new(rows * columns)?;
    let product = Product::new(Matrix::row_major(x, rows, inputs), Matrix::row_major(&wide, columns, inputs).t());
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

/// Takes two outputs and two rows at a time. An odd last output is taken twice.
#[inline(always)]
fn by_dots<S: Simd, H: Half>(simd: S, x: &[f32], weight: &[H], out: &mut [&mut [f32]]) {
    let inputs = x.len() / out.len();
    for (pair, column) in weight.chunks(2 * inputs).zip((0..).step_by(2)) {
        let weights = [&pair[..inputs], &pair[pair.len() - inputs..]];
        let count = pair.len() / inputs;
        for (x, out) in x.chunks(2 * inputs).zip(out.chunks_mut(2)) {
            let sums = match x.split_at(inputs) {
                (only, []) => [dots(simd, [only], weights)[0]; 2],
                (first, second) => dots(simd, [first, second], weights),
            };
            for (out, sums) in out.iter_mut().zip(sums) {
                out[column + count - 1] = sums[1];
                out[column] = sums[0];
            }
        }
    }
}

/// The dot product of each row of `x` with each of `weights`, which are as long.
#[inline(always)]
fn dots<S: Simd, H: Half, const R: usize>(simd: S, x: [&[f32]; R], weights: [&[H]; 2]) -> [[f32; 2]; R] {
    let (inputs, step) = (weights[0].len(), 2 * lanes::<S>());
    assert!(weights[1].len() == inputs && x.iter().all(|row| row.len() == inputs));
    // Two sums for each product hide the latency of a multiply-add.
    let mut sums = [[[splat(simd, 0.0); 2]; 2]; R];
    let whole = inputs - inputs % step;
    for at in (0..inputs / step).map(|nth| nth * step) {
        // The two rows are read side by side, but lie end to end.
        prefetch(weights[0].as_ptr().wrapping_add(2 * at + 2 * AHEAD).cast());
        if step == 32 {
            prefetch(weights[0].as_ptr().wrapping_add(2 * at + 2 * AHEAD + 32).cast());
        }
        for half in 0..2 {
            let vector = at + half * lanes::<S>()..at + (half + 1) * lanes::<S>();
            for (output, weights) in weights.iter().enumerate() {
                // SAFETY: the vector ends by `whole`, and each slice has `inputs` elements.
                let weight = H::widen(simd, unsafe { weights.get_unchecked(vector.clone()) });
                for (sums, x) in sums.iter_mut().zip(x) {
                    // SAFETY: likewise.
                    let x = load(simd, unsafe { x.get_unchecked(vector.clone()) }, 0.0);
                    sums[output][half] = x.mul_add(weight, sums[output][half]);
                }
            }
        }
    }
    let mut dots = [[0.0; 2]; R];
    for ((dots, sums), x) in dots.iter_mut().zip(sums).zip(x) {
        for ((dot, [even, odd]), weights) in dots.iter_mut().zip(sums).zip(weights) {
            let rest = x[whole..].iter().zip(&weights[whole..]);
            *dot = rest.fold((even + odd).reduce_sum(), |sum, (x, &weight)| sum + x * Into::<f32>::into(weight));
        }
    }
    dots
}
