//! The arithmetic of one step of one sequence.

use std::ops::Range;

use sinew_ops_core::sequence::GateOrder;

use crate::toolkit::math::{sigmoid, sigmoid_with_slope, tanh, tanh_with_slope};
use crate::toolkit::{Simd, SimdFloat, for_vectors, load, splat, store};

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

impl Cell {
    pub(super) fn new(order: GateOrder, units: usize) -> Self {
        Self { units, starts: order.blocks().map(|block| block * units) }
    }

    /// Adds `recurrent` to `gates`, then advances `cell` and `hidden`.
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
                let sums = [x[0] + h[0], x[1] + h[1], x[2] + h[2], x[3] + h[3]];
                let (i, f) = (sigmoid(simd, sums[0]), sigmoid(simd, sums[1]));
                let (g, o) = (tanh(simd, sums[2]), sigmoid(simd, sums[3]));
                let c = f.mul_add(load(simd, &cell[at.clone()], 0.0), i * g);
                self.store(simd, sums, gates, &at);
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
                let sums = self.load(simd, saved.gates, &at);
                let (i, i_slope) = sigmoid_with_slope(simd, sums[0]);
                let (f, f_slope) = sigmoid_with_slope(simd, sums[1]);
                let (g, g_slope) = tanh_with_slope(simd, sums[2]);
                let (o, o_slope) = sigmoid_with_slope(simd, sums[3]);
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
