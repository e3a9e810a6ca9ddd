//! The kernels of the standard primitives, and the tables that find them.

mod arg_reduce;
mod copy;
mod cumsum;
mod gather;
mod generate;
mod layer_norm;
mod matmul;
mod plans;
mod program;
mod scatter;
mod sequence;
mod softmax;
mod sort;
mod spatial;

pub(crate) use copy::{Piece, copy_pieces};
pub(crate) use matmul::{Products, cublas_version};
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive};
use sinew_ops_core::internal::primitives::*;
use sinew_ops_core::{Result, Tensor, route};
pub(crate) use spatial::{Convolutions, cudnn_version};

use crate::Cuda;

type Gpu = &'static Cuda;

/// What a kernel gives: the outputs, or `None` for a case that it leaves to the op's decomposition.
type Outputs = Result<Option<Vec<Tensor>>>;

fn one(output: Tensor) -> Outputs {
    Ok(Some(vec![output]))
}

/// A row-major tensor seen as `[outer, size, inner]` around `axis`.
fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

pub(crate) fn forward(gpu: Gpu, op: &dyn Primitive, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    route! { op(gpu, inputs, outputs), None;
        Map => program::map,
        MatMul => matmul::matmul,
        ArgReduce => arg_reduce::arg_reduce,
        ArgSort => sort::arg_sort,
        Compact => copy::compact,
        Concat => copy::concat,
        Cumsum => cumsum::cumsum,
        Fill => generate::fill,
        Gather => gather::gather,
        IndexAdd => scatter::index_add,
        Iota => generate::iota,
        LayerNorm => layer_norm::forward,
        MapReduce => program::map_reduce,
        Pad => copy::pad,
        Reduce => program::reduce,
        Scatter => scatter::scatter,
        Softmax => softmax::forward,
        Take => gather::take,
        Threefry => generate::threefry,
        GatherAdd => sequence::embed::forward,
        Lstm => sequence::lstm::forward,
        Maxout => sequence::maxout::forward,
        Murmur => sequence::hash::murmur,
        Seq2Col => sequence::seq2col::seq2col,
        SequenceArgMax => sequence::pool::arg_max,
        SequenceSum => sequence::pool::sum,
        BatchNorm => spatial::batch_norm::forward,
        Conv => spatial::conv::conv,
        Pool2d => spatial::pool::forward,
    }
}

pub(crate) fn backward(
    gpu: Gpu,
    op: &dyn Primitive,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    route! { op(gpu, call, cotangents, wanted), None;
        LayerNorm => layer_norm::backward,
        Softmax => softmax::backward,
        GatherAdd => sequence::embed::backward,
        Lstm => sequence::lstm::backward,
        Maxout => sequence::maxout::backward,
        BatchNorm => spatial::batch_norm::backward,
        Pool2d => spatial::pool::backward,
    }
}

pub(crate) fn in_place(gpu: Gpu, op: &dyn Primitive, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<bool> {
    route! { op(gpu, targets, others), false;
        Map => program::map_in_place,
        Softmax => softmax::in_place,
    }
}
