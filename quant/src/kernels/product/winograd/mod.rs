//! 3×3 convolutions by Winograd's F(4, 3) in integers: a quarter of the products, and exactly the same sums.
//!
//! Scaled to have no fractions, the transforms of bytes fit `i16`, and the result is 576 times the sum, modulo 2³². As
//! 576 is 64 × 9, and 9 has an inverse, that gives the sum modulo 2²⁶. The weights' magnitudes tell beforehand whether
//! this is enough.

mod cell;
mod input;
mod output;
mod weights;

use std::cell::Cell;
use std::sync::atomic::AtomicPtr;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{derived_on_reuse, for_each_index};

use self::weights::Weights;
use super::ending::{Ending, ended};
use super::plan::Plan;
use super::staged::Staged;
use super::tile::{LINE_WORDS, TILE_ROWS};
use crate::kernels::bytes::{Unsigned, WIDEST};
use crate::operations::product::Product;

/// The side of a tile of the output, and of the patch of the input that it needs.
const TILE: usize = 4;
const PATCH: usize = 6;
/// The places of a transformed patch, each of which has a matrix product of its own.
const PLACES: usize = PATCH * PATCH;
/// This is taken from unsigned inputs, which halves the largest sum.
const CENTRE: u8 = 128;
/// The fewest output channels that share one transform of the input.
const BAND: usize = 64;
/// Weights of so many bytes come quickly enough for one register tile to use each.
const NEAR_WEIGHTS: usize = 300 << 10;

/// `None` where the direct way is better, or the only exact one. Transforming a weight pays only if it is used again.
pub(super) fn convolve(op: &Product, inputs: &[&Tensor], plan: &Plan) -> Result<Option<Tensor>> {
    if !is_faster(plan) {
        return Ok(None);
    }
    let weights = derived_on_reuse(inputs[1], (), || Weights::new(inputs[1], op.format, plan.packing))?;
    let Some(Some(weights)) = weights.as_deref() else { return Ok(None) };
    let unsigned = Unsigned::of(&op.input);
    let images = Staged::new(inputs[0], Unsigned::default(), &plan.of_plain_bytes())?;
    let padding = vec![unsigned.zero ^ unsigned.flip; plan.image[1] + WIDEST];
    let mut fill = |ending: &Ending, out: &mut [u8]| {
        let (words, flip, out) = (&weights.words[..], unsigned.flip ^ CENTRE, AtomicPtr::new(out.as_mut_ptr()));
        Winograd { plan, images: &images, padding: &padding, flip, weights: words, ending, out }.run();
    };
    ended(op, inputs, plan, (&weights.totals, CENTRE.into()), &mut fill).map(Some)
}

/// Compares the two ways by their cost for one input and one output channel, in products of `i16`.
fn is_faster(plan: &Plan) -> bool {
    let (options, [batch, outputs, height, width], channels) = (plan.options, plan.output, plan.image[1] as f64);
    if (plan.kernel, options.stride, options.dilation, options.groups) != ([3; 2], [1; 2], [1; 2], 1) {
        return false;
    }
    // Fetching the larger weights takes about as long as multiplying this many tiles by them.
    const FETCHING: f64 = 13.0;
    let transforms = (160 * plan.image[1].next_multiple_of(32) / outputs.min(BAND) + 440) as f64 / channels;
    let winograd = tile_count(plan) as f64 * (PLACES as f64 + transforms) + FETCHING * PLACES as f64;
    winograd < (batch * height * width) as f64 * 9.0 * 2.0 / plan.packing.per_word as f64
}

fn tile_count(plan: &Plan) -> usize {
    plan.output[0] * plan.output[2].div_ceil(TILE) * plan.output[3].div_ceil(TILE)
}

struct Winograd<'a> {
    plan: &'a Plan,
    /// Channels last, without padding.
    images: &'a [u8],
    /// A pixel of the zero point.
    padding: &'a [u8],
    /// An exclusive or with this makes a byte of the images an `i8` around the [`CENTRE`].
    flip: u8,
    weights: &'a [i32],
    ending: &'a Ending<'a>,
    /// The whole result, channels last.
    out: AtomicPtr<u8>,
}

impl Winograd<'_> {
    /// Covers the output with cells, each a block of tiles by a band of channels.
    fn run(&self) {
        thread_local! {
            static SCRATCH: Cell<Vec<i32>> = const { Cell::new(Vec::new()) };
        }
        let (tiles, outputs, threads) = (tile_count(self.plan), self.plan.output[1], sinew_ops_cpu::threads());
        // The larger the weights, the farther away they are, and the more tiles use them once they are fetched.
        let block = size_of_val(self.weights).div_ceil(NEAR_WEIGHTS).min(4) * TILE_ROWS;
        // Whole pixels stay with the thread that wrote them in the layer before, unless there are too few to share.
        let blocks = (tiles / block).max(1);
        let band = if blocks >= 2 * threads { outputs } else { BAND };
        let bands = outputs.div_ceil(band);
        let blocks = blocks.max((threads / bands).min(tiles / TILE_ROWS));
        let edge = |nth: usize| if nth == blocks { tiles } else { nth * (tiles / TILE_ROWS) / blocks * TILE_ROWS };
        for_each_index(blocks * bands, |cell| {
            let (nth, first) = (cell % blocks, cell / blocks * band);
            let (tiles, mut scratch) = (edge(nth)..edge(nth + 1), SCRATCH.take());
            scratch.resize(scratch.len().max(cell::scratch_len(self.plan, tiles.len()) + LINE_WORDS), 0);
            let aligned = scratch.as_ptr().addr().wrapping_neg() / size_of::<i32>() % LINE_WORDS;
            // SAFETY: `out` is the whole result, and each cell comes once.
            unsafe { self.cell(tiles, first..outputs.min(first + band), &mut scratch[aligned..]) };
            SCRATCH.set(scratch);
        });
    }

    /// The image of a tile, and the row and the column of its first output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let [down, across] = [2, 3].map(|axis| self.plan.output[axis].div_ceil(TILE));
        [tile / (down * across), tile / across % down * TILE, tile % across * TILE]
    }
}
