//! A weight in 8 or 4 bits, with a scale for each 32 inputs.

use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::kernels;

/// The inputs that share a scale.
pub(crate) const BLOCK: usize = 32;
/// The outputs that are stored side by side. They make one vector of AVX-512, and a whole number of any other.
pub(crate) const PANEL: usize = 16;

/// The size of each value of a [`BlockWeight`]. Its scales add half a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bits {
    /// 256 levels.
    Eight,
    /// 16 levels.
    Four,
}

impl Bits {
    /// Those of [values](BlockWeight::values) of this shape.
    pub(crate) fn of(shape: &[usize]) -> Self {
        if shape.get(2) == Some(&Self::Four.lines()) { Self::Four } else { Self::Eight }
    }

    /// The words that one output has in a block.
    pub(crate) const fn lines(self) -> usize {
        match self {
            Self::Eight => 8,
            Self::Four => 4,
        }
    }

    /// The value that stands for zero.
    pub(crate) const fn zero_point(self) -> u8 {
        match self {
            Self::Eight => 128,
            Self::Four => 8,
        }
    }

    /// The word of a block that has this `input`, and the first of its bits there.
    #[inline(always)]
    pub(crate) const fn place(self, input: usize) -> (usize, usize) {
        let (word, byte) = (input % 8, input / 8);
        (word % self.lines(), 8 * byte + 4 * (word / self.lines()))
    }
}

/// A weight of `[outputs, inputs]` for [`block_linear`](crate::block_linear), in which each 32 inputs of an output have
/// a scale. A clone is cheap.
///
/// Its two tensors are in the order that the kernels read on every processor, so those of a mapped file are used as they
/// lie. Outputs come in panels of 16, and zeros fill up the last panel and the last block.
#[derive(Clone, Debug)]
pub struct BlockWeight {
    values: Tensor,
    scales: Tensor,
    shape: [usize; 2],
    bits: Bits,
}

impl BlockWeight {
    /// Rounds a float weight of `[outputs, inputs]`. One that isn't finite is an error.
    pub fn new(weight: &Tensor, bits: Bits) -> Result<Self> {
        const OP: &str = "BlockWeight::new";
        weight.meta().expect_float(OP, "weight")?;
        let &[outputs @ (1..), inputs @ (1..)] = weight.shape() else {
            return Err(Error::argument(OP, "weight", "shape [outputs, inputs], neither of them 0", weight.shape()));
        };
        let ([values, scales], not_finite) = kernels::round_weight(weight, bits)?;
        if let Some(row) = not_finite {
            return Err(Error::argument(OP, "weight", "finite values", format_args!("another in row {row}")));
        }
        let device = weight.device();
        Ok(Self {
            values: values.to_device(device)?,
            scales: scales.to_device(device)?,
            shape: [outputs, inputs],
            bits,
        })
    }

    /// Takes back the [`values`](Self::values) and the [`scales`](Self::scales) of a weight of this `shape`.
    pub fn from_parts(values: Tensor, scales: Tensor, shape: [usize; 2]) -> Result<Self> {
        const OP: &str = "BlockWeight::from_parts";
        let bits = Bits::of(values.shape());
        let (values_shape, scales_shape) = Self::shapes(shape, bits);
        if values.shape() != values_shape || values.dtype() != DType::U8 || values.is_empty() {
            let expected = format!("u8{values_shape:?} for a weight of {shape:?}");
            return Err(Error::argument(OP, "values", expected, values.meta()));
        }
        if scales.shape() != scales_shape || scales.dtype() != DType::BF16 {
            return Err(Error::argument(OP, "scales", format!("bf16{scales_shape:?}"), scales.meta()));
        }
        Ok(Self { values, scales, shape, bits })
    }

    /// The shapes of the values and the scales, for a weight of `[outputs, inputs]`.
    pub fn shapes([outputs, inputs]: [usize; 2], bits: Bits) -> ([usize; 5], [usize; 3]) {
        let (panels, blocks) = (outputs.div_ceil(PANEL), inputs.div_ceil(BLOCK));
        ([panels, blocks, bits.lines(), PANEL, 4], [panels, blocks, PANEL])
    }

    /// `u8` of `[panels, blocks, 8, 16, 4]`: at `[p, b, i, o, k]`, 128 more than the level of output `16 p + o` and
    /// input `32 b + 8 k + i`.
    ///
    /// In four bits, the values are 8 more than the levels, and `i` ends at 4: the high half of a byte has `i + 4`.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// `bf16` of `[panels, blocks, 16]`: what each level is multiplied by.
    pub fn scales(&self) -> &Tensor {
        &self.scales
    }

    /// The outputs and the inputs.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The size of a value.
    pub fn bits(&self) -> Bits {
        self.bits
    }

    /// The `f32` weight that this stands for.
    pub fn dequantize(&self) -> Result<Tensor> {
        let [outputs, inputs] = self.shape;
        let padded = self.widen(&self.values.permute([0, 3, 1, 2, 4])?, &self.scales.permute([0, 2, 1])?)?;
        padded.narrow(0, 0, outputs)?.narrow(1, 0, inputs)
    }

    /// Some rows of that weight, as an embedding table is read.
    pub fn rows(&self, ids: &[usize]) -> Result<Tensor> {
        let [outputs, inputs] = self.shape;
        if let Some(id) = ids.iter().find(|&&id| id >= outputs) {
            return Err(Error::argument("BlockWeight::rows", "ids", format!("rows below {outputs}"), id));
        }
        if ids.is_empty() {
            return Tensor::zeros([0, inputs], DType::F32, self.values.device());
        }
        let gather = |all: &Tensor, axis: usize| {
            let rows = ids.iter().map(|id| all.at(0, id / PANEL)?.at(axis, id % PANEL));
            Tensor::stack(&rows.collect::<Result<Vec<_>>>()?, 0)
        };
        self.widen(&gather(&self.values, 2)?, &gather(&self.scales, 1)?)?.narrow(1, 0, inputs)
    }

    /// Whole blocks of floats, from values of `[…, blocks, lines, 4]` and scales of `[…, blocks]`.
    fn widen(&self, values: &Tensor, scales: &Tensor) -> Result<Tensor> {
        let mut levels = values.cast(DType::F32)?;
        if self.bits == Bits::Four {
            let high = levels.div(16)?.floor()?;
            levels = Tensor::concat(&[levels.sub(&high.mul(16)?)?, high], -2)?;
        }
        let levels = levels.sub(f64::from(self.bits.zero_point()))?.transpose(-2, -1)?;
        let width = self.scales.shape()[1] * BLOCK;
        let weights = levels.mul(&scales.cast(DType::F32)?.unsqueeze(-1)?.unsqueeze(-1)?)?;
        weights.reshape([weights.len() / width, width])
    }
}
