//! The primitive behind attention, and its shape rule.

use std::ops::Range;

use super::{AttentionOptions, OP, decomposition};
use crate::extend::{Meta, Primitive, apply_one, map_all};
use crate::{DType, Error, Lengths, Result, Tensor};

/// Takes [`AttentionInputs`] in the order of their fields, and gives `[batch, time, heads, the values' width]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attention {
    /// The factor of the dot products.
    pub scale: f64,
    /// How far before its own step a query sees.
    pub before: Option<usize>,
    /// How far after it.
    pub after: Option<usize>,
    /// The sequences along the time axis of the queries and of the keys, unless each is one.
    pub lengths: Option<[Lengths; 2]>,
    /// Whether there is a bias.
    pub has_bias: bool,
    /// The probability that a weight is dropped. There are seeds unless it is 0.
    pub dropout: f64,
    /// Whether a kernel [may round](AttentionOptions::allow_int16) the factors of its products.
    pub allows_int16: bool,
}

/// The inputs of [`Attention`], by name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AttentionInputs<T> {
    /// `[batch, time, heads, width]`
    pub queries: T,
    /// `[batch, key time, key heads, width]`
    pub keys: T,
    /// `[batch, key time, key heads, any width]`
    pub values: T,
    /// `[batch, heads, queries, keys]`, where any size may be 1.
    pub bias: Option<T>,
    /// `u32[batch, time, heads]`, for dropout's [hash](Attention::HASH_FACTORS).
    pub seeds: Option<T>,
}

impl Attention {
    /// `[step, first, second]` of dropout's hash: the golden ratio, and the factors of MurmurHash3's finalizer.
    ///
    /// A hash takes the place of a mask, whose memory would grow with the square of the length. For a query's seed and a
    /// key's number in its sequence it is `seed + key * step`, then `(h ^ h >> 16) * first`, then `(h ^ h >> 13) * second`.
    pub const HASH_FACTORS: [u32; 3] = [0x9e37_79b9, 0x85eb_ca6b, 0xc2b2_ae35];

    pub(super) fn new(options: &AttentionOptions, width: usize, has_bias: bool) -> Result<Self> {
        let scale = options.scale.unwrap_or((width.max(1) as f64).sqrt().recip());
        if !scale.is_finite() {
            return Err(Error::argument(OP, "scale", "a finite number", scale));
        }
        let dropout = options.dropout.as_ref().map_or(0.0, |(rate, _)| *rate);
        if !(0.0..=1.0).contains(&dropout) {
            return Err(Error::argument(OP, "dropout", "a probability", dropout));
        }
        let lengths = match (&options.lengths, &options.key_lengths) {
            (Some(queries), keys) => Some([queries.clone(), keys.as_ref().unwrap_or(queries).clone()]),
            (None, Some(_)) => {
                return Err(Error::argument(OP, "lengths", "some, as the keys have", format_args!("none")));
            }
            (None, None) => None,
        };
        let after = if options.causal { Some(0) } else { options.window };
        Ok(Self {
            scale,
            before: options.window,
            after,
            lengths,
            has_bias,
            dropout,
            allows_int16: options.allows_int16,
        })
    }

    /// Names the inputs.
    pub fn inputs<T: Copy>(&self, inputs: &[T]) -> Result<AttentionInputs<T>> {
        let has_seeds = self.dropout > 0.0;
        let count = 3 + usize::from(self.has_bias) + usize::from(has_seeds);
        if inputs.len() != count {
            return Err(Error::argument(OP, "inputs", format_args!("{count} tensors"), inputs.len()));
        }
        Ok(AttentionInputs {
            queries: inputs[0],
            keys: inputs[1],
            values: inputs[2],
            bias: self.has_bias.then(|| inputs[3]),
            seeds: has_seeds.then(|| inputs[count - 1]),
        })
    }

    /// The steps of each sequence's queries and keys, given the sizes of the two time axes.
    pub fn sequences(&self, time: usize, key_time: usize) -> Vec<(Range<usize>, Range<usize>)> {
        match &self.lengths {
            Some([queries, keys]) => queries.ranges().zip(keys.ranges()).collect(),
            None => vec![(0..time, 0..key_time)],
        }
    }

    /// Dropout keeps the weights whose [hash](Self::HASH_FACTORS) is at least this.
    pub fn dropout_threshold(&self) -> u32 {
        (self.dropout * 2f64.powi(32)) as u32
    }

