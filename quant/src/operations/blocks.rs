//! Floats times a weight in blocks.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Meta, Primitive, apply_one};
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Keep, Result, Tensor};
use smallvec::SmallVec;

use super::dynamic::MAX_GROUP_SUM;
use super::narrow;
use crate::block_weight::BLOCK;
use crate::{Bits, BlockWeight, kernels};

/// What a block's largest sum of four is scaled to. Rounding adds up to a half to each of them.
pub(crate) const LARGEST_SUM: f32 = MAX_GROUP_SUM - 2.0;

/// `x · weightᵀ` and its epilogue, for float `x` of `[…, inputs]`.
///
/// Each 32 elements of a row are rounded to bytes with a scale of their own, so the few huge activations of a language
/// model cost only their neighbours precision. The scale is as fine as AVX2's fastest instructions allow without
/// saturating. A row's result depends on no other row, and is NaN if the row isn't finite. Derivatives pass straight
/// through the rounding.
///
/// ```
/// use sinew_quant::ops::fusion::Epilogue;
/// use sinew_quant::{Bits, BlockWeight, Tensor, block_linear, cpu};
///
/// let weight = BlockWeight::new(&Tensor::new([[1.0f32, -1.0], [0.2, 0.4]], cpu())?, Bits::Eight)?;
/// let y = block_linear(&Tensor::new([0.5f32, 2.0], cpu())?, &weight, Epilogue::new())?;
/// assert_eq!(format!("{y:.1}"), "[-1.5, 0.9]");
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn block_linear(x: &Tensor, weight: &BlockWeight, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let inputs: SmallVec<[_; 6]> = [x, weight.values(), weight.scales()].into_iter().chain(epilogue.terms()).collect();
    apply_one(&BlockLinear { shape: weight.shape(), bits: weight.bits(), steps: epilogue.steps() }, &inputs)
}

/// Takes `x`, the values and the scales of a [`BlockWeight`], and the terms of its epilogue.
#[derive(Clone, Debug, PartialEq)]
struct BlockLinear {
    shape: [usize; 2],
    bits: Bits,
    steps: Epilogue<'static, ()>,
}

impl Primitive for BlockLinear {
    fn name(&self) -> &'static str {
        "block_linear"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let (name, x) = (self.name(), inputs[0]);
        let [outputs, width] = self.shape;
        x.expect_float(name, "x")?;
        if x.shape.last() != Some(&width) {
            return Err(Error::argument(name, "x", format_args!("rows of {width} numbers"), x));
        }
        narrow::infer(name, x, outputs, self.steps.with_terms(inputs[3..].iter().copied()))
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        narrow::run(inputs[0], self.steps.with_terms(inputs[3..].iter().copied()), |epilogue| {
            kernels::block_linear(inputs[0], [inputs[1], inputs[2]], self.bits, epilogue, &outputs[0])
        })
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = inputs[0];
        // A decomposition is given its half-precision inputs in `f32`.
        let scales = inputs[2].cast(DType::BF16)?;
        let weight = BlockWeight::from_parts(inputs[1].clone(), scales, self.shape)?.dequantize()?;
        let epilogue = self.steps.with_terms(inputs[3..].iter().copied());
        Ok(vec![rounded(x)?.linear_with(&weight.cast(x.dtype())?, epilogue)?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        narrow::batch(self, self.steps, inputs, mapped)
    }
}

/// `x` as the kernel rounds it, with the derivatives of `x`.
fn rounded(x: &Tensor) -> Result<Tensor> {
    static ROUND: Formula<3> = Formula::new("block_linear", ["x", "still", "largest"], |[x, still, largest]| {
        let scale = (largest / f64::from(LARGEST_SUM)).max(f64::from(f32::MIN_POSITIVE));
        [(still * (1.0 / scale)).round() * scale + (x - still)]
    });
    let width = x.size(-1)?;
    let (rows, padded_width) = (x.len() / width, width.next_multiple_of(BLOCK));
    let padded = x.widen()?.reshape([rows, width])?.pad([(0, 0), (0, padded_width - width)], 0)?;
    // The four numbers that AVX2 adds in 16 bits lie along the middle axis.
    let blocks = padded.reshape([padded.len() / BLOCK, 2, 4, 4])?;
    let still = blocks.stop_gradient()?;
    let sums = still.relu()?.sum(Keep(2))?.maximum(&still.neg()?.relu()?.sum(Keep(2))?)?;
    let largest = sums.max(Keep([1, 3]))?;
    let blocks = ROUND.apply([&blocks, &still, &largest].map(Into::into))?;
    blocks.reshape([rows, padded_width])?.narrow(1, 0, width)?.reshape(x.shape())?.cast(x.dtype())
}
