//! The dense maxout layer: windows, a product, and one pass over its pieces. Neither is kept for the gradient.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

use super::seq2col::{add_back, join};
use crate::kernels::{Gpu, Outputs};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("maxout.cu", include_str!("maxout.cu"));

pub(crate) fn forward(op: &Maxout, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let &[x, weight, bias] = inputs else { return Ok(None) };
    if x.is_empty() {
        return Ok(None);
    }
    let all = join(gpu, &op.windows, x)?.linear(&weight.flatten(0, 1)?, Some(&bias.flatten(0, 1)?))?.contiguous()?;
    let (y, which) = (gpu.empty(&outputs[0])?, gpu.empty(&outputs[1])?);
    let kernel = gpu.kernel(&SOURCE, format_args!("first_max<{}>", x.dtype()))?;
    // SAFETY: `all` has the pieces of each element of the two outputs, which are new.
    unsafe { launch!(kernel, Grid::for_each(y.len()), &y, &which, &all, y.len(), bias.size(1)?)? };
    Ok(Some(vec![y, which]))
}

pub(crate) fn backward(
    op: &Maxout,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let ([x, weight, bias], [Some(dy), _]) = (call.inputs, cotangents) else { return Ok(None) };
    if x.is_empty() {
        return Ok(None);
    }
    let (dy, which) = (dy.contiguous()?, call.outputs[1].contiguous()?);
    let d_all = gpu.empty(&x.meta().with_shape([x.size(0)?, bias.len()]))?;
    let kernel = gpu.kernel(&SOURCE, format_args!("to_winners<{}>", x.dtype()))?;
    // SAFETY: `d_all` is new, and has the pieces of each element of `dy` and `which`.
    unsafe { launch!(kernel, Grid::for_each(dy.len()), &d_all, &dy, &which, dy.len(), bias.size(1)?)? };
    let gradient = |position: usize| match position {
        0 => add_back(gpu, &op.windows, &d_all.matmul(&weight.flatten(0, 1)?)?),
        1 => d_all.t()?.matmul(&join(gpu, &op.windows, x)?)?.reshape(weight.shape()),
        _ => d_all.sum(0)?.reshape(bias.shape()),
    };
    (0..3).map(|position| wanted[position].then(|| gradient(position)).transpose()).collect::<Result<_>>().map(Some)
}
