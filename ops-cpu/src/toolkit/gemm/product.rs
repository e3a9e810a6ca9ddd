//! A whole product, divided among threads.

use std::sync::OnceLock;

use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::{Error, Result};

use super::block::Block;
use super::cuts::Cuts;
use super::method::Method;
use super::tile::padded;
use super::{Left, Matrix, Packed, Right, TILE_ROWS, panel_width};
use crate::toolkit::strided::copy_run;
use crate::toolkit::tasks::Shared;
use crate::toolkit::{Buffer, activation, for_each_index, start_streaming, transpose};

/// With fewer multiplications than this, a second thread doesn't pay.
const MIN_WORK_PER_THREAD: usize = 400_000;
/// A weight of fewer bytes is not worth fetching ahead.
const MIN_STREAMED: usize = 128 << 10;

/// `activation(left · right * scale + bias + residual)`, described step by step and then run.
#[derive(Clone, Copy)]
#[must_use]
pub struct Product<'a> {
    pub(super) left: Left<'a>,
    pub(super) right: Right<'a>,
    pub(super) epilogue: Epilogue<'a, [f32]>,
    /// The distance between the rows of the residual.
    pub(super) residual_stride: usize,
    pub(super) accumulate: bool,
    /// Whether each element of the operands is a [pair of `bf16`](super::pairs).
    pub(super) in_pairs: bool,
}

impl<'a> Product<'a> {
    /// The plain product.
    pub fn new(left: impl Into<Left<'a>>, right: impl Into<Right<'a>>) -> Self {
        let (left, right) = (left.into(), right.into());
        Self { left, right, epilogue: Epilogue::new(), residual_stride: 0, accumulate: false, in_pairs: false }
    }

    /// Sets all the closing steps. The scale and the bias have one number per column, and row `i` of the residual starts
    /// at `i * residual_stride`.
    pub fn epilogue(self, epilogue: Epilogue<'a, [f32]>, residual_stride: usize) -> Self {
        Self { epilogue, residual_stride, ..self }
    }

    /// Adds one number per column.
    pub fn bias(self, bias: &'a [f32]) -> Self {
        Self { epilogue: self.epilogue.bias(bias), ..self }
    }

    /// Ends with a function that [is fused](activation::is_fused). Running with another is an error.
    pub fn activation(self, activation: Activation) -> Self {
        Self { epilogue: self.epilogue.activation(activation), ..self }
    }

    /// Whether what the output holds is added to the product, instead of being overwritten.
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    /// Writes row `i` of the result at `out[i * stride..]`, on as many threads as pay.
    ///
    /// # Panics
    /// If the shapes don't agree or `out` is too short.
    pub fn run(&self, out: &mut [f32], stride: usize) -> Result<()> {
        let ([rows, inner], columns) = (self.left.shape(), self.right.shape()[1]);
        // Reading an element takes as long as about 4 multiplications, and writing one as 8. A single row by a packed
        // weight mostly waits for memory.
        let reading = if rows == 1 && matches!(self.right, Right::Packed(_)) { 20 } else { 4 };
        let work = rows.saturating_add(reading).saturating_mul(inner.saturating_add(8)).saturating_mul(padded(columns));
        let threads = crate::threads().min(work / MIN_WORK_PER_THREAD).max(1);
        if let Right::Packed(weight) = self.right
            && threads > 1
            && size_of_val(weight.data) >= MIN_STREAMED
            && !self.keeps_rows(threads)
        {
            start_streaming(&[weight.data], 1);
        }
        self.run_on(threads, out, stride)
    }

    /// Like [`run`](Self::run), with the same bits, but on the calling thread: for use inside a task.
    pub fn run_serial(&self, out: &mut [f32], stride: usize) -> Result<()> {
        self.run_on(1, out, stride)
    }

    fn run_on(&self, threads: usize, out: &mut [f32], stride: usize) -> Result<()> {
        let [rows, columns] = self.check(out.len(), stride);
        if !activation::is_fused(self.epilogue.activation) {
            return Err(Error::unsupported(
                "matmul",
                format!("kernel that ends in {}", self.epilogue.activation.name()),
            ));
        }
        if rows == 0 || columns == 0 {
            return Ok(());
        }
        let (method, out) = (self.method(), Shared(out.as_mut_ptr()));
        if method != Method::Dots {
            return self.spread(method, threads, (out, stride));
        }
        let (matrix, inner) = (self.right.narrow_matrix(), self.right.shape()[0]);
        if matrix.row_stride == 1 {
            return Product { right: matrix.into(), ..*self }.spread(method, threads, (out, stride));
        }
        let mut copy = Buffer::new(columns * inner)?;
        match matrix.column_stride {
            1 => transpose(matrix.data, matrix.row_stride, &mut copy, inner, [inner, columns]),
            across => (copy.chunks_exact_mut(inner).enumerate())
                .for_each(|(nth, column)| copy_run(&matrix.data[nth * across..], matrix.row_stride, column)),
        }
        Product { right: Matrix::row_major(&copy, columns, inner).t().into(), ..*self }.spread(
            method,
            threads,
            (out, stride),
        )
    }

    /// Runs the blocks of a product that has passed `check` for this output.
    fn spread(&self, method: Method, threads: usize, (out, stride): (Shared<f32>, usize)) -> Result<()> {
        let (rows, columns, width) = (self.left.shape()[0], self.right.shape()[1], panel_width());
        let cuts = match (self.cuts(method, threads), self.right) {
            (None, Right::Matrix(matrix)) => {
                let packed = Packed::new(matrix)?;
                return Product { right: Right::from(&packed), ..*self }.spread(Method::Packed, threads, (out, stride));
            }
            (cuts, _) => cuts.unwrap_or(Cuts::WHOLE),
        };
        // SAFETY: `check` passed, and the tasks' rectangles tile the output, cut at panels.
        let compute = |rows, columns| unsafe {
            self.compute(method, &Block { rows, columns, out: out.get(), out_stride: stride })
        };
        if matches!(cuts, Cuts::Grid { shares: 1, down: 1, across: 1 }) {
            return compute(0..rows, 0..columns);
        }
        let (strips, panels, failure) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(width), OnceLock::new());
        let task = |index: usize| {
            let [down, across] = cuts.task(index, [strips, panels]);
            if !down.is_empty() {
                let own_rows = down.start * TILE_ROWS..rows.min(down.end * TILE_ROWS);
                let own_columns = across.start * width..columns.min(across.end * width);
                compute(own_rows, own_columns).unwrap_or_else(|error| drop(failure.set(error)));
            }
        };
        match threads {
            1 => (0..cuts.count(panels)).for_each(task),
            _ => for_each_index(cuts.count(panels), task),
        }
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The rows and columns of the result.
    fn check(&self, out_len: usize, stride: usize) -> [usize; 2] {
        let ([rows, inner], [right_rows, columns]) = (self.left.shape(), self.right.shape());
        assert_eq!(inner, right_rows, "the operands' inner sizes differ");
        let Epilogue { scale, bias, residual, .. } = self.epilogue;
        assert!(bias.is_none_or(|bias| bias.len() == columns), "the bias needs one number per column");
        assert!(scale.is_none_or(|scale| scale.len() == columns), "the scale needs one number per column");
        let end = |stride| rows.checked_sub(1).map_or(0, |last| last.saturating_mul(stride).saturating_add(columns));
        assert!(
            residual.is_none_or(|all| columns == 0 || end(self.residual_stride) <= all.len()),
            "the residual is too small"
        );
        assert!(columns == 0 || (stride >= columns && end(stride) <= out_len), "the output is too small");
        [rows, columns]
    }
}
