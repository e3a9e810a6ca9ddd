//! Panels of the weight times a band of rows.

use std::array;

use sinew_ops_core::bf16;
use sinew_ops_cpu::internal::Isa;
use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, SimdFloat, SimdInt, lanes, load, read_ahead, splat, store};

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

/// How many panels share each reading of the input. AVX-512 has the registers for two, and is short of loads with one.
pub(super) fn together() -> usize {
    if Isa::current().lanes() == PANEL { 2 } else { 1 }
}

impl Panels<'_> {
    /// Adds to the `sums` that each of `panels` has for each row of `band`. They are a multiple of [`together`].
    pub(super) fn multiply(&self, panels: &[usize], band: &[Group], sums: &mut [[f32; PANEL]]) {
        match self.bits {
            Bits::Eight => with_dot!(dot => self.choose_shape::<_, _, false, 8>(dot, panels, band, sums)),
            Bits::Four => with_dot!(dot => self.choose_shape::<_, _, true, 4>(dot, panels, band, sums)),
        }
    }

    #[inline(always)]
    fn choose_shape<S: Simd, const VNNI: bool, const NIBBLES: bool, const LINES: usize>(
        &self,
        dot: Dot<S, VNNI>,
        panels: &[usize],
        band: &[Group],
        sums: &mut [[f32; PANEL]],
    ) {
        macro_rules! run {
            ($together:literal, $rows:expr) => {
                dot.vectorize(
                    #[inline(always)]
                    || self.run::<S, VNNI, NIBBLES, LINES, $together>(dot, panels, $rows, band, sums),
                )
            };
        }
        // Compiled for one row, the loop reads the weights straight into the multiplications.
        match sums.len() / panels.len() {
            1 if const { lanes::<S>() == PANEL } => run!(2, 1),
            1 => run!(1, 1),
            rows if const { lanes::<S>() == PANEL } => run!(2, rows),
            rows => run!(1, rows),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const VNNI: bool, const NIBBLES: bool, const LINES: usize, const TOGETHER: usize>(
        &self,
        dot: Dot<S, VNNI>,
        panels: &[usize],
        rows: usize,
        band: &[Group],
        sums: &mut [[f32; PANEL]],
    ) {
        let simd = dot.simd;
        let blocks: &[[Line; LINES]] = self.values.as_chunks().0.as_chunks().0;
        let all_scales: &[[bf16; PANEL]] = self.scales.as_chunks().0;
        for block in 0..self.blocks {
            let groups = &band[block * rows..][..rows];
            for (nth, panels) in panels.as_chunks::<TOGETHER>().0.iter().enumerate() {
                let mut rest = &mut sums[nth * TOGETHER * rows..];
                let sums: [_; TOGETHER] = array::from_fn(|_| rest.split_off_mut(..rows).expect("each has sums"));
                let mut wide = [[0.0; PANEL]; TOGETHER];
                for (wide, panel) in wide.iter_mut().zip(panels) {
                    let index = panel * self.blocks + block;
                    read_ahead::<S, _>(&blocks[index]);
                    read_ahead::<S, _>(&all_scales[index]);
                    for (wide, scale) in wide.iter_mut().zip(&all_scales[index]) {
                        *wide = f32::from_bits(u32::from(scale.to_bits()) << 16);
                    }
                }
                for vector in 0..PANEL / lanes::<S>() {
                    let first = vector * lanes::<S>();
                    let mut weights = [[S::i32s::splat(simd, 0); 8]; TOGETHER];
                    let mut scales = [splat(simd, 0.0); TOGETHER];
                    for at in 0..TOGETHER {
                        weights[at] =
                            unpack::<S, NIBBLES, LINES>(simd, &blocks[panels[at] * self.blocks + block], first);
                        scales[at] = load(simd, &wide[at][first..], 0.0);
                    }
                    // A row is scaled while the next is multiplied. In one chain, its steps would fill the scheduler.
                    let mut exact = products::<S, VNNI, NIBBLES, TOGETHER>(dot, &weights, &groups[0]);
                    for row in 1..rows {
                        let next = products::<S, VNNI, NIBBLES, TOGETHER>(dot, &weights, &groups[row]);
                        for at in 0..TOGETHER {
                            add(simd, exact[at], scales[at], &groups[row - 1], &mut sums[at][row - 1][first..]);
                        }
                        exact = next;
                    }
                    for at in 0..TOGETHER {
                        add(simd, exact[at], scales[at], &groups[rows - 1], &mut sums[at][rows - 1][first..]);
                    }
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
fn products<S: Simd, const VNNI: bool, const NIBBLES: bool, const TOGETHER: usize>(
    dot: Dot<S, VNNI>,
    weights: &[[S::i32s; 8]; TOGETHER],
    group: &Group,
) -> [S::i32s; TOGETHER] {
    let mut x = [S::i32s::splat(dot.simd, 0); 8];
    for (x, &word) in x.iter_mut().zip(group) {
        *x = S::i32s::splat(dot.simd, word);
    }
    let bits = if NIBBLES { Bits::Four } else { Bits::Eight };
    let mut sums = [S::i32s::splat(dot.simd, group[offset(bits)]); TOGETHER];
    for (sum, weights) in sums.iter_mut().zip(weights) {
        *sum = dot.block::<NIBBLES>(*sum, weights, &x);
    }
    sums
}

#[inline(always)]
fn add<S: Simd>(simd: S, exact: S::i32s, scale: S::f32s, group: &Group, sums: &mut [f32]) {
    let scale = scale * f32::from_bits(group[SCALE].cast_unsigned());
    store(simd, exact.to_float::<S::f32s>().mul_add(scale, load(simd, sums, 0.0)), sums);
}
