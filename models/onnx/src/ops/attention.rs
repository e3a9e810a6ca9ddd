//! Attention and rotary positions.

use sinew_ops_core::{AttentionOptions, DType, Error, Keep, Result, Tensor};

use super::{Op, along, dims, many, one, size};
use crate::attributes::{Attributes, missing, unsupported};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[("Attention", 7, attention), ("RotaryEmbedding", 4, rotary)];

/// `x` as `[batch, heads, time, width]`. It is that already, or `[batch, time, heads × width]`.
fn split_heads(x: &Tensor, heads: Option<usize>) -> Result<Tensor> {
    let Ok([batch, time, width]) = dims(x) else { return dims::<4>(x).map(|_| x.clone()) };
    let heads = heads.ok_or_else(|| missing("num_heads"))?;
    x.reshape([batch, time, heads, width / heads])?.transpose(1, 2)
}

/// Undoes what [`split_heads`] did to `like`.
fn join_heads(y: Tensor, like: &Tensor) -> Result<Tensor> {
    if like.rank() == 3 { y.transpose(1, 2)?.flatten(2, 3) } else { Ok(y) }
}

struct Attention {
    query_heads: Option<usize>,
    key_heads: Option<usize>,
    scale: Option<f64>,
    cap: f64,
    /// How far before and after its own position a query sees.
    reach: [Option<i64>; 2],
    /// After which step the scores are an output, if they are one.
    shown: Option<usize>,
}

fn attention(attributes: &Attributes) -> Result<Kernel> {
    // The softmax is always taken in 32 bits or more.
    attributes.ignore(&["softmax_precision"]);
    let window = |name: &str| Ok::<_, Error>(attributes.int(name)?.filter(|&size| size >= 0));
    let (left, right) = (window("left_window_size")?, window("right_window_size")?);
    let shown = attributes.int_or("qk_matmul_output_mode", 0)?;
    if !(0..=3).contains(&shown) {
        return Err(unsupported("qk_matmul_output_mode", shown));
    }
    let attention = Attention {
        query_heads: attributes.count("q_num_heads")?,
        key_heads: attributes.count("kv_num_heads")?,
        scale: attributes.float("scale")?,
        cap: attributes.float_or("softcap", 0.0)?,
        reach: [left, if attributes.flag("is_causal", false)? { Some(0) } else { right }],
        shown: (attributes.outputs > 3).then_some(shown as usize),
    };
    many(move |inputs| attention.run(inputs))
}

impl Attention {
    fn run(&self, inputs: &Inputs) -> Result<Vec<Tensor>> {
        let given = inputs.get(0)?;
        let with_past = |new: usize, past: usize| {
            let new = split_heads(&inputs.get(new)?, self.key_heads)?;
            inputs.maybe(past)?.map_or(Ok(new.clone()), |past| Tensor::concat(&[past, new], 2))
        };
        let (keys, values) = (with_past(1, 4)?, with_past(2, 5)?);
        let dtype = given.dtype().computed_in();
        let queries = split_heads(&given, self.query_heads)?.cast(dtype)?;
        let operands = [queries, keys.cast(dtype)?, values.cast(dtype)?];
        let bias = self.bias(inputs, operands[0].shape()[2], keys.shape()[2], dtype)?;
        let (y, scores) = match self.shown.is_none() && self.cap == 0.0 {
            true => (self.fused(&operands, bias)?, None),
            false => self.in_steps(&operands, bias)?,
        };
        let mut outputs = vec![join_heads(y, &given)?.cast(given.dtype())?, keys, values];
        outputs.extend(scores.map(|scores| scores.cast(given.dtype())).transpose()?);
        Ok(outputs)
    }

    fn fused(&self, [queries, keys, values]: &[Tensor; 3], bias: Option<Tensor>) -> Result<Tensor> {
        let options = AttentionOptions::new().scale(self.scale);
        let options = bias.iter().fold(options, AttentionOptions::bias);
        queries.transpose(1, 2)?.attention(&keys.transpose(1, 2)?, &values.transpose(1, 2)?, &options)?.transpose(1, 2)
    }

