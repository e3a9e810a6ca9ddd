//! Scaled dot-product attention.

mod decomposition;
mod options;
mod primitive;

pub use self::options::AttentionOptions;
pub use self::primitive::{Attention, AttentionInputs};
use crate::extend::{apply_one, broadcast_shapes};
use crate::{DType, Error, Result, Tensor};

const OP: &str = "attention";

/// # Attention
impl Tensor {
    /// `softmax(self · keysᵀ · scale + bias) · values` for each head, where this tensor holds the queries.
    ///
    /// All three are `[…, time, heads, width]`, with the same leading axes, and views are read in place. Keys and values
    /// may have another number of steps than the queries, and fewer heads, which then each serve a run of query heads.
    /// The result has the queries' shape with the values' width. A query that sees no key gives zeros.
    ///
    /// ```
    /// use sinew_ops_core::{AttentionOptions, Tensor};
    ///
    /// let x = Tensor::zeros([3, 1, 4], sinew_ops_core::DType::F32, sinew_ops_cpu::cpu())?;
    /// let values = Tensor::new([[[2.0f32]], [[4.0]], [[12.0]]], x.device())?;
    /// let means = x.attention(&x, &values, &AttentionOptions::new().causal(true))?;
    /// assert_eq!(means.to_vec::<f32>()?, [2.0, 3.0, 6.0]);
    /// # Ok::<(), sinew_ops_core::Error>(())
    /// ```
    pub fn attention(&self, keys: &Self, values: &Self, options: &AttentionOptions) -> Result<Self> {
        let Some((leading, &[time, heads, width])) = self.shape().split_last_chunk() else {
            return Err(Error::argument(OP, "queries", "shape […, time, heads, width]", self.shape()));
        };
        let queries = as_batch(self, "queries", leading)?;
        let keys = as_batch(keys, "keys", leading)?;
        let values = as_batch(values, "values", leading)?;
        let bias = bias_with_mask(options, self)?.map(|bias| batch_of_biases(&bias, leading)).transpose()?;
        let op = Attention::new(options, width, bias.is_some())?;
        let seeds = match &options.dropout {
            Some((_, key)) if op.dropout > 0.0 => Some(key.bits(&queries.shape()[..3], DType::U32)?),
            _ => None,
        };
        let inputs: Vec<_> = [&queries, &keys, &values].into_iter().chain(&bias).chain(&seeds).collect();
        apply_one(&op, &inputs)?.reshape([leading, &[time, heads, values.shape()[3]]].concat())
    }
}

/// `x` with its `leading` axes as one.
fn as_batch(x: &Tensor, argument: &str, leading: &[usize]) -> Result<Tensor> {
    match x.shape().strip_prefix(leading) {
        Some(&[time, heads, width]) => x.reshape([leading.iter().product(), time, heads, width]),
        _ => {
            let expected = format!("[time, heads, width] after the queries' leading axes {leading:?}");
            Err(Error::argument(OP, argument, expected, x.shape()))
        }
    }
}

/// The bias, with `-inf` where the mask is false.
fn bias_with_mask(options: &AttentionOptions, queries: &Tensor) -> Result<Option<Tensor>> {
    let Some(mask) = &options.mask else { return Ok(options.bias.clone()) };
    if mask.dtype() != DType::Bool {
        return Err(Error::argument(OP, "mask", "dtype bool", mask.dtype()));
    }
    let bias = match &options.bias {
        Some(bias) => bias.clone(),
        None => Tensor::zeros([], queries.dtype(), queries.device())?,
    };
    mask.select(&bias, f64::NEG_INFINITY).map(Some).map_err(|error| error.within(OP))
}

/// `bias` as `[batch or 1, heads, queries, keys]`.
fn batch_of_biases(bias: &Tensor, leading: &[usize]) -> Result<Tensor> {
    let (own_leading, last) = bias.shape().split_at(bias.rank().saturating_sub(3));
    if broadcast_shapes(own_leading, leading).is_none_or(|shape| *shape != *leading) {
        let expected = format!("[heads, queries, keys] after axes that broadcast to {leading:?}");
        return Err(Error::argument(OP, "bias or mask", expected, bias.shape()));
    }
    if own_leading.iter().all(|&size| size == 1) {
        return bias.reshape([&[1; 4][last.len()..], last].concat());
    }
    bias.broadcast_to([leading, last].concat())?.flatten(0, leading.len() - 1)
}
