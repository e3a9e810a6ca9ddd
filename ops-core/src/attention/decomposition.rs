//! Attention in plain ops.

use std::collections::BTreeMap;

use super::{Attention, AttentionInputs, OP};
use crate::elementwise::Formula;
use crate::{DType, Device, Keep, Result, Tensor};

pub(super) fn attention(op: &Attention, inputs: AttentionInputs<&Tensor>) -> Result<Tensor> {
    if op.lengths.is_some() && !inputs.queries.is_empty() { ragged(op, inputs) } else { dense(op, inputs) }
}

/// The steps of the sequences that have one number of queries and one of keys.
#[derive(Default)]
struct Group {
    sequences: usize,
    query_steps: Vec<i64>,
    key_steps: Vec<i64>,
}

/// Runs sequences of equal lengths as one dense batch, so nothing is padded.
fn ragged(op: &Attention, inputs: AttentionInputs<&Tensor>) -> Result<Tensor> {
    let (batch, time) = (inputs.queries.size(0)?, inputs.queries.size(1)?);
    let mut groups = BTreeMap::<_, Group>::new();
    for (queries, keys) in op.sequences(time, inputs.keys.size(1)?) {
        let group = groups.entry([queries.len(), keys.len()]).or_default();
        group.sequences += 1;
        group.query_steps.extend(queries.map(|step| step as i64));
        group.key_steps.extend(keys.map(|step| step as i64));
    }
    let index = |steps: &[i64]| Tensor::from_vec(steps.to_vec(), [steps.len()], inputs.queries.device());
    let mut results = Vec::new();
    for (&[queries, keys], group) in &groups {
        let (query_steps, key_steps) = (index(&group.query_steps)?, index(&group.key_steps)?);
        let pick = |x: &Tensor, steps: &Tensor, length: usize| {
            x.take(steps, 1)?.reshape([&[batch * group.sequences, length], &x.shape()[2..]].concat())
        };
        let bias = inputs.bias.map(|bias| corner(bias, group.sequences, [queries, keys])).transpose()?;
        let seeds = inputs.seeds.map(|seeds| pick(seeds, &query_steps, queries)).transpose()?;
        let picked = AttentionInputs {
            queries: &pick(inputs.queries, &query_steps, queries)?,
            keys: &pick(inputs.keys, &key_steps, keys)?,
            values: &pick(inputs.values, &key_steps, keys)?,
            bias: bias.as_ref(),
            seeds: seeds.as_ref(),
        };
        let y = dense(op, picked)?;
        results.push(y.reshape([&[batch, group.query_steps.len()], &y.shape()[2..]].concat())?);
    }
    let mut places = vec![0; time];
    for (place, &step) in (0..).zip(groups.values().flat_map(|group| &group.query_steps)) {
        places[step as usize] = place;
    }
    Tensor::concat(&results, 1)?.take(&index(&places)?, 1)
}

/// The bias of a batch in which each item has become `sequences` items of these lengths.
fn corner(bias: &Tensor, sequences: usize, [queries, keys]: [usize; 2]) -> Result<Tensor> {
    let corner = bias.narrow(2, 0, queries.min(bias.size(2)?))?.narrow(3, 0, keys.min(bias.size(3)?))?;
    if bias.size(0)? == 1 {
        return Ok(corner);
    }
    corner.unsqueeze(1)?.broadcast_to(corner.meta().shape.insert(1, sequences))?.flatten(0, 1)
}

fn dense(op: &Attention, inputs: AttentionInputs<&Tensor>) -> Result<Tensor> {
    let AttentionInputs { queries, keys, values, bias, seeds } = inputs;
    let (batch, time, heads) = (queries.size(0)?, queries.size(1)?, queries.size(2)?);
    let (key_time, key_heads) = (keys.size(1)?, keys.size(2)?);
    if queries.is_empty() || keys.is_empty() {
        return Tensor::zeros([batch, time, heads, values.size(3)?], queries.dtype(), queries.device());
    }
    // The heads that share keys become further rows of one matrix, so that the keys aren't repeated.
    let by_key_head = |x: &Tensor| x.reshape([batch, key_heads, heads / key_heads * time, x.size(3)?]);
    let by_head = |x: &Tensor| x.reshape([batch, heads, time, x.size(3)?]);

    let queries = by_key_head(&queries.mul(op.scale)?.transpose(1, 2)?)?;
    let mut scores = by_head(&queries.matmul(&keys.permute([0, 2, 3, 1])?)?)?;
    if let Some(bias) = bias {
        scores = scores.add(bias)?;
    }
    if op.before.is_some() || op.after.is_some() {
        scores = band(op, time, key_time, scores.device())?.select(&scores, f64::NEG_INFINITY)?;
    }
    let may_hide_all = bias.is_some() || time > key_time;
    let mut weights = if may_hide_all { softmax_or_zeros(&scores)? } else { scores.softmax(-1)? };
    if let Some(seeds) = seeds {
        weights = kept(op, seeds, key_time)?.select(&weights.mul(op.dropout_scale())?, 0.0)?;
    }
    by_head(&by_key_head(&weights)?.matmul(&values.transpose(1, 2)?)?)?.transpose(1, 2)
}

/// Whether each query may see each key.
fn band(op: &Attention, queries: usize, keys: usize, device: Device) -> Result<Tensor> {
    let own_steps = Tensor::iota(queries, device)?.add(keys as i64 - queries as i64)?;
    let distance = Tensor::iota(keys, device)?.sub(&own_steps.unsqueeze(1)?)?;
    let reach = |limit: Option<usize>| limit.unwrap_or(usize::MAX).min(queries + keys) as i64;
    distance.ge(-reach(op.before))?.logical_and(&distance.le(reach(op.after))?)
}

fn softmax_or_zeros(scores: &Tensor) -> Result<Tensor> {
    let is_visible = scores.stop_gradient()?.max(Keep(-1))?.ne(f64::NEG_INFINITY)?;
    is_visible.select(&is_visible.select(scores, 0.0)?.softmax(-1)?, 0.0)
}

/// Whether dropout keeps each weight.
fn kept(op: &Attention, seeds: &Tensor, keys: usize) -> Result<Tensor> {
    static KEEPS: Formula<3> = Formula::new(OP, ["seed", "key", "threshold"], |[seed, key, threshold]| {
        let [step, first, second] = Attention::HASH_FACTORS.map(f64::from);
        let hash = seed + key * step;
        let hash = (hash ^ hash.floor_div(f64::from(1 << 16))) * first;
        [((hash ^ hash.floor_div(f64::from(1 << 13))) * second).ge(threshold)]
    });
    let numbers = Tensor::iota(keys, seeds.device())?.cast(DType::U32)?;
    let seeds = seeds.transpose(1, 2)?.unsqueeze(3)?;
    KEEPS.apply([(&seeds).into(), (&numbers).into(), op.dropout_threshold().into()])
}
