//! Rounding a weight in blocks.

use sinew_ops_core::{DType, Result, Tensor, bf16};
use sinew_ops_cpu::toolkit::{Buffer, for_each, release_pages};
use sinew_ops_cpu::{cpu, vectorize};

use crate::block_weight::{BLOCK, Bits, PANEL};
use crate::kernels::finisher::ROUNDER;

/// A weight is widened so many elements at a time, so that it is never in memory whole.
const STRETCH: usize = 1 << 20;
/// The levels at which a block's largest weight is tried in four bits. Beyond 8 it is clipped, for the others' sake.
const REACHES: [f32; 9] = [6.6, 7.0, 7.3, 7.6, 7.9, 8.15, 8.4, 8.7, 9.1];

/// Each input's weights, for all the outputs of a panel. Working across them needs no sum across a vector.
type Block = [[f32; PANEL]; BLOCK];

/// The values and the scales of a float weight, and the first output that has a weight that isn't finite.
pub(crate) fn round_weight(weight: &Tensor, bits: Bits) -> Result<([Tensor; 2], Option<usize>)> {
    let (outputs, inputs) = (weight.shape()[0], weight.shape()[1]);
    let (panels, blocks) = (outputs.div_ceil(PANEL), inputs.div_ceil(BLOCK));
    let panel_bytes = blocks * bits.lines() * PANEL * 4;
    let mut values = Buffer::<u8>::new(panels * panel_bytes)?;
    let mut scales = vec![[bf16::ZERO; PANEL]; panels * blocks];
    let step = (STRETCH / inputs / PANEL).max(1);
    let stretches = values.chunks_mut(step * panel_bytes).zip(scales.chunks_mut(step * blocks));
    for (first, (values, scales)) in (0..).step_by(step * PANEL).zip(stretches) {
        let rows = weight.narrow(0, first, (step * PANEL).min(outputs - first))?;
        let rows = rows.to_device(cpu())?.cast(DType::F32)?.contiguous()?;
        let rows = rows.as_slice::<f32>()?.chunks(PANEL * inputs);
        let tasks = rows.zip(values.chunks_mut(panel_bytes)).zip(scales.chunks_mut(blocks));
        for_each(tasks, |((rows, values), scales)| round_panel(rows, inputs, bits, values, scales));
        release_pages(weight);
    }
    let scales = scales.into_flattened();
    let output_of = |at: usize| at / (blocks * PANEL) * PANEL + at % PANEL;
    let not_finite = scales.iter().position(|scale| !scale.is_finite()).map(output_of);
    let values = values.into_tensor([panels, blocks, bits.lines(), PANEL, 4])?;
    Ok(([values, Tensor::from_vec(scales, [panels, blocks, PANEL], cpu())?], not_finite))
}

fn round_panel(rows: &[f32], inputs: usize, bits: Bits, values: &mut [u8], scales: &mut [[bf16; PANEL]]) {
    for (nth, (values, scales)) in values.chunks_exact_mut(values.len() / scales.len()).zip(scales).enumerate() {
        let mut block = [[0.0; PANEL]; BLOCK];
        for (output, row) in rows.chunks_exact(inputs).enumerate() {
            block.iter_mut().zip(&row[nth * BLOCK..]).for_each(|(weights, &weight)| weights[output] = weight);
        }
        *scales = vectorize!(_ => round_block(&block, bits, values));
    }
}

/// Returns the scales.
#[inline(always)]
fn round_block(block: &Block, bits: Bits, values: &mut [u8]) -> [bf16; PANEL] {
    let scales = match bits {
        // The nearest `bf16` may be lower, by less than this leaves.
        Bits::Eight => scales_for(&extremes(block), 126.9),
        Bits::Four => best_scales(block),
    };
    let zero = f32::from(bits.zero_point());
    let factors = factors(&scales);
    let mut words = [[0u32; PANEL]; 8];
    for (input, weights) in block.iter().enumerate() {
        let (line, shift) = bits.place(input);
        for output in 0..PANEL {
            let level = level(weights[output] * factors[output], zero) + zero;
            words[line][output] |= ((level + ROUNDER).to_bits() & 0xff) << shift;
        }
    }
    for (bytes, word) in values.as_chunks_mut().0.iter_mut().zip(words.as_flattened()) {
        *bytes = word.to_le_bytes();
    }
    scales.map(|scale| bf16::from_bits((scale.to_bits() >> 16) as u16))
}

/// Each output's weight of the largest magnitude, or NaN if it has one.
#[inline(always)]
fn extremes(block: &Block) -> [f32; PANEL] {
    let mut extremes = [0.0f32; PANEL];
    for weights in block {
        for (extreme, &weight) in extremes.iter_mut().zip(weights) {
            // The bits of magnitudes are ordered as they are, with NaN on top.
            *extreme = if weight.abs().to_bits() > extreme.abs().to_bits() { weight } else { *extreme };
        }
    }
    extremes
}

/// The scales that put the `extremes` at the level `-reach`, since the negative side has one level more.
#[inline(always)]
fn scales_for(extremes: &[f32; PANEL], reach: f32) -> [f32; PANEL] {
    let mut scales = [0.0; PANEL];
    for (scale, extreme) in scales.iter_mut().zip(extremes) {
        let nearest = f32::from_bits((extreme / -reach).to_bits().wrapping_add(0x8000) & 0xffff_0000);
        *scale = if extreme.is_finite() { nearest } else { f32::INFINITY };
    }
    scales
}

#[inline(always)]
fn factors(scales: &[f32; PANEL]) -> [f32; PANEL] {
    let mut factors = [0.0; PANEL];
    for (factor, scale) in factors.iter_mut().zip(scales) {
        *factor = if scale.abs() < f32::MIN_POSITIVE { 0.0 } else { 1.0 / scale };
    }
    factors
}

/// The whole number from `-zero` to `zero - 1` that is nearest to `x`.
#[inline(always)]
fn level(x: f32, zero: f32) -> f32 {
    let x = if x > -zero { x } else { -zero };
    let x = if x < zero - 1.0 { x } else { zero - 1.0 };
    x + ROUNDER - ROUNDER
}

/// For each output, the scale among those of [`REACHES`] with the least squared error in four bits.
///
/// Each error counts by the square of its weight, since a model suffers most from clipping its large ones.
#[inline(always)]
fn best_scales(block: &Block) -> [f32; PANEL] {
    let extremes = extremes(block);
    let mut best = scales_for(&extremes, 8.0);
    let mut least = [f32::INFINITY; PANEL];
    for reach in REACHES {
        let scales = scales_for(&extremes, reach);
        let factors = factors(&scales);
        let mut errors = [0.0; PANEL];
        for weights in block {
            for output in 0..PANEL {
                let exact = weights[output] * factors[output];
                let miss = (exact - level(exact, 8.0)) * exact;
                errors[output] += miss * miss;
            }
        }
        for output in 0..PANEL {
            // In units of the extreme, so that no square overflows.
            let error = errors[output] / reach.powi(4);
            best[output] = if error < least[output] { scales[output] } else { best[output] };
            least[output] = if error < least[output] { error } else { least[output] };
        }
    }
    best
}
