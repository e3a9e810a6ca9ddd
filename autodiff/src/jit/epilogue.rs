//! Moving a bias, a residual and a ReLU into the matrix product before them.

use std::sync::Arc;

use sinew_ops_core::internal::primitives::{Map, MatMul};
use sinew_ops_core::internal::{Binary, Step, Unary};

use super::graph::{Graph, Node, Value};

/// Each step that is absorbed becomes the longer product. The shorter one is left without uses, and pruned.
pub(super) fn absorb(graph: &mut Graph) {
    let (uses, producers) = (graph.uses(), graph.producers());
    for position in 0..graph.nodes.len() {
        let node = &graph.nodes[position];
        let extended = node
            .inputs
            .iter()
            .filter(|&&input| uses[input] == 1)
            .find_map(|&input| extend(graph, &graph.nodes[producers[input]?], node));
        if let Some(extended) = extended {
            graph.nodes[position] = extended;
        }
    }
    graph.prune();
}

fn extend(graph: &Graph, product: &Node, next: &Node) -> Option<Node> {
    let (mut op, mut inputs) = (product.op.downcast::<MatMul>().filter(|op| !op.relu)?.clone(), product.inputs.clone());
    let shape = |value: Value| &graph.metas[value].shape[..];
    let result = product.outputs[0];
    match (only_step(next.op.downcast()?)?, &next.inputs[..]) {
        (Step::Unary(Unary::Relu, _), [_]) => op.relu = true,
        (Step::Binary(Binary::Add, x, y), &[first, second]) if x != y && shape(result).len() == 2 && !op.residual => {
            let term = if first == result { second } else { first };
            if shape(term) == shape(result) {
                op.residual = true;
            } else if shape(term) == &shape(result)[1..] && !op.bias {
                op.bias = true;
            } else {
                return None;
            }
            inputs.push(term);
        }
        _ => return None,
    }
    Some(Node::new(Arc::new(op), inputs, next.outputs.clone()))
}

/// The step of a program that does nothing but apply it to its tensors.
fn only_step(map: &Map) -> Option<Step> {
    let ((last, _), others) = map.program().steps().split_last()?;
    let plain =
        others.iter().all(|(step, _)| matches!(step, Step::Input(_))) && map.scalars().all(|scalar| scalar.is_none());
    (plain && map.program().outputs() == [others.len()]).then_some(*last)
}
