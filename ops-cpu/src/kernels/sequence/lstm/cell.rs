//! The arithmetic of one step of one sequence.

use std::ops::Range;

use sinew_ops_core::sequence::GateOrder;

use crate::toolkit::math::{sigmoid_tail, tanh, tanh_with_slope};
use crate::toolkit::{Select, Simd, SimdBase, SimdFloat, for_vectors, load, splat, store};

pub(super) struct Cell {
    pub(super) units: usize,
    /// Where the input, forget, cell and output gates start in a row of gates.
    starts: [usize; 4],
}

/// What a step read and wrote on the way forward.
pub(super) struct Saved<'a> {
    pub(super) gates: &'a [f32],
    pub(super) cell_before: &'a [f32],
    pub(super) cell: &'a [f32],
}

/// A sigmoid gate, and the signed tail that is saved of it.
#[inline(always)]
fn activate<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    let (tail, is_low) = (sigmoid_tail(simd, x), x.simd_lt(0.0));
    (is_low.select(tail, splat(simd, 1.0) - tail), is_low.select(tail, -tail))
}

/// A sigmoid gate and its slope. The sign of a zero counts.
#[inline(always)]
fn from_tail<S: Simd>(simd: S, saved: S::f32s) -> (S::f32s, S::f32s) {
    let tail = saved.abs();
    let rest = splat(simd, 1.0) - tail;
    (saved.to_bits().simd_eq(tail.to_bits()).select(tail, rest), tail * rest)
}

impl Cell {
    pub(super) fn new(order: GateOrder, units: usize) -> Self {
        Self { units, starts: order.blocks().map(|block| block * units) }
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
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let (x, h) = (self.load(simd, gates, &at), self.load(simd, recurrent, &at));
                let (i, i_tail) = activate(simd, x[0] + h[0]);
                let (f, f_tail) = activate(simd, x[1] + h[1]);
                let g = tanh(simd, x[2] + h[2]);
                let (o, o_tail) = activate(simd, x[3] + h[3]);
                let c = f.mul_add(load(simd, &cell[at.clone()], 0.0), i * g);
                self.store(simd, [i_tail, f_tail, x[2] + h[2], o_tail], gates, &at);
                store(simd, c, &mut cell[at.clone()]);
                store(simd, o * tanh(simd, c), &mut hidden[at]);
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
        for_vectors(
            simd,
            self.units,
            #[inline(always)]
            |at| {
                let gates = self.load(simd, saved.gates, &at);
                let (i, i_slope) = from_tail(simd, gates[0]);
                let (f, f_slope) = from_tail(simd, gates[1]);
                let (g, g_slope) = tanh_with_slope(simd, gates[2]);
                let (o, o_slope) = from_tail(simd, gates[3]);
                let before = load(simd, &saved.cell_before[at.clone()], 0.0);
                let (squashed, cell_slope) = tanh_with_slope(simd, load(simd, &saved.cell[at.clone()], 0.0));
                let dh = load(simd, &d_hidden[0][at.clone()], 0.0) + load(simd, &d_hidden[1][at.clone()], 0.0);
                let dc = (dh * o).mul_add(cell_slope, load(simd, &d_cell[at.clone()], 0.0));
                let d_sums = [dc * g * i_slope, dc * before * f_slope, dc * i * g_slope, dh * squashed * o_slope];
                self.store(simd, d_sums, d_gates, &at);
                store(simd, dc * f, &mut d_cell[at]);
            },
        );
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, row: &[f32], at: &Range<usize>) -> [S::f32s; 4] {
        let mut gates = [splat(simd, 0.0); 4];
        for (gate, start) in gates.iter_mut().zip(self.starts) {
            *gate = load(simd, &row[start + at.start..][..at.len()], 0.0);
        }
        gates
    }

    #[inline(always)]
    fn store<S: Simd>(&self, simd: S, gates: [S::f32s; 4], row: &mut [f32], at: &Range<usize>) {
        for (gate, start) in gates.into_iter().zip(self.starts) {
            store(simd, gate, &mut row[start + at.start..][..at.len()]);
        }
    }
}
