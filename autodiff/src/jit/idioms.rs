//! Replacing what a function spells out, such as layer norm, GELU and attention, with one op.

use std::collections::HashMap;
use std::sync::Arc;

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::fusion::Activation;
use sinew_ops_core::internal::{SpeltAttention, Term};
use sinew_ops_core::{Result, Tensor};

use super::graph::{Graph, Node, Value};
use super::stage::stage;
use super::terms::term;

/// Every idiom has one of these ops. Looking for them takes a fraction of the time that matching does.
const TELLING_OPS: [&str; 5] = ["sqrt", "erf", "sigmoid", "tanh", "softmax"];

/// The last node of each idiom becomes the whole, and the others are pruned.
pub(super) fn replace(graph: &mut Graph) -> Result<()> {
    if !graph.ops().any(|op| TELLING_OPS.contains(&op)) {
        return Ok(());
    }
    let terms = graph.nodes.iter().map(|node| term(graph, node).unwrap_or(Term::Other)).collect();
    let view = View { graph, uses: graph.uses(), producers: graph.producers(), terms };
    let mut wholes = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        let [output] = node.outputs[..] else { continue };
        let whole = view.recognize(output)?.filter(|whole| view.leaves_nothing_in_use(whole));
        wholes.extend(whole.map(|whole| (position, whole)));
    }
    wholes.into_iter().for_each(|(position, whole)| graph.nodes[position] = whole);
    graph.prune();
    Ok(())
}

/// A graph, seen from its values.
struct View<'a> {
    graph: &'a Graph,
    uses: Vec<usize>,
    producers: Vec<Option<usize>>,
    /// For each node.
    terms: Vec<Term>,
}

impl View<'_> {
    fn producer(&self, value: Value) -> Option<&Node> {
        self.producers[value].map(|position| &self.graph.nodes[position])
    }

    fn term(&self, value: Value) -> Term {
        self.producers[value].map_or(Term::Other, |position| self.terms[position])
    }

    /// One node that gives `value`.
    fn recognize(&self, value: Value) -> Result<Option<Node>> {
        let terms = |value| self.term(value);
        if let Some(Term::Activated(x, activation)) = Term::recognize(value, &terms) {
            return Ok(Some(Node::new(activation_op(activation, &self.graph.metas[x])?, vec![x], vec![value])));
        }
        let attention = || {
            let SpeltAttention { queries, keys, values, bias, scale } = SpeltAttention::recognize(value, &terms)?;
            Some((Kind::Attention { scale }, [queries, keys, values].into_iter().chain(bias).collect()))
        };
        Ok(self.layer_norm(value).or_else(attention).map(|(kind, inputs)| {
            Node::new(Arc::new(Idiom { kind, output: self.graph.metas[value].clone() }), inputs, vec![value])
        }))
    }

    /// A layer norm and its inputs: `x`, then any weight, then any bias.
    fn layer_norm(&self, value: Value) -> Option<(Kind, Vec<Value>)> {
        let row = self.graph.metas[value].shape.last()?;
        let vector_last = |a: Value, b: Value| {
            [(a, b), (b, a)].into_iter().filter(move |&(_, vector)| self.graph.metas[vector].shape[..] == [*row])
        };
        let plain = |norm: Value| match Term::recognize(norm, &|value| self.term(value))? {
            Term::Normalized(x, eps) if self.graph.metas[x] == self.graph.metas[value] => Some((eps, vec![x])),
            _ => None,
        };
        let then = |(eps, inputs): (f64, Vec<Value>), vector| (eps, [inputs, vec![vector]].concat());
        let weighted = |product: Value| match self.term(product) {
            Term::Product(a, b) => vector_last(a, b).find_map(|(norm, weight)| Some(then(plain(norm)?, weight))),
            _ => None,
        };
        let (eps, inputs) = match self.term(value) {
            Term::Sum(a, b) => vector_last(a, b).find_map(|(product, bias)| Some(then(weighted(product)?, bias)))?,
            _ => weighted(value).or_else(|| plain(value))?,
        };
        Some((Kind::LayerNorm { eps }, inputs))
    }

    /// Whether only the idiom reads the values inside it. If a gradient does too, they would be computed twice.
    fn leaves_nothing_in_use(&self, whole: &Node) -> bool {
        let mut inner_uses = HashMap::<Value, usize>::new();
        let mut waiting = whole.outputs.clone();
        while let Some(value) = waiting.pop() {
            let inputs = self.producer(value).into_iter().flat_map(|node| &node.inputs);
            for &input in inputs.filter(|input| !whole.inputs.contains(input)) {
                let count = inner_uses.entry(input).or_default();
                *count += 1;
                waiting.extend((*count == 1).then_some(input));
            }
        }
        inner_uses.iter().all(|(&value, &count)| self.uses[value] == count)
    }
}

/// The ordinary op, which later passes can move into an epilogue.
fn activation_op(activation: Activation, x: &Meta) -> Result<Arc<dyn Primitive>> {
    let (mut graph, _) = stage("jit", |x| activation.apply(x), &Tensor::zeros([0], x.dtype, x.device)?)?;
    Ok(graph.nodes.remove(0).op)
}

/// Calls the fused op that an idiom stands for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Idiom {
    kind: Kind,
    output: Meta,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    LayerNorm { eps: f64 },
    Attention { scale: f64 },
}

impl Primitive for Idiom {
    fn name(&self) -> &'static str {
        match self.kind {
            Kind::LayerNorm { .. } => "layer_norm",
            Kind::Attention { .. } => "attention",
        }
    }

    fn infer(&self, _: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(vec![self.output.clone()])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let optional = |position: usize| inputs.get(position).copied();
        Ok(vec![match self.kind {
            Kind::LayerNorm { eps } => {
                let x = inputs[0];
                x.layer_norm(&x.shape()[x.rank() - 1..], optional(1), optional(2), eps)?
            }
            Kind::Attention { scale } => {
                let attention =
                    SpeltAttention { queries: inputs[0], keys: inputs[1], values: inputs[2], bias: optional(3), scale };
                match attention.fused()? {
                    Some(result) => result,
                    None => attention.scores()?.softmax(-1)?.matmul(attention.values)?,
                }
            }
        }])
    }
}
