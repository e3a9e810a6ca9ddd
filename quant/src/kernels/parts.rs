//! Dividing a product of floats and a narrow weight among tasks, and finishing each task's part.

use std::ops::Range;
use std::sync::OnceLock;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::activation::activate;
use sinew_ops_cpu::toolkit::{Buffer, for_each};
use sinew_ops_cpu::vectorize;
use smallvec::SmallVec;

/// One task's rectangle of the result.
pub(super) struct Part<'a> {
    pub(super) first_row: usize,
    pub(super) columns: Range<usize>,
    /// Its stretch of each of its rows.
    pub(super) rows: Vec<&'a mut [f32]>,
    pub(super) finisher: Finisher<'a>,
}

/// An epilogue whose terms are contiguous.
pub(super) struct Terms {
    steps: Epilogue<'static, ()>,
    tensors: SmallVec<[Tensor; 3]>,
}

impl Terms {
    pub(super) fn new(epilogue: Epilogue<'_>) -> Result<Self> {
        Ok(Self { steps: epilogue.steps(), tensors: epilogue.terms().map(Tensor::contiguous).collect::<Result<_>>()? })
    }

    /// For whole rows of so many `outputs`.
    pub(super) fn finisher(&self, outputs: usize) -> Result<Finisher<'_>> {
        let slices = self.tensors.iter().map(Tensor::as_slice).collect::<Result<SmallVec<[_; 3]>>>()?;
        Ok(Finisher { epilogue: self.steps.with_terms(slices), first_column: 0, outputs })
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

/// The result whose parts, of up to `height` rows and `width` columns, `task` writes.
pub(super) fn in_parts(
    output: &Meta,
    [height, width]: [usize; 2],
    epilogue: Epilogue<'_>,
    task: impl Fn(Part<'_>) -> Result<()> + Sync,
) -> Result<Tensor> {
    let outputs = output.shape[output.rank() - 1];
    let terms = Terms::new(epilogue)?;
    let finisher = terms.finisher(outputs)?;
    let mut y = Buffer::new(output.len())?;
    let mut parts = Vec::new();
    for (band, lines) in y.chunks_mut(height * outputs).enumerate() {
        let first = parts.len();
        parts.extend((0..outputs).step_by(width).map(|start| Part {
            first_row: band * height,
            columns: start..outputs.min(start + width),
            rows: Vec::with_capacity(height),
            finisher: Finisher { first_column: start, ..finisher },
        }));
        for line in lines.chunks_exact_mut(outputs) {
            line.chunks_mut(width).zip(&mut parts[first..]).for_each(|(stretch, part)| part.rows.push(stretch));
        }
    }
    let failure = OnceLock::new();
    for_each(parts, |part| task(part).unwrap_or_else(|error| drop(failure.set(error))));
    failure.into_inner().map_or_else(|| y.into_tensor(&output.shape), Err)
}
