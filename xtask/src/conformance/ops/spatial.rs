//! The family `conv_ops`.

use sinew_ops_core::spatial::{ConvOptions, Normalizer, PoolOptions};

use super::Found;
use crate::conformance::case::Outcome;
use crate::conformance::op::Call;

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let Some(x) = call.optional(0) else { return Ok(None) };
    let output = match name {
        "conv2d" => x.conv2d(call.tensor(1)?, call.optional(2), conv_options(call)?),
        "conv_transpose2d" => {
            let options = conv_options(call)?.output_padding(call.arg_or("output_padding", [0; 2])?);
            x.conv_transpose2d(call.tensor(1)?, call.optional(2), options)
        }
        "max_pool2d" => x.max_pool2d(pool_options(call)?),
        "avg_pool2d" => x.avg_pool2d(pool_options(call)?.count_include_pad(call.arg_or("count_include_pad", true)?)),
        "adaptive_avg_pool2d" => x.adaptive_avg_pool2d(call.arg::<[usize; 2]>("output_shape")?),
        "batch_norm" => {
            let norm =
                Normalizer::new(call.tensor(3)?, call.tensor(4)?).weight(call.optional(1)).bias(call.optional(2));
            let norm = norm.eps(call.arg_or("eps", 1e-5)?).momentum(call.arg_or("momentum", 0.1)?);
            if call.arg("training")? {
                return Ok(Some(x.batch_norm_train(norm)?.map(Into::into).into()));
            }
            x.batch_norm(norm)
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![output?.into()]))
}

pub(super) fn conv_options(call: &Call<'_>) -> Outcome<ConvOptions> {
    let options = ConvOptions::new().stride(call.arg_or("stride", [1; 2])?).padding(call.arg_or("padding", [0; 2])?);
    Ok(options.dilation(call.arg_or("dilation", [1; 2])?).groups(call.arg_or("groups", 1)?))
}

fn pool_options(call: &Call<'_>) -> Outcome<PoolOptions> {
    let size: [usize; 2] = call.arg("kernel_size")?;
    let options = PoolOptions::new(size).stride(call.arg_or("stride", size)?).padding(call.arg_or("padding", [0; 2])?);
    Ok(options.ceil_mode(call.arg_or("ceil_mode", false)?))
}
