//! Turning each group of element-wise ops into one program.

use std::collections::HashMap;
use std::sync::Arc;

use sinew_ops_core::Result;
use sinew_ops_core::elementwise::Expr;
use sinew_ops_core::internal::Builder;
use sinew_ops_core::internal::primitives::{Map, MapReduce, Reduce};

use super::graph::{Graph, Node, Value};
use super::group::groups;

/// Longer groups are cut. By then memory traffic no longer matters, and a program's registers should fit the cache.
const MAX_STEPS: usize = 512;

pub(super) fn fuse(graph: &mut Graph) -> Result<()> {
    let (uses, mut fused) = (graph.uses(), Vec::new());
    for group in groups(graph) {
        let (maps, mut others): (Vec<&Node>, Vec<&Node>) =
            group.iter().map(|&position| &graph.nodes[position]).partition(|node| as_map(node).is_some());
        let mut rest = &maps[..];
        while !rest.is_empty() {
            let mut steps = 0;
            let fits = |node: &&&Node| {
                let before = steps;
                steps += as_map(node).map_or(0, |map| map.program().steps().len());
                before == 0 || steps <= MAX_STEPS
            };
            let (part, later) = rest.split_at(rest.iter().take_while(fits).count());
            // Whatever else a group holds is a reduction of one of its values.
            let closes = |reduction: &&Node| part.iter().any(|node| node.outputs.contains(&reduction.inputs[0]));
            let closing = others.iter().take(MAX_STEPS).position(closes).map(|position| others.remove(position));
            fused.push(match (part, closing) {
                ([only], None) => (*only).clone(),
                _ => join(graph, &uses, part, closing)?,
            });
            rest = later;
        }
        fused.extend(others.into_iter().cloned());
    }
    graph.nodes = fused;
    Ok(())
}

fn as_map(node: &Node) -> Option<&Map> {
    node.op.downcast()
}

fn join(graph: &Graph, uses: &[usize], part: &[&Node], closing: Option<&Node>) -> Result<Node> {
    let builder = Builder::new("fused");
    // Each value's expression, and how many of its uses are in this part.
    let (mut known, mut inputs) = (HashMap::<Value, (Expr<'_>, usize)>::new(), Vec::new());
    for (node, map) in part.iter().filter_map(|node| Some((node, as_map(node)?))) {
        let mut tensors = node.inputs.iter().map(|&value| {
            let (expr, inner_uses) = known.entry(value).or_insert_with(|| {
                inputs.push(value);
                (builder.input(graph.metas[value].dtype), 0)
            });
            *inner_uses += 1;
            *expr
        });
        let operands = map.scalars().zip(map.program().inputs());
        let operands = operands.filter_map(|(scalar, &dtype)| {
            scalar.map(|value| builder.constant(value, dtype)).or_else(|| tensors.next())
        });
        let results = builder.inline(map.program(), &operands.collect::<Vec<_>>())?;
        known.extend(node.outputs.iter().zip(results).map(|(&value, expr)| (value, (expr, 0))));
    }

    let reduced = closing.map(|reduction| reduction.inputs[0]);
    let escapes = |value: &Value| uses[*value] > known[value].1 + usize::from(reduced == Some(*value));
    let stored: Vec<Value> = part.iter().flat_map(|node| node.outputs.iter().copied()).filter(escapes).collect();
    let map = Map::new(builder.finish(&reduced.iter().chain(&stored).map(|value| known[value].0).collect::<Vec<_>>())?);
    Ok(match closing.and_then(|reduction| Some((reduction.op.downcast::<Reduce>()?.clone(), reduction.outputs[0]))) {
        Some((reduce, total)) => {
            Node::new(Arc::new(MapReduce { map, reduce }), inputs, [&[total], &stored[..]].concat())
        }
        None => Node::new(Arc::new(map), inputs, stored),
    })
}
