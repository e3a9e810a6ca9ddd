//! `f32` rows times a weight in `bf16` or `f16`, which is never widened whole.

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::internal::Half;
use sinew_ops_cpu::toolkit::gemm::{Halves, Matrix, Product};
use sinew_ops_cpu::toolkit::{Buffer, Simd, SimdBase, SimdFloat, lanes, load, read_ahead, splat};
use sinew_ops_cpu::vectorize;
use smallvec::SmallVec;

use super::parts::Projection;
use super::streams::in_streams;
use crate::block_weight::PANEL;

/// With more rows than this, widening and packing the weight for the tiles repays its cost.
const FEW_ROWS: usize = 24;
/// Each has a sum of its own, and fewer would wait for their last additions.
const STREAMS: usize = 4;

pub(crate) fn half_linears(x: &Tensor, dtype: DType, projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let (dense, inputs) = (x.contiguous()?, x.size(-1)?);
    match dtype {
        DType::BF16 => multiply(dense.as_slice()?, inputs, projections, Halves::of_bf16),
        _ => multiply(dense.as_slice()?, inputs, projections, Halves::of_f16),
    }
}

/// The same with `x` rounded to `bf16`, which the weights are.
pub(crate) fn bf16_linears(x: &Tensor, projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let (narrow, inputs) = (x.cast(DType::BF16)?.contiguous()?, x.size(-1)?);
    let halves = narrow.as_slice()?;
    let products = projections.iter().map(|it| Ok(Product::of_bf16(halves, it.weight(0)?, inputs)));
    match products.collect::<Result<Option<SmallVec<[_; 3]>>>>()? {
        Some(products) if x.len() / inputs > FEW_ROWS => projections.iter().zip(products).map(by_tiles).collect(),
        _ => half_linears(&narrow.cast(DType::F32)?, DType::BF16, projections),
    }
}

fn multiply<'a, H: Half>(
    x: &[f32],
    inputs: usize,
    projections: &'a [Projection<'_>],
    transposed: fn(&'a [H], usize) -> Halves<'a>,
) -> Result<Vec<Tensor>> {
    let rows = x.len() / inputs;
    let weights = projections.iter().map(|projection| projection.weight(0)).collect::<Result<SmallVec<[&[H]; 3]>>>()?;
    if rows <= FEW_ROWS {
        let add_step = move |nth: usize, panels, sums: &mut _| vectorize!(simd => by_dots::<_, H>(simd, x, weights[nth], panels, sums));
        return in_streams::<H, STREAMS>(projections, add_step);
    }
    let product = |weight| Product::new(Matrix::row_major(x, rows, inputs), transposed(weight, inputs));
    projections.iter().zip(weights.into_iter().map(product)).map(by_tiles).collect()
}

fn by_tiles<'a>((projection, product): (&'a Projection<'_>, Product<'a>)) -> Result<Tensor> {
    let outputs = projection.outputs();
    let mut y = Buffer::new(projection.output.len())?;
    product.epilogue(projection.epilogue()?, outputs).run(&mut y, outputs)?;
    y.into_tensor(&projection.output.shape)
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
            let narrow = unsafe { weights.get_unchecked(vector.clone()) };
            read_ahead::<S, _>(narrow);
            let weight = H::widen(simd, narrow);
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
