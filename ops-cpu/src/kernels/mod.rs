//! The kernels of the standard primitives, and the tables that find them.

mod arg_reduce;
mod attention;
mod copy;
mod cumsum;
mod elementwise;
mod fill;
mod gather;
mod layer_norm;
mod matmul;
mod moments;
mod number;
mod random;
mod reduce;
mod rms_norm;
mod rotary;
mod sequence;
mod softmax;
mod sort;
mod spatial;
mod squares;
mod take;
mod totals;

pub(crate) use elementwise::direct;
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive};
use sinew_ops_core::internal::primitives::*;
use sinew_ops_core::{Result, Tensor, route};

/// What a kernel gives: the outputs, or `None` for a dtype that it leaves to the op's decomposition.
type Outputs = Result<Option<Vec<Tensor>>>;

fn one(output: Tensor) -> Outputs {
    Ok(Some(vec![output]))
}

pub(crate) fn forward(op: &dyn Primitive, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    route! { op(inputs, outputs), None;
        Map => elementwise::map,
        MatMul => matmul::matmul,
        ArgReduce => arg_reduce::arg_reduce,
        ArgSort => sort::arg_sort,
        Attention => attention::forward,
        BatchNorm => spatial::batch_norm::forward,
        Compact => copy::compact,
        Concat => copy::concat,
        Conv => spatial::conv::conv,
        Cumsum => cumsum::cumsum,
        Fill => fill::fill,
        Gather => gather::gather,
        IndexAdd => take::index_add,
        Iota => fill::iota,
        LayerNorm => layer_norm::forward,
        MapReduce => reduce::map_reduce,
        Pad => copy::pad,
        Pool2d => spatial::pool::forward,
        Reduce => reduce::reduce,
        RmsNorm => rms_norm::forward,
        Rotary => rotary::rotary,
        Scatter => gather::scatter,
        Softmax => softmax::forward,
        Squares => squares::squares,
        Take => take::take,
        Threefry => random::threefry,
        GatherAdd => sequence::embed::forward,
        Lstm => sequence::lstm::forward,
        Maxout => sequence::maxout::forward,
        Murmur => sequence::hash::forward,
        Seq2Col => sequence::seq2col::forward,
        SequenceArgMax => sequence::sequence_argmax,
        SequenceMean => sequence::mean::forward,
    }
}

pub(crate) fn backward(
    op: &dyn Primitive,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    route! { op(call, cotangents, wanted), None;
        Attention => attention::backward,
        BatchNorm => spatial::batch_norm::backward,
        LayerNorm => layer_norm::backward,
        Pool2d => spatial::pool::backward,
        RmsNorm => rms_norm::backward,
        Softmax => softmax::backward,
        GatherAdd => sequence::embed::backward,
        Lstm => sequence::lstm::backward,
        Maxout => sequence::maxout::backward,
    }
}

pub(crate) fn in_place(op: &dyn Primitive, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<bool> {
    route! { op(targets, others), false;
        Map => elementwise::map_in_place,
        Softmax => softmax::in_place,
    }
}
