//! Cross-entropy of logits on a GPU. The kernel checks the ids, so nothing is read back.

#![allow(unsafe_code)]

use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cuda::toolkit::{Describe, Fault, Faults, Grid, Kernel, Source, Teams};
use sinew_ops_cuda::{Cuda, launch};

use super::{CrossEntropy, OP};

static SOURCE: Source = Source::new("cross_entropy/cuda.cu", include_str!("cuda.cu"));

/// The inputs of the op, contiguous.
struct Rows {
    gpu: &'static Cuda,
    pred: Tensor,
    label: Tensor,
    count: usize,
    teams: Teams,
    /// The kernels' `Rows`.
    words: [u64; 10],
}

impl Rows {
    fn new(gpu: &'static Cuda, options: &CrossEntropy, pred: &Tensor, label: &Tensor) -> Result<Self> {
        let (pred, label, classes) = (pred.contiguous()?, label.contiguous()?, pred.size(-1)?);
        let (count, address) = (pred.len() / classes, gpu.address(&label)?);
        let (ids, distributions) = if label.dtype().is_integer() { (address, 0) } else { (0, address) };
        let words = [
            gpu.address(&pred)?,
            ids,
            distributions,
            count as u64,
            classes as u64,
            (count / pred.size(0)?) as u64,
            options.ignore_index.is_some().into(),
            options.ignore_index.unwrap_or(0) as u64,
            (1.0 - options.smoothing).to_bits(),
            (options.smoothing / classes as f64).to_bits(),
        ];
        Ok(Self { gpu, pred, label, count, teams: Teams::looping(count, classes), words })
    }

    fn kernel(&self, name: &str) -> Result<Kernel> {
        self.gpu.kernel(&SOURCE, format_args!("{name}<{}>", self.pred.dtype()))
    }

    fn faults(&self) -> Result<Faults> {
        fn outside(Fault { op, argument, numbers: [index, id, classes], .. }: Fault, rest: &str) -> Error {
            let got = format_args!("{id} at [{index}{rest}]");
            Error::argument(op, argument, format_args!("class ids in 0..{classes}"), got)
        }
        let describe: Describe =
            if self.label.rank() > 1 { |fault| outside(fault, ", …") } else { |fault| outside(fault, "") };
        self.gpu.faults(OP, "label", describe)
    }
}

/// The losses of logits. For probabilities it only checks the ids.
pub(super) fn forward(
    gpu: &'static Cuda,
    options: &CrossEntropy,
    pred: &Tensor,
    label: &Tensor,
) -> Result<Option<Tensor>> {
    let rows = Rows::new(gpu, options, pred, label)?;
    if !options.with_logits {
        // SAFETY: the words describe the tensors that `rows` holds, which are only read.
        unsafe { launch!(rows.kernel("check_ids")?, Grid::for_each(rows.count), &rows.words, &rows.faults()?)? };
        return Ok(None);
    }
    let losses = gpu.empty(&pred.meta().with_shape(&pred.shape()[..pred.rank() - 1]))?;
    // SAFETY: as above, and `losses` is new and has an element for each row.
    unsafe { launch!(rows.kernel("loss")?, rows.teams.grid(), &losses, &rows.words, &rows.faults()?)? };
    Ok(Some(losses))
}

pub(super) fn backward(
    gpu: &'static Cuda,
    options: &CrossEntropy,
    pred: &Tensor,
    label: &Tensor,
    d_loss: &Tensor,
) -> Result<Tensor> {
    // The gradient of a sum is one number, which is read where it lies.
    let (rows, d_loss) = (Rows::new(gpu, options, pred, label)?, d_loss.reshape([d_loss.len()])?);
    let (gradient, step) = (gpu.empty(pred.meta())?, d_loss.strides()?[0]);
    // SAFETY: the words describe the tensors that `rows` holds, each row has a cotangent, and `gradient` is new.
    unsafe { launch!(rows.kernel("gradient")?, rows.teams.grid(), &gradient, &rows.words, &d_loss, step)? };
    Ok(gradient)
}
