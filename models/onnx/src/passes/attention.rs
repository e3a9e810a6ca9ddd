//! Replacing attention that is spelt out with one node.

use sinew_ops_core::internal::SpeltAttention;
use sinew_ops_core::{Result, Tensor};

use super::idioms::View;
use super::{Meaning, Values, liveness};
use crate::ops::{self, normalize};
use crate::plan::{Block, Id, Node};
use crate::run::Inputs;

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
    let SpeltAttention { queries, keys, values, bias, scale } =
        SpeltAttention::recognize(*node.outputs.first()?, &|id| view.term(id))?;
    let (&Meaning::Softmax { axis, flattens }, _) = view.source((*node.inputs.first()?)?)? else { return None };
    Some((Attention { scale, axis, flattens }, vec![Some(queries), Some(keys), Some(values), bias]))
}

impl Attention {
    fn run(self, inputs: &Inputs) -> Result<Tensor> {
        let (queries, keys, values) = (&inputs.get(0)?, &inputs.get(1)?, &inputs.get(2)?);
        let bias = inputs.maybe(3)?;
        let attention = SpeltAttention { queries, keys, values, bias: bias.as_ref(), scale: self.scale };
        let is_over_keys = self.axis == -1 || self.axis == queries.rank() as i64 - 1;
        if is_over_keys && let Some(result) = attention.fused()? {
            return Ok(result);
        }
        normalize::over_axis(&attention.scores()?, self.axis, self.flattens, normalize::softmax)?.matmul(values)
    }
}
