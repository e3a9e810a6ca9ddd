//! MPNet: RoBERTa with a learnt bias on the attention between two tokens, by their distance.

use sinew_registry::layers::chain;
use sinew_registry::prelude::*;

use super::bert::{self, Bert, Names};
use super::{Architecture, Input, Network, Top, roberta};
use crate::folder::Settings;
use crate::layers::{Parts, assemble, table};

pub(super) const MPNET: Architecture = Architecture {
    model_type: "mpnet",
    class: "MPNet",
    prefix: "mpnet",
    unused: &["pooler.", "lm_head."],
    input: Input::Text { tokenizer_class: "MPNetTokenizer" },
    build,
};

const NAMES: Names = Names {
    query: "attention.attn.q",
    key: "attention.attn.k",
    value: "attention.attn.v",
    attention_output: "attention.attn.o",
    attention_norm: "attention.LayerNorm",
    ..bert::NAMES
};

const BUCKETS: usize = 32;
/// All greater distances share the last bucket.
const FARTHEST: usize = 128;

fn build(config: &Settings, top: Top) -> Result<Network> {
    config.expect("relative_attention_num_buckets", BUCKETS)?;
    let bert = Bert { token_types: None, padding_id: Some(1), ..Bert::read(config, 30527)? };
    let parts = [("relative_attention_bias", table(BUCKETS, bert.heads)), ("layer", bert.blocks(&NAMES, top))];
    let encoder = assemble("encoder", parts, |x, pass| {
        let buckets = buckets(x.ragged()?.lengths().longest(), pass.device())?;
        let bias = pass.call("relative_attention_bias", &buckets)?.permute([2, 0, 1])?.contiguous()?;
        pass.with_context(&pass.context().clone().with_mask(bias)).run(["layer"], x)
    });
    Ok(roberta::with_top(&bert, chain((bert.embeddings(), encoder.named("encoder"))), "mpnet", top))
}

/// The bucket of each query and key. Half of the buckets are for keys that come after the query.
fn buckets(length: usize, device: Device) -> Result<Tensor> {
    let by_distance: Vec<_> = (0..length).map(bucket).collect();
    let of = |query: usize, key: usize| by_distance[query.abs_diff(key)] + if key > query { BUCKETS / 2 } else { 0 };
    let all = (0..length).flat_map(|query| (0..length).map(move |key| of(query, key) as i64));
    Tensor::from_vec(all.collect(), [length, length], device)
}

/// Short distances have a bucket each. From there on, each bucket starts √2 times as far away as the one before.
fn bucket(distance: usize) -> usize {
    const EXACT: usize = BUCKETS / 4;
    if distance < EXACT {
        return distance;
    }
    EXACT + (distance.min(FARTHEST - 1).pow(2) / EXACT.pow(2)).ilog2() as usize
}
