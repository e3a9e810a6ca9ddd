//! The quantized linear layer, as a convolution of single pixels.

use sinew_ops_core::{Error, Result};

use super::product::Product;
use crate::{Epilogue, Output, QTensor};

/// `x · weightᵀ` and its epilogue, for 8-bit `x` of `[…, inputs]` and a qint8 weight of `[outputs, inputs]`.
/// The sums are exact. The weight has zero point 0, and one scale or one per output.
///
/// The result is `[…, outputs]`. Other shapes or quantizations are errors. So are more than 65,793 inputs, whose sum
/// could overflow `i32`.
pub fn quantized_linear<O: Output>(
    x: &QTensor,
    weight: &QTensor,
    epilogue: Epilogue<'_>,
    output: O,
) -> Result<O::Value> {
    const OP: &str = "quantized_linear";
    let op = Product::new(OP, [x, weight], epilogue, output.quantization())?;
    let Some((&inputs, leading)) = x.shape().split_last() else {
        return Err(Error::argument(OP, "x", "rows of numbers", format_args!("a scalar")));
    };
    let outputs = match *weight.shape() {
        [outputs, seen] if seen == inputs => outputs,
        _ => return Err(Error::argument(OP, "weight", format_args!("shape [outputs, {inputs}]"), weight.shape())),
    };
    let (rows, shape) = (leading.iter().product::<usize>(), [leading, &[outputs]].concat());
    if let Some(residual) = epilogue.residual.filter(|residual| residual.shape() != shape) {
        return Err(Error::argument(OP, "residual", format_args!("the result's shape {shape:?}"), residual.shape()));
    }
    let residual = epilogue.residual.map(|residual| residual.values.reshape([rows, outputs, 1, 1])).transpose()?;
    let operands = [&x.values.reshape([rows, inputs, 1, 1])?, &weight.values.reshape([outputs, inputs, 1, 1])?];
    Ok(output.wrap(op.run(operands, epilogue.bias, residual.as_ref())?.reshape(shape)?))
}
