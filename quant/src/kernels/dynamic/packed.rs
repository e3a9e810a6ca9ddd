//! The weight in the order that tiles read it.

use std::sync::atomic::{AtomicBool, Ordering};

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, Simd, for_each, lanes};
use sinew_ops_cpu::vectorize;

use crate::kernels::dot::tile_vectors;
use crate::operations::dynamic::{MAX_GROUP_SUM, headroom};

pub(super) struct Packed {
    /// For each panel, for each four inputs: a word for each of the panel's outputs. Zeros fill up both.
    pub(super) words: Buffer<i32>,
    /// The sum of each output's weights, for whole panels.
    pub(super) sums: Vec<i32>,
    /// The outputs in a panel.
    pub(super) panel: usize,
    /// The inputs, rounded up to eight.
    pub(super) depth: usize,
    pub(super) has_headroom: bool,
}

impl Packed {
    pub(super) fn new(weight: &Tensor) -> Result<Self> {
        fn panel_width<S: Simd>(_: S) -> usize {
            lanes::<S>() * tile_vectors::<S>()
        }
        let weight = weight.contiguous()?;
        let (outputs, inputs) = (weight.shape()[0], weight.shape()[1]);
        let (panel, depth) = (vectorize!(simd => panel_width(simd)), inputs.next_multiple_of(8));
        let mut sums = vec![0; outputs.next_multiple_of(panel)];
        let mut words = Buffer::zeroed(sums.len() * depth / 4)?;
        let has_headroom = AtomicBool::new(true);
        let panels = weight.as_slice::<i8>()?.chunks(panel * inputs).zip(words.chunks_exact_mut(panel * depth / 4));
        for_each(panels.zip(sums.chunks_exact_mut(panel)), |((rows, words), sums)| {
            for (column, row) in rows.chunks_exact(inputs).enumerate() {
                let (quads, rest) = row.as_chunks::<4>();
                let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
                for (line, quad) in words.chunks_exact_mut(panel).zip(quads.iter().chain([&last])) {
                    line[column] = i32::from_ne_bytes(quad.map(i8::cast_unsigned));
                }
                sums[column] = vectorize!(_ => row.iter().map(|&weight| i32::from(weight)).sum::<i32>());
                if vectorize!(_ => headroom(row)) > MAX_GROUP_SUM {
                    has_headroom.store(false, Ordering::Relaxed);
                }
            }
        });
        Ok(Self { words, sums, panel, depth, has_headroom: has_headroom.into_inner() })
    }
}