    /// The result, and the scores that were asked for.
    fn in_steps(
        &self,
        [queries, keys, values]: &[Tensor; 3],
        bias: Option<Tensor>,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let [_, heads, _, width] = dims(queries)?;
        let owners = Tensor::iota(heads, keys.device())?.floor_div(heads / keys.shape()[1].max(1))?;
        let scale = self.scale.unwrap_or((width as f64).powf(-0.5));
        let raw = queries.matmul(&keys.take(&owners, 1)?.t()?)?.mul(scale)?;
        let capped = if self.cap == 0.0 { raw.clone() } else { raw.div(self.cap)?.tanh()?.mul(self.cap)? };
        let biased = bias.map_or(Ok(capped.clone()), |bias| capped.add(&bias))?;
        let sees_nothing = biased.max(Keep(-1))?.eq(f64::NEG_INFINITY)?;
        let weights = sees_nothing.select(0.0, &sees_nothing.select(0.0, &biased)?.softmax(-1)?)?;
        let y = weights.matmul(&values.take(&owners, 1)?)?;
        Ok((y, self.shown.map(|step| [&raw, &capped, &biased, &weights][step].clone())))
    }

    /// The mask, the window and the numbers of valid keys as one term of the scores.
    fn bias(&self, inputs: &Inputs, queries: usize, keys: usize, dtype: DType) -> Result<Option<Tensor>> {
        let device = inputs.device();
        let mut bias = inputs.maybe(3)?.map(|mask| additive(&mask, keys, dtype)).transpose()?;
        let valid = inputs.maybe(6)?.map(|counts| along(&counts, 0, 4)).transpose()?;
        let offset = match (inputs.maybe(4)?, &valid) {
            (None, Some(valid)) => valid.sub(queries)?,
            (past, _) => Tensor::new(past.map_or(Ok(0), |past| past.size(2))? as i64, device)?,
        };
        let positions = Tensor::iota(keys, device)?;
        let ahead = || positions.sub(&Tensor::iota(queries, device)?.unsqueeze(1)?.add(&offset)?);
        let limits = [
            self.reach[0].map(|left| ahead()?.ge(-left)),
            self.reach[1].map(|right| ahead()?.le(right)),
            valid.map(|valid| positions.lt(&valid)),
        ];
        for is_seen in limits.into_iter().flatten() {
            let term = additive(&is_seen?, keys, dtype)?;
            bias = Some(bias.map_or(Ok(term.clone()), |bias| bias.add(&term))?);
        }
        Ok(bias)
    }
}

/// A mask as a term of the scores. It hides the keys past its end.
fn additive(mask: &Tensor, keys: usize, dtype: DType) -> Result<Tensor> {
    let term = if mask.dtype() == DType::Bool { mask.select(0.0, f64::NEG_INFINITY)? } else { mask.clone() };
    let missing = keys.saturating_sub(term.size(-1)?);
    let mut widths = vec![(0, 0); term.rank()];
    widths[term.rank() - 1].1 = missing;
    super::pad::with_constant(&term.cast(dtype)?, widths, f64::NEG_INFINITY.into())
}

fn rotary(attributes: &Attributes) -> Result<Kernel> {
    let heads = attributes.int("num_heads")?.filter(|&heads| heads > 0).map(|heads| heads as usize);
    let turned = size("rotary_embedding_dim", attributes.int_or("rotary_embedding_dim", 0)?)?;
    let is_interleaved = attributes.flag("interleaved", false)?;
    one(move |inputs| {
        let given = inputs.get(0)?;
        let x = split_heads(&given, heads)?;
        let half = if turned == 0 { x.shape()[3] / 2 } else { turned / 2 };
        let table = |position: usize| {
            let all = inputs.get(position)?;
            inputs.maybe(3)?.map_or(Ok(all.clone()), |steps| all.take(&steps, 0))?.narrow(-1, 0, half)?.unsqueeze(1)
        };
        let (cos, sin) = (table(1)?, table(2)?);
        let head = x.narrow(3, 0, 2 * half)?;
        let (a, b) = match is_interleaved {
            true => (head.slice_step(3, 0.., 2)?, head.slice_step(3, 1.., 2)?),
            false => (head.narrow(3, 0, half)?, head.narrow(3, half, half)?),
        };
        let real = formula!(|a, b, cos, sin| a * cos - b * sin; &a, &b, &cos, &sin)?;
        let imaginary = formula!(|a, b, cos, sin| a * sin + b * cos; &a, &b, &cos, &sin)?;
        let pairs = Tensor::stack(&[real, imaginary], if is_interleaved { 4 } else { 3 })?.flatten(3, 4)?;
        join_heads(Tensor::concat(&[pairs, x.slice(3, 2 * half as isize..)?], 3)?, &given)
    })
}
