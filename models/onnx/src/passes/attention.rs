//! Recognising `softmax(queries · keys * scale + bias) · values`.

use sinew_layers::cpu;
use sinew_ops_core::extend::broadcast_shapes;
use sinew_ops_core::{AttentionOptions, DType, Result, Tensor};

use super::idioms::View;
use super::terms::Term;
use super::{Meaning, Values, liveness};
use crate::ops::{self, normalize};
use crate::plan::{Block, Id, Node};
use crate::run::Inputs;

/// A bias below this hides its key, whatever the score.
const HIDDEN: f32 = -1e30;

/// It takes the queries, the transposed keys, the values and any bias.
#[derive(Clone, Copy)]
struct Attention {
    scale: f64,
    /// Those of the softmax.
    axis: i64,
    flattens: bool,
}

pub(super) fn replace(block: &mut Block, values: &Values) -> Result<()> {
    let producers = liveness::producers(block);
    for position in 0..block.nodes.len() {
        let view = View { nodes: &block.nodes, producers: &producers, values };
        let node = &block.nodes[position];
        if let Some((attention, inputs)) = recognize(&view, node) {
            let kernel = ops::one(move |inputs| attention.run(inputs))?;
            block.nodes[position] = Node::new(node.label.clone(), kernel, inputs, node.outputs.clone());
        }
    }
    Ok(())
}

fn recognize(view: &View, node: &Node) -> Option<(Attention, Vec<Option<Id>>)> {
    let (Meaning::MatMul, &[Some(weights), values]) = (&node.meaning, &node.inputs[..]) else { return None };
    let (&Meaning::Softmax { axis, flattens }, &[Some(scores)]) = view.source(weights)? else { return None };
    let readings = match view.term(scores) {
        Term::Sum(a, b) => vec![(a, Some(b)), (b, Some(a))],
        _ => vec![(scores, None)],
    };
    readings.into_iter().find_map(|(scaled, bias)| {
        let (products, scale) = if let Term::Scaled(x, scale) = view.term(scaled) { (x, scale) } else { (scaled, 1.0) };
        let (Meaning::MatMul, &[queries, keys]) = view.source(products)? else { return None };
        Some((Attention { scale, axis, flattens }, vec![queries, keys, values, bias]))
    })
}

impl Attention {
    fn run(self, inputs: &Inputs) -> Result<Tensor> {
        let (queries, keys, values) = (inputs.get(0)?, inputs.get(1)?, inputs.get(2)?);
        let bias = inputs.maybe(3)?;
        if !self.suits_kernel([&queries, &keys, &values], bias.as_ref())? {
            let scores = queries.matmul(&keys)?.mul(self.scale)?;
            let scores = bias.map_or(Ok(scores.clone()), |bias| scores.add(&bias))?;
            return normalize::over_axis(&scores, self.axis, self.flattens, normalize::softmax)?.matmul(&values);
        }
        let options = bias.iter().fold(AttentionOptions::new().scale(self.scale), AttentionOptions::bias);
        let time_first = |x: &Tensor| x.transpose(-3, -2);
        time_first(&time_first(&queries)?.attention(&time_first(&keys.t()?)?, &time_first(&values)?, &options)?)
    }

    /// Whether the fused kernel gives what the nodes would.
    fn suits_kernel(self, [queries, keys, values]: [&Tensor; 3], bias: Option<&Tensor>) -> Result<bool> {
        let rank = queries.rank();
        let is_like_queries = |x: &Tensor| x.rank() == rank && x.shape()[..rank - 2] == queries.shape()[..rank - 2];
        let is_plain = rank >= 3 && is_like_queries(keys) && is_like_queries(values) && !keys.is_empty();
        let is_over_keys = self.axis == -1 || self.axis == rank as i64 - 1;
        let has_kernel = queries.dtype() == DType::F32 && queries.device() == cpu();
        if !(is_plain && is_over_keys && has_kernel && self.scale.is_finite() && self.scale > 0.0) {
            return Ok(false);
        }
        let Some(bias) = bias else { return Ok(true) };
        let scores = queries.meta().shape.with(rank - 1, keys.shape()[rank - 1]);
        let fits = broadcast_shapes(&scores, bias.shape()).is_some_and(|shape| shape == scores);
        // The kernel gives zeros for a query that sees no key, where a softmax gives NaN or the mean of all values.
        Ok(fits
            && bias.rank() > 0
            && !bias.is_empty()
            && bias.tracer().is_none()
            && bias.max(-1)?.min(..)?.item::<f32>()? > HIDDEN)
    }
}
