//! The arithmetic of one step of one sequence.
//!
//! Each sigmoid and tanh has a pass of its own. In one long chain of them, the processor could not overlap two vectors.

use sinew_ops_core::sequence::GateOrder;

use crate::toolkit::math::{sigmoid_tail, tanh, tanh_with_slope};
use crate::toolkit::{Select, Simd, SimdBase, SimdFloat, for_vectors, load, splat, store};

pub(super) struct Cell {
    pub(super) units: usize,
    /// Which quarter of a row of gates has the input, forget, cell and output gates.
    blocks: [usize; 4],
}

/// What a step read and wrote on the way forward.
pub(super) struct Saved<'a> {
    pub(super) gates: &'a [f32],
    pub(super) cell_before: &'a [f32],
    pub(super) cell: &'a [f32],
}

/// What is saved of a sigmoid gate: its distance from 0, or else from 1 and negated.
#[inline(always)]
fn signed_tail<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let tail = sigmoid_tail(simd, x);
    x.simd_lt(0.0).select(tail, -tail)
}

/// A sigmoid gate and its slope. The sign of a zero counts.
#[inline(always)]
fn from_tail<S: Simd>(simd: S, saved: &[f32]) -> (S::f32s, S::f32s) {
    let saved = load(simd, saved, 0.0);
    let tail = saved.abs();
    let rest = splat(simd, 1.0) - tail;
    (saved.to_bits().simd_eq(tail.to_bits()).select(tail, rest), tail * rest)
}

impl Cell {
    pub(super) fn new(order: GateOrder, units: usize) -> Self {
        Self { units, blocks: order.blocks() }
    }

    /// Adds `recurrent` to `gates` and advances `cell` and `hidden`. It leaves the gates as the op gives them.
    #[inline(always)]
    pub(super) fn step<S: Simd>(
        &self,
        simd: S,
        gates: &mut [f32],
        recurrent: &[f32],
        cell: &mut [f32],
        hidden: &mut [f32],
    ) {
        let [i, f, g, o] = self.split_mut(gates);
        let from_hidden = self.split(recurrent);
        for (gate, from_hidden) in [(&mut *i, from_hidden[0]), (&mut *f, from_hidden[1]), (&mut *o, from_hidden[3])] {
            for_vectors(
                simd,
                self.units,
                #[inline(always)]
                |at| {
                    let sum = load(simd, &gate[at.clone()], 0.0) + load(simd, &from_hidden[at.clone()], 0.0);
                    store(simd, signed_tail(simd, sum), &mut gate[at]);
                },
            );
        }
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let sum = load(simd, &g[at.clone()], 0.0) + load(simd, &from_hidden[2][at.clone()], 0.0);
                let (input, _) = from_tail(simd, &i[at.clone()]);
                let (forget, _) = from_tail(simd, &f[at.clone()]);
                let next = forget.mul_add(load(simd, &cell[at.clone()], 0.0), input * tanh(simd, sum));
                store(simd, sum, &mut g[at.clone()]);
                store(simd, next, &mut cell[at]);
            },
        );
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let (output, _) = from_tail(simd, &o[at.clone()]);
                store(simd, output * tanh(simd, load(simd, &cell[at.clone()], 0.0)), &mut hidden[at]);
            },
        );
    }

    /// Given the two parts of the hidden state's gradient, writes that of the gates before their activation, and
    /// takes `d_cell` one step back.
    #[inline(always)]
    pub(super) fn step_back<S: Simd>(
        &self,
        simd: S,
        saved: &Saved<'_>,
        d_hidden: [&[f32]; 2],
        d_cell: &mut [f32],
        d_gates: &mut [f32],
    ) {
        let [i, f, g, o] = self.split(saved.gates);
        let [d_i, d_f, d_g, d_o] = self.split_mut(d_gates);
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let (output, output_slope) = from_tail(simd, &o[at.clone()]);
                let (squashed, cell_slope) = tanh_with_slope(simd, load(simd, &saved.cell[at.clone()], 0.0));
                let dh = load(simd, &d_hidden[0][at.clone()], 0.0) + load(simd, &d_hidden[1][at.clone()], 0.0);
                let dc = (dh * output).mul_add(cell_slope, load(simd, &d_cell[at.clone()], 0.0));
                store(simd, dh * squashed * output_slope, &mut d_o[at.clone()]);
                store(simd, dc, &mut d_cell[at]);
            },
        );
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let (input, input_slope) = from_tail(simd, &i[at.clone()]);
                let (forget, forget_slope) = from_tail(simd, &f[at.clone()]);
                let (new, new_slope) = tanh_with_slope(simd, load(simd, &g[at.clone()], 0.0));
                let before = load(simd, &saved.cell_before[at.clone()], 0.0);
                let dc = load(simd, &d_cell[at.clone()], 0.0);
                store(simd, dc * new * input_slope, &mut d_i[at.clone()]);
                store(simd, dc * before * forget_slope, &mut d_f[at.clone()]);
                store(simd, dc * input * new_slope, &mut d_g[at.clone()]);
                store(simd, dc * forget, &mut d_cell[at]);
            },
        );
    }

    #[inline(always)]
    fn split<'a>(&self, row: &'a [f32]) -> [&'a [f32]; 4] {
        self.blocks.map(|block| &row[block * self.units..][..self.units])
    }

    #[inline(always)]
    fn split_mut<'a>(&self, row: &'a mut [f32]) -> [&'a mut [f32]; 4] {
        let ranges = self.blocks.map(|block| block * self.units..(block + 1) * self.units);
        row.get_disjoint_mut(ranges).expect("each gate has a quarter of the row")
    }
}
