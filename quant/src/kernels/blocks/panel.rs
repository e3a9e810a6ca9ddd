//! Panels of the weight times a band of rows.

use sinew_ops_core::bf16;
use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, SimdFloat, SimdInt, lanes, load, store};

use super::groups::{Group, SCALE, offset};
use crate::block_weight::{Bits, PANEL};
use crate::kernels::dot::{Dot, with_dot};

/// Four inputs of each of the panel's outputs.
type Line = [u8; 4 * PANEL];

/// A whole weight.
pub(super) struct Panels<'a> {
    pub(super) values: &'a [u8],
    pub(super) scales: &'a [bf16],
    /// The blocks of one panel.
    pub(super) blocks: usize,
    pub(super) bits: Bits,
}

impl Panels<'_> {
    /// Adds to the `sums` that each of `panels` has for each row of `band`.
    pub(super) fn multiply(&self, panels: &[usize], band: &[Group], sums: &mut [[f32; PANEL]]) {
        match self.bits {
            Bits::Eight => with_dot!(dot => self.choose_rows::<_, _, false, 8>(dot, panels, band, sums)),
            Bits::Four => with_dot!(dot => self.choose_rows::<_, _, true, 4>(dot, panels, band, sums)),
        }
    }

    #[inline(always)]
    fn choose_rows<S: Simd, const VNNI: bool, const NIBBLES: bool, const LINES: usize>(
        &self,
        dot: Dot<S, VNNI>,
        panels: &[usize],
        band: &[Group],
        sums: &mut [[f32; PANEL]],
    ) {
        // Compiled for one row, the loop reads the weights straight into the multiplications.
        match sums.len() / panels.len() {
            1 => dot.vectorize(
                #[inline(always)]
                || self.run::<S, VNNI, NIBBLES, LINES>(dot, panels, 1, band, sums),
            ),
            rows => dot.vectorize(
                #[inline(always)]
                || self.run::<S, VNNI, NIBBLES, LINES>(dot, panels, rows, band, sums),
            ),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const VNNI: bool, const NIBBLES: bool, const LINES: usize>(
        &self,
        dot: Dot<S, VNNI>,
        panels: &[usize],
        rows: usize,
        band: &[Group],
        sums: &mut [[f32; PANEL]],
    ) {
        let blocks: &[[Line; LINES]] = self.values.as_chunks().0.as_chunks().0;
        let scales: &[[bf16; PANEL]] = self.scales.as_chunks().0;
        for block in 0..self.blocks {
            let groups = &band[block * rows..][..rows];
            for (nth, panel) in panels.iter().enumerate() {
                let sums = &mut sums[nth * rows..][..rows];
                let lines = &blocks[panel * self.blocks + block];
                let scales = &scales[panel * self.blocks + block];
                let mut wide = [0.0; PANEL];
                for (wide, scale) in wide.iter_mut().zip(scales) {
                    *wide = f32::from_bits(u32::from(scale.to_bits()) << 16);
                }
                for vector in 0..PANEL / lanes::<S>() {
                    let first = vector * lanes::<S>();
                    let weights = unpack::<S, NIBBLES, LINES>(dot.simd, lines, first);
                    let scale = load(dot.simd, &wide[first..], 0.0);
                    // A row is scaled while the next is multiplied. In one chain, its steps would fill the scheduler.
                    let mut exact = product::<S, VNNI, NIBBLES>(dot, &weights, &groups[0]);
                    for row in 1..rows {
                        let next = product::<S, VNNI, NIBBLES>(dot, &weights, &groups[row]);
                        add(dot.simd, exact, scale, &groups[row - 1], &mut sums[row - 1][first..]);
                        exact = next;
                    }
                    add(dot.simd, exact, scale, &groups[rows - 1], &mut sums[rows - 1][first..]);
                }
            }
        }
    }
}

/// A block's eight words for each output of a vector, from the output `first` on.
#[inline(always)]
fn unpack<S: Simd, const NIBBLES: bool, const LINES: usize>(
    simd: S,
    lines: &[Line; LINES],
    first: usize,
) -> [S::i32s; 8] {
    let mut words = [S::i32s::splat(simd, 0); 8];
    for (at, line) in lines.iter().enumerate() {
        let stored: S::i32s = S::u8s::from_slice(simd, &line[4 * first..][..4 * lanes::<S>()]).bitcast();
        if NIBBLES {
            words[at] = stored & 0x0f0f_0f0f;
            words[at + 4] = (stored >> 4) & 0x0f0f_0f0f;
        } else {
            words[at] = stored;
        }
    }
    words
}

#[inline(always)]
fn product<S: Simd, const VNNI: bool, const NIBBLES: bool>(
    dot: Dot<S, VNNI>,
    weights: &[S::i32s; 8],
    group: &Group,
) -> S::i32s {
    let mut x = [S::i32s::splat(dot.simd, 0); 8];
    for (x, &word) in x.iter_mut().zip(group) {
        *x = S::i32s::splat(dot.simd, word);
    }
    let bits = if NIBBLES { Bits::Four } else { Bits::Eight };
    dot.block::<NIBBLES>(S::i32s::splat(dot.simd, group[offset(bits)]), weights, &x)
}

#[inline(always)]
fn add<S: Simd>(simd: S, exact: S::i32s, scale: S::f32s, group: &Group, sums: &mut [f32]) {
    let scale = scale * f32::from_bits(group[SCALE].cast_unsigned());
    store(simd, exact.to_float::<S::f32s>().mul_add(scale, load(simd, sums, 0.0)), sums);
}
