//! Cross-entropy of `f32` logits on the CPU. Probabilities are never stored: the gradient computes them again.

use std::ops::Range;

use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::internal::{CONFIDENT, balance, exponentiate, log_total};
use sinew_ops_cpu::toolkit::{
    Buffer, Select, Simd, SimdBase, for_each_chunk, for_vectors, load, rows_per_task, splat, store, sum_vectors,
};
use sinew_ops_cpu::vectorize;

use super::planes::Planes;
use super::{CrossEntropy, OP};
use crate::checks::index_of;

pub(super) fn check_ids(label: &Tensor, classes: usize, ignored: Option<i64>) -> Result<()> {
    let label = label.contiguous()?;
    let ids = label.as_slice::<i64>()?;
    let Some(position) = ids.iter().position(|&id| id as u64 >= classes as u64 && Some(id) != ignored) else {
        return Ok(());
    };
    let got = format_args!("{} at {:?}", ids[position], index_of(position, label.shape()));
    Err(Error::argument(OP, "label", format_args!("class ids in 0..{classes}"), got))
}

pub(super) fn forward(options: &CrossEntropy, pred: &Tensor, label: &Tensor) -> Result<Tensor> {
    let (by_class, label) = (pred.move_axis(-1, 1)?, label.contiguous()?);
    if let Some(planes) = Planes::new(options, &by_class, &label) {
        return planes.losses()?.into_tensor(label.shape());
    }
    let pred = pred.contiguous()?;
    let rows = Rows::new(options, &pred, &label)?;
    let mut losses = Buffer::new(pred.len() / rows.classes)?;
    for_each_chunk(&mut losses, rows.per_task(), |first, losses| {
        vectorize!(simd => for (row, loss) in (first..).zip(losses) {
            *loss = rows.loss(simd, row);
        });
    });
    losses.into_tensor(&pred.shape()[..pred.rank() - 1])
}

pub(super) fn backward(options: &CrossEntropy, pred: &Tensor, label: &Tensor, d_loss: &Tensor) -> Result<Tensor> {
    let (by_class, label, d_loss) = (pred.move_axis(-1, 1)?, label.contiguous()?, d_loss.contiguous()?);
    if let Some(planes) = Planes::new(options, &by_class, &label) {
        return planes.gradient(d_loss.as_slice()?)?.into_tensor(by_class.shape())?.move_axis(1, -1);
    }
    let pred = pred.contiguous()?;
    let (rows, d_losses) = (Rows::new(options, &pred, &label)?, d_loss.as_slice::<f32>()?);
    let mut gradient = Buffer::new(pred.len())?;
    for_each_chunk(&mut gradient, rows.per_task() * rows.classes, |start, gradient| {
        vectorize!(simd => for (row, gradient) in (start / rows.classes..).zip(gradient.chunks_exact_mut(rows.classes)) {
            rows.gradient(simd, row, d_losses[row], gradient);
        });
    });
    gradient.into_tensor(pred.shape())
}

enum Labels<'a> {
    Ids(&'a [i64]),
    Distributions(&'a [f32]),
}

/// The target of a class is `kept·label + shared`.
struct Rows<'a> {
    logits: &'a [f32],
    labels: Labels<'a>,
    classes: usize,
    ignored: Option<i64>,
    kept: f32,
    shared: f32,
}

impl<'a> Rows<'a> {
    fn new(options: &CrossEntropy, pred: &'a Tensor, label: &'a Tensor) -> Result<Self> {
        let labels = match label.dtype().is_integer() {
            true => Labels::Ids(label.as_slice()?),
            false => Labels::Distributions(label.as_slice()?),
        };
        let classes = pred.size(-1)?;
        let [kept, shared] = options.shares(classes);
        Ok(Self { logits: pred.as_slice()?, labels, classes, ignored: options.ignore_index, kept, shared })
    }

    fn per_task(&self) -> usize {
        rows_per_task(2 * self.classes + 64)
    }

    #[inline(always)]
    fn row(&self, all: &'a [f32], row: usize) -> &'a [f32] {
        &all[row * self.classes..][..self.classes]
    }

    #[inline(always)]
    fn is_ignored(&self, row: usize) -> bool {
        matches!(self.labels, Labels::Ids(ids) if Some(ids[row]) == self.ignored)
    }

    /// Lanes past the end of the range are zero.
    #[inline(always)]
    fn targets<S: Simd>(&self, simd: S, label: &[f32], at: Range<usize>) -> S::f32s {
        let label = load(simd, &label[at], -1.0);
        label.simd_lt(0.0).select(splat(simd, 0.0), label * self.kept + self.shared)
    }

    #[inline(always)]
    fn loss<S: Simd>(&self, simd: S, row: usize) -> f32 {
        if self.is_ignored(row) {
            return 0.0;
        }
        let x = self.row(self.logits, row);
        let (largest, total) = exponentiate(simd, x, None);
        let log_total = log_total(simd, x, largest, total);
        match self.labels {
            Labels::Ids(ids) => {
                let own = if self.kept == 0.0 { 0.0 } else { self.kept * (largest - x[ids[row] as usize] + log_total) };
                if self.shared == 0.0 {
                    return own;
                }
                let gaps = sum_vectors(
                    simd,
                    x.len(),
                    #[inline(always)]
                    |at| splat(simd, largest) - load(simd, &x[at], largest),
                );
                own + self.shared * (gaps + log_total * x.len() as f32)
            }
            Labels::Distributions(labels) => sum_vectors(
                simd,
                x.len(),
                #[inline(always)]
                |at| {
                    let surprise = splat(simd, largest) - load(simd, &x[at.clone()], largest) + log_total;
                    let target = self.targets(simd, self.row(labels, row), at);
                    (target.simd_eq(0.0) & surprise.simd_eq(f32::INFINITY)).select(target, target * surprise)
                },
            ),
        }
    }

    /// `d_loss·(softmax·Σ target - target)`
    #[inline(always)]
    fn gradient<S: Simd>(&self, simd: S, row: usize, d_loss: f32, gradient: &mut [f32]) {
        if self.is_ignored(row) {
            return gradient.fill(0.0);
        }
        let (_, total) = exponentiate(simd, self.row(self.logits, row), Some(gradient));
        let leader = if total * CONFIDENT < 1.0 { gradient.iter().position(|&power| power > 0.5) } else { None };
        match self.labels {
            Labels::Ids(ids) => {
                let (id, scale, shared) = (ids[row] as usize, d_loss / total, d_loss * self.shared);
                let own = d_loss * (gradient[id] / total - self.kept) - shared;
                for_vectors(
                    simd,
                    gradient.len(),
                    #[inline(always)]
                    |at| store(simd, load(simd, &gradient[at.clone()], 0.0) * scale - shared, &mut gradient[at]),
                );
                gradient[id] = own;
            }
            Labels::Distributions(labels) => {
                let label = self.row(labels, row);
                let mass = sum_vectors(
                    simd,
                    label.len(),
                    #[inline(always)]
                    |at| self.targets(simd, label, at),
                );
                for_vectors(
                    simd,
                    gradient.len(),
                    #[inline(always)]
                    |at| {
                        let predicted = load(simd, &gradient[at.clone()], 0.0) * (mass / total);
                        store(simd, (predicted - self.targets(simd, label, at.clone())) * d_loss, &mut gradient[at]);
                    },
                );
            }
        }
        if let Some(leader) = leader {
            balance(simd, gradient, leader);
        }
    }
}