    /// The factor of the weights that dropout keeps.
    pub fn dropout_scale(&self) -> f64 {
        if self.dropout < 1.0 { (1.0 - self.dropout).recip() } else { 0.0 }
    }

    fn check_lengths(&self, time: usize, key_time: usize) -> Result<()> {
        let Some([queries, keys]) = &self.lengths else { return Ok(()) };
        if queries.len() != keys.len() {
            return Err(Error::argument(OP, "key_lengths", format_args!("{} sequences", queries.len()), keys.len()));
        }
        for (lengths, argument, steps) in [(queries, "queries", time), (keys, "keys", key_time)] {
            if lengths.total() != steps {
                let expected = format!("the {} steps that their lengths add up to", lengths.total());
                return Err(Error::argument(OP, argument, expected, steps));
            }
        }
        Ok(())
    }

    fn check_bias(&self, bias: &Meta, queries: &Meta, key_time: usize) -> Result<()> {
        bias.expect_like(OP, "bias", &bias.with_dtype(queries.dtype))?;
        let [rows, columns] = match &self.lengths {
            Some([queries, keys]) => [queries.longest(), keys.longest()],
            None => [queries.shape[1], key_time],
        };
        let full = [queries.shape[0], queries.shape[2], rows, columns];
        let may_exceed = |axis: usize| axis >= 2 && self.lengths.is_some();
        let fits =
            |(axis, &size): (usize, &usize)| size == 1 || size == full[axis] || (size > full[axis] && may_exceed(axis));
        if bias.rank() != 4 || !bias.shape.iter().enumerate().all(fits) {
            let expected = format!("a shape that broadcasts to [batch, heads, queries, keys] = {full:?}");
            return Err(Error::argument(OP, "bias or mask", expected, &bias.shape));
        }
        Ok(())
    }
}

fn sizes(argument: &str, x: &Meta) -> Result<[usize; 4]> {
    x.shape[..].try_into().map_err(|_| Error::argument(OP, argument, "shape [batch, time, heads, width]", &x.shape))
}

impl Primitive for Attention {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let AttentionInputs { queries, keys, values, bias, seeds } = self.inputs(inputs)?;
        queries.expect_float(OP, "queries")?;
        let [batch, time, heads, width] = sizes("queries", queries)?;
        let [_, key_time, key_heads, _] = sizes("keys", keys)?;
        let [.., value_width] = sizes("values", values)?;
        if width == 0 {
            return Err(Error::argument(OP, "queries", "heads that are at least 1 wide", &queries.shape));
        }
        if heads.checked_rem(key_heads) != Some(0) {
            let expected = format_args!("a number of heads that divides the queries' {heads}");
            return Err(Error::argument(OP, "keys", expected, key_heads));
        }
        keys.expect_like(OP, "keys", &queries.with_shape([batch, key_time, key_heads, width]))?;
        values.expect_like(OP, "values", &queries.with_shape([batch, key_time, key_heads, value_width]))?;
        self.check_lengths(time, key_time)?;
        if let Some(bias) = bias {
            self.check_bias(bias, queries, key_time)?;
        }
        if let Some(seeds) = seeds {
            seeds.expect_like(OP, "key", &Meta::new([batch, time, heads], DType::U32, queries.device))?;
        }
        Ok(vec![queries.with_shape([batch, time, heads, value_width])])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![decomposition::attention(self, self.inputs(inputs)?)?])
    }

    /// Joins the mapped axis with the batch axis.
    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let stacked = map_all(inputs, mapped)?;
        let (count, batch) = (stacked[0].size(0)?, stacked[0].size(1)?);
        let join = |(position, x): (usize, &Tensor)| {
            let is_shared_bias = self.has_bias && position == 3 && !mapped[3] && x.size(1)? == 1;
            if is_shared_bias {
                return Ok(inputs[3].clone());
            }
            x.broadcast_to(x.meta().shape.with(1, batch))?.flatten(0, 1)
        };
        let joined = stacked.iter().enumerate().map(join).collect::<Result<Vec<_>>>()?;
        let y = apply_one(self, &joined.iter().collect::<Vec<_>>())?;
        Ok(vec![y.reshape(y.meta().shape.splice(0, &[count, batch]))?])
    }
}
