//! A window of three rows by Winograd's F(2, 3): two rows of the result take four products, instead of six.
//!
//! A row's sum has no term from outside its window. Pairs start with each sequence, so no bit depends on the batch.

use std::sync::Arc;

use sinew_ops_core::{Lengths, Result, Tensor};

use super::{Layer, choose, pack_by_piece};
use crate::toolkit::gemm::{Matrix, Packed, Product, TILE_ROWS};
use crate::toolkit::{Buffer, Simd, SimdFloat, SimdMask, derived_on_reuse, load, splat, try_for_each};
use crate::vectorize;

const PRODUCTS: usize = 4;
/// With fewer inputs or pieces of all outputs, the transforms cost more than they save.
const MIN_SIZE: usize = 32;
/// The pairs of a task, whose products stay in the second-level cache.
const PAIRS_PER_TASK: usize = 4 * TILE_ROWS;

impl Layer<'_> {
    pub(super) fn suits_winograd(&self) -> bool {
        self.neighbours.span() == 3 && self.width.min(self.bias.len()) >= MIN_SIZE
    }

    /// Writes each output and the bits of its winner.
    pub(super) fn by_winograd(
        &self,
        lengths: &Lengths,
        weight: &Tensor,
        y: &mut [f32],
        which: &mut [f32],
    ) -> Result<()> {
        let spoiled = self.in_pairs(lengths, weight, y, which)?;
        if spoiled.is_empty() {
            return Ok(());
        }
        // Differences make NaN of an infinity, so those rows are done again.
        let weight = pack_by_piece(weight)?;
        for rows in spoiled.chunk_by(|a, b| a + 1 == *b) {
            let cells = rows[0] * self.units..(rows[0] + rows.len()) * self.units;
            self.directly(rows[0], &weight, &mut y[cells.clone()], &mut which[cells])?;
        }
        Ok(())
    }

    /// Returns the rows that have a piece that isn't finite.
    fn in_pairs(
        &self,
        lengths: &Lengths,
        weight: &Tensor,
        mut y: &mut [f32],
        mut which: &mut [f32],
    ) -> Result<Vec<usize>> {
        #[derive(PartialEq)]
        struct Transformed;
        let transform = || self.transform_weight(weight);
        let weights =
            derived_on_reuse(weight, Transformed, transform)?.map_or_else(|| transform().map(Arc::new), Ok)?;
        let pairs = Vec::from_iter(lengths.ranges().flat_map(|rows| rows.step_by(2)));
        let tasks = pairs.chunks(PAIRS_PER_TASK).map(|pairs| {
            let len = pairs.iter().map(|&first| self.rows_of(first)).sum::<usize>() * self.units;
            let parts = y.split_off_mut(..len).zip(which.split_off_mut(..len));
            (pairs, parts.expect("the pairs cover the rows"))
        });
        let mut spoiled = vec![Vec::new(); pairs.len().div_ceil(PAIRS_PER_TASK)];
        try_for_each(tasks.zip(&mut spoiled), |((pairs, (y, which)), spoiled)| {
            let (width, columns) = (self.width, self.bias.len());
            let mut inputs = Buffer::new(pairs.len() * PRODUCTS * width)?;
            let mut products = Buffer::new(pairs.len() * PRODUCTS * columns)?;
            vectorize!(_ => self.transform_inputs(pairs, &mut inputs));
            self.prefetch(pairs[0] + y.len() / self.units, y, which);
            let inputs = Matrix::row_major(&inputs, pairs.len(), PRODUCTS * width);
            for (nth, weight) in weights.iter().enumerate() {
                let product = Product::new(inputs.columns(nth * width, width), weight);
                // Both rows add the second product.
                let product = if nth == 1 { product.bias(self.bias) } else { product };
                product.run(&mut products[nth * columns..], PRODUCTS * columns)?;
            }
            *spoiled = vectorize!(simd => self.finish(simd, pairs, &products, y, which));
            Ok(())
        })?;
        Ok(spoiled.concat())
    }

    /// The rows of the pair that starts at `first`. The last of a sequence may be alone.
    #[inline(always)]
    fn rows_of(&self, first: usize) -> usize {
        if self.neighbours.seen_by(first, 2).is_some() { 2 } else { 1 }
    }

    /// A matrix for each product, with its columns piece by piece.
    fn transform_weight(&self, weight: &Tensor) -> Result<Vec<Packed>> {
        const SHARES: [[f32; 3]; PRODUCTS] = [[1.0, 0.0, 0.0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0]];
        let dense = weight.contiguous()?;
        let (weight, width, columns) = (dense.as_slice::<f32>()?, self.width, self.bias.len());
        let mut packed = [const { None }; PRODUCTS];
        try_for_each(SHARES.into_iter().zip(&mut packed), |([a, b, c], packed)| {
            let mut lines = Buffer::new(columns * width)?;
            vectorize!(_ => for (column, line) in lines.chunks_exact_mut(width).enumerate() {
                let (piece, unit) = (column / self.units, column % self.units);
                let window = &weight[(unit * (columns / self.units) + piece) * 3 * width..];
                let places = window.iter().zip(&window[width..]).zip(&window[2 * width..]);
                for (sum, ((before, own), after)) in line.iter_mut().zip(places) {
                    *sum = a * before + b * own + c * after;
                }
            });
            *packed = Some(Packed::new(Matrix::row_major(&lines, columns, width).t())?);
            Ok(())
        })?;
        Ok(packed.into_iter().flatten().collect())
    }

    /// Gives each pair the left factors of its products, side by side.
    #[inline(always)]
    fn transform_inputs(&self, pairs: &[usize], inputs: &mut [f32]) {
        let width = self.width;
        let zeros = vec![0.0; width];
        for (&first, inputs) in pairs.iter().zip(inputs.chunks_exact_mut(PRODUCTS * width)) {
            let row = |place| self.neighbours.seen_by(first, place).map_or(&zeros[..], |row| &self.x[row * width..]);
            let terms = [(0, -1.0, 2), (1, 1.0, 2), (2, -1.0, 1), (1, -1.0, 3)];
            for ((left, sign, right), input) in terms.into_iter().zip(inputs.chunks_exact_mut(width)) {
                for ((input, left), right) in input.iter_mut().zip(row(left)).zip(row(right)) {
                    *input = left + sign * right;
                }
            }
        }
    }

    /// Sums each pair's `products` into the pieces of its rows, and chooses among those. Returns the rows that aren't finite.
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        simd: S,
        pairs: &[usize],
        products: &[f32],
        y: &mut [f32],
        which: &mut [f32],
    ) -> Vec<usize> {
        let columns = self.bias.len();
        let mut spoiled = Vec::new();
        let mut results = y.chunks_exact_mut(self.units).zip(which.chunks_exact_mut(self.units));
        for (&first, products) in pairs.iter().zip(products.chunks_exact(PRODUCTS * columns)) {
            let product = |nth: usize| &products[nth * columns..][..columns];
            let (second, third) = (product(1), product(2));
            // The upper row adds the third product and the first. The lower subtracts the third and the fourth.
            let rows = (first..first + self.rows_of(first)).zip([(1.0, product(0)), (-1.0, product(3))]);
            for ((row, (sign, own)), (y, which)) in rows.zip(&mut results) {
                let (sign, zero) = (splat(simd, sign), splat(simd, 0.0));
                let mut has_nan = zero.is_nan();
                choose(
                    simd,
                    columns,
                    #[inline(always)]
                    |at| {
                        let shared =
                            sign.mul_add(load(simd, &third[at.clone()], 0.0), load(simd, &second[at.clone()], 0.0));
                        let pieces = sign.mul_add(load(simd, &own[at], 0.0), shared);
                        // Zero times an infinity is NaN.
                        has_nan |= (pieces * zero).is_nan();
                        pieces
                    },
                    y,
                    which,
                );
                if has_nan.any_true() {
                    spoiled.push(row);
                }
            }
        }
        spoiled
    }
}
