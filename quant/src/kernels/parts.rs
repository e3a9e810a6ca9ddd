//! Dividing a product of floats and a narrow weight among tasks, and finishing each task's part.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Element, Result, Tensor};
use sinew_ops_cpu::internal::{prefetch, prefetch_to_write};
use sinew_ops_cpu::toolkit::activation::activate;
use sinew_ops_cpu::toolkit::{Buffer, for_each};
use sinew_ops_cpu::vectorize;
use smallvec::SmallVec;

use crate::block_weight::PANEL;

/// One task's rectangle of the result.
pub(super) struct Part<'a> {
    /// The number of its projection.
    pub(super) projection: usize,
    pub(super) first_row: usize,
    pub(super) columns: Range<usize>,
    /// Its stretch of each of its rows.
    pub(super) rows: Vec<&'a mut [f32]>,
    pub(super) finisher: Finisher<'a>,
}

impl Part<'_> {
    /// Asks for some of its `columns` in each row. Rows lie far apart, and writing them would wait for each in turn.
    pub(super) fn prefetch(&self, columns: Range<usize>) {
        for row in &self.rows {
            for column in columns.clone().step_by(PANEL) {
                prefetch_to_write(row.as_ptr().wrapping_add(column - self.columns.start));
            }
        }
    }
}

/// A weight and what becomes of its product, with all their tensors contiguous.
pub(crate) struct Projection<'a> {
    /// Those of the weight, and then the terms of the epilogue.
    tensors: SmallVec<[Cow<'a, Tensor>; 4]>,
    steps: Epilogue<'static, ()>,
    pub(super) output: &'a Meta,
}

impl<'a> Projection<'a> {
    pub(crate) fn new(weight: &[&'a Tensor], epilogue: Epilogue<'a>, output: &'a Meta) -> Result<Self> {
        let mut tensors = SmallVec::new();
        for tensor in weight.iter().copied().chain(epilogue.terms()) {
            let is_ready = tensor.stored()?.layout.is_row_major(tensor.shape());
            tensors.push(if is_ready { Cow::Borrowed(tensor) } else { Cow::Owned(tensor.contiguous()?) });
        }
        Ok(Self { tensors, steps: epilogue.steps(), output })
    }

    /// The elements of one of the weight's tensors.
    pub(super) fn weight<T: Element>(&self, nth: usize) -> Result<&[T]> {
        self.tensors[nth].as_slice()
    }

    /// That of the weight's first tensor.
    pub(super) fn weight_shape(&self) -> &[usize] {
        self.tensors[0].shape()
    }

    pub(super) fn outputs(&self) -> usize {
        self.output.shape[self.output.rank() - 1]
    }

    pub(super) fn epilogue(&self) -> Result<Epilogue<'_, [f32]>> {
        let terms = &self.tensors[self.tensors.len() - self.steps.terms().count()..];
        let slices = terms.iter().map(|term| term.as_slice()).collect::<Result<SmallVec<[_; 3]>>>()?;
        Ok(self.steps.with_terms(slices))
    }

    /// For whole rows.
    pub(super) fn finisher(&self) -> Result<Finisher<'_>> {
        Ok(Finisher { epilogue: self.epilogue()?, first_column: 0, outputs: self.outputs() })
    }
}

/// The epilogue of a part.
#[derive(Clone, Copy)]
pub(super) struct Finisher<'a> {
    epilogue: Epilogue<'a, [f32]>,
    first_column: usize,
    /// The columns of the whole result.
    outputs: usize,
}

impl Finisher<'_> {
    /// Asks for the cache line of the residual at a `row` and a `column` of the whole result.
    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize, column: usize) {
        if let Some(residual) = self.epilogue.residual {
            prefetch(residual.as_ptr().wrapping_add(row * self.outputs + column));
        }
    }

    /// Applies the epilogue to a part's rows from `first_row` on, which should still be in the cache.
    pub(super) fn apply(&self, first_row: usize, rows: &mut [&mut [f32]]) {
        let Epilogue { scale, bias, residual, activation, .. } = self.epilogue;
        let first = self.first_column;
        vectorize!(_ => for (y, row) in rows.iter_mut().zip(first_row..) {
            if let Some(scale) = scale {
                y.iter_mut().zip(&scale[first..]).for_each(|(y, scale)| *y *= scale);
            }
            if let Some(bias) = bias {
                y.iter_mut().zip(&bias[first..]).for_each(|(y, bias)| *y += bias);
            }
            if let Some(residual) = residual {
                y.iter_mut().zip(&residual[row * self.outputs + first..]).for_each(|(y, residual)| *y += residual);
            }
        });
        activate(activation, rows);
    }
}

/// The results whose parts `task` writes, in one job. `size` gives the most rows and columns of a projection's parts.
pub(super) fn in_parts(
    projections: &[Projection<'_>],
    size: impl Fn(usize) -> [usize; 2],
    task: impl Fn(Part<'_>) -> Result<()> + Sync,
) -> Result<Vec<Tensor>> {
    let mut results =
        projections.iter().map(|it| Buffer::new(it.output.len())).collect::<Result<SmallVec<[_; 3]>>>()?;
    let mut parts = Vec::new();
    for (nth, (projection, y)) in projections.iter().zip(&mut results).enumerate() {
        let [height, width] = size(nth);
        let (outputs, finisher) = (projection.outputs(), projection.finisher()?);
        for (band, lines) in y.chunks_mut(height * outputs).enumerate() {
            let first = parts.len();
            parts.extend((0..outputs).step_by(width).map(|start| Part {
                projection: nth,
                first_row: band * height,
                columns: start..outputs.min(start + width),
                rows: Vec::with_capacity(height),
                finisher: Finisher { first_column: start, ..finisher },
            }));
            for line in lines.chunks_exact_mut(outputs) {
                line.chunks_mut(width).zip(&mut parts[first..]).for_each(|(stretch, part)| part.rows.push(stretch));
            }
        }
    }
    // A thread keeps to the same rows of the input in every projection.
    parts.sort_by_key(|part| part.first_row);
    let failure = OnceLock::new();
    for_each(parts, |part| task(part).unwrap_or_else(|error| drop(failure.set(error))));
    failure.into_inner().map_or(Ok(()), Err)?;
    results.into_iter().zip(projections).map(|(y, projection)| y.into_tensor(&projection.output.shape)).collect()
}
