//! Moving the steps after a matmul or a convolution into its epilogue.

use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::{Activation, Role};
use sinew_ops_core::internal::primitives::{Conv, ConvRole, Map, MatMul};
use sinew_ops_core::internal::{Bilinear, Binary, Step, Unary};

use super::graph::{Graph, Node, Value};

/// Each step that is absorbed becomes the longer op. The shorter one is left without uses, and pruned.
pub(super) fn absorb(graph: &mut Graph) {
    if !graph.nodes.iter().any(|node| node.op.downcast::<MatMul>().is_some() || node.op.downcast::<Conv>().is_some()) {
        return;
    }
    let (uses, producers) = (graph.uses(), graph.producers());
    for position in 0..graph.nodes.len() {
        let next = &graph.nodes[position];
        let mut sole_inputs = next.inputs.iter().filter(|&&input| uses[input] == 1);
        let extended = sole_inputs.find_map(|&input| {
            let first = &graph.nodes[producers[input]?];
            match first.op.downcast::<Conv>() {
                // The gradient of a weight is better joined with the optimizer's step.
                Some(conv) => (conv.role != ConvRole::Weight).then(|| extend(graph, conv, first, next))?,
                None => extend(graph, first.op.downcast::<MatMul>()?, first, next),
            }
        });
        if let Some(extended) = extended {
            graph.nodes[position] = extended;
        }
    }
    graph.prune();
}

/// One node for `first`, whose op is `op`, and `next`.
fn extend(graph: &Graph, op: &impl Bilinear, first: &Node, next: &Node) -> Option<Node> {
    let result = first.outputs[0];
    let term = next.inputs.iter().copied().find(|&input| input != result);
    let role = role(graph, op, next.op.downcast()?, result, term)?;
    Role::after(&op.epilogue()).fuse(role)?;
    let longer = op.with_epilogue(match role {
        Role::Scale => op.epilogue().scale(&()),
        Role::Bias => op.epilogue().bias(&()),
        Role::Residual => op.epilogue().residual(&()),
        Role::Activation(activation) => op.epilogue().activation(activation),
        _ => return None,
    });
    let inputs: Vec<Value> = first.inputs.iter().copied().chain(term).collect();
    // The op's own shape rule says whether it can take the term.
    let metas: Vec<&Meta> = inputs.iter().map(|&input| &graph.metas[input]).collect();
    longer.infer(&metas).ok()?;
    Some(Node::new(Arc::new(longer), inputs, next.outputs.clone()))
}

/// What `map` does to the `result` of `op`, with `term` as its other operand if it has one.
fn role(graph: &Graph, op: &impl Bilinear, map: &Map, result: Value, term: Option<Value>) -> Option<Role> {
    let shape = &graph.metas[result].shape[..];
    let Some(term) = term else {
        let is_relu = matches!(only_step(map), Some(Step::Unary(Unary::Relu, _)));
        return if is_relu { Some(Activation::Relu) } else { map.activation() }.map(Role::Activation);
    };
    let term_shape = &graph.metas[term].shape[..];
    let is_per_channel = op.channel_axis(shape.len()) + 1 == shape.len() && term_shape.len() == 1;
    match only_step(map)? {
        Step::Binary(_, x, y) if x == y || map.program().inputs().len() != 2 => None,
        Step::Binary(Binary::Add, ..) if term_shape == shape => Some(Role::Residual),
        Step::Binary(Binary::Add, ..) if is_per_channel => Some(Role::Bias),
        Step::Binary(Binary::Mul, ..) if is_per_channel => Some(Role::Scale),
        _ => None,
    }
}

/// The step of a program that does nothing but apply it to its tensors.
fn only_step(map: &Map) -> Option<Step> {
    let ((last, _), others) = map.program().steps().split_last()?;
    let plain =
        others.iter().all(|(step, _)| matches!(step, Step::Input(_))) && map.scalars().all(|scalar| scalar.is_none());
    (plain && map.program().outputs() == [others.len()]).then_some(*last)
}
