//! Replacing what exporters spell out, such as layer norm and GELU, with one op.

use std::collections::HashMap;

use sinew_ops_core::Result;
use sinew_ops_core::fusion::Activation;
use sinew_ops_core::internal::Term;

use super::{Meaning, Values, liveness};
use crate::ops::{self, normalize};
use crate::plan::{Block, Id, Node};

/// The last node of each idiom becomes the whole. The others stay, for any other reader or else to be pruned.
pub(super) fn replace(block: &mut Block, values: &Values) -> Result<()> {
    let producers = liveness::producers(block);
    for position in 0..block.nodes.len() {
        let view = View { nodes: &block.nodes, producers: &producers, values };
        let [output] = block.nodes[position].outputs[..] else { continue };
        let term = Term::recognize(output, &|id| view.term(id)).unwrap_or_else(|| view.term(output));
        let (x, kernel, meaning) = match term {
            Term::Activated(x, function) => {
                (x, ops::one(move |inputs| function.apply(&inputs.get(0)?))?, Meaning::Activation(function))
            }
            Term::Normalized(x, eps) => {
                let kernel = ops::one(move |inputs| normalize::layer_norm(&inputs.get(0)?, -1, None, None, eps))?;
                (x, kernel, Meaning::LayerNorm { eps })
            }
            // Spelt out, a log-softmax rounds the likeliest class to zero.
            Term::Difference(x, sum) => {
                let Some(axis) = view.log_sum_exp_axis(sum, x) else { continue };
                let kernel = ops::one(move |inputs| {
                    normalize::over_axis(&inputs.get(0)?, axis, false, |x, axis| x.log_softmax(axis))
                })?;
                (x, kernel, Meaning::Other)
            }
            Term::Power(_, exponent) => {
                block.nodes[position].kernel = ops::one(move |inputs| match inputs.get(0)? {
                    x if x.dtype().is_float() => x.pow(exponent),
                    x => ops::arithmetic::power(&x, &inputs.get(1)?),
                })?;
                continue;
            }
            _ => continue,
        };
        let node = &mut block.nodes[position];
        *node = Node { meaning, ..Node::new(node.label.clone(), kernel, vec![Some(x)], vec![output]) };
    }
    Ok(())
}

/// A block, seen from its values.
pub(super) struct View<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) producers: &'a HashMap<Id, usize>,
    pub(super) values: &'a Values,
}

impl View<'_> {
    /// The meaning and the inputs of the node that gives a value.
    pub(super) fn source(&self, id: Id) -> Option<(&Meaning, &[Option<Id>])> {
        self.producers.get(&id).map(|&position| (&self.nodes[position].meaning, &self.nodes[position].inputs[..]))
    }

    /// The constant number in `id`, unless its axes would add to those of `x`.
    fn number_beside(&self, x: Id, id: Id) -> Option<f64> {
        self.values.number(id).filter(|_| self.values.least_rank(id) <= self.values.least_rank(x))
    }

    /// The axis of a reduction that has one.
    fn only_axis(&self, attribute: &Option<Vec<i64>>, inputs: &[Option<Id>]) -> Option<i64> {
        match (attribute.as_deref(), inputs) {
            (Some(&[axis]), [_]) => Some(axis),
            (None, &[_, Some(axes)]) => self.values.constant(axes)?.item().ok(),
            _ => None,
        }
    }

    /// The axis along which `sum` is `log(sum(exp(x)))`.
    fn log_sum_exp_axis(&self, sum: Id, x: Id) -> Option<i64> {
        let (Meaning::Log, &[Some(total)]) = self.source(sum)? else { return None };
        let (Meaning::Sum(axes), inputs @ &[Some(powers), ..]) = self.source(total)? else { return None };
        let (Meaning::Exp, &[Some(exponents)]) = self.source(powers)? else { return None };
        self.only_axis(axes, inputs).filter(|_| exponents == x)
    }

    pub(super) fn term(&self, id: Id) -> Term {
        self.source(id).and_then(|(meaning, inputs)| self.term_of(meaning, inputs)).unwrap_or(Term::Other)
    }

    fn term_of(&self, meaning: &Meaning, inputs: &[Option<Id>]) -> Option<Term> {
        let either = |x: Id, y: Id, term: fn(Id, f64) -> Term| {
            [(x, y), (y, x)].into_iter().find_map(|(x, y)| Some(term(x, self.number_beside(x, y)?)))
        };
        Some(match (meaning, inputs) {
            (Meaning::Add, &[Some(x), Some(y)]) => either(x, y, Term::Shifted).unwrap_or(Term::Sum(x, y)),
            (Meaning::Mul, &[Some(x), Some(y)]) => either(x, y, Term::Scaled).unwrap_or(Term::Product(x, y)),
            (Meaning::Sub, &[Some(x), Some(y)]) => Term::Difference(x, y),
            (Meaning::Div, &[Some(x), Some(y)]) => {
                self.number_beside(x, y).map_or(Term::Quotient(x, y), |divisor| Term::Scaled(x, divisor.recip()))
            }
            (Meaning::Pow, &[Some(x), Some(y)]) => Term::Power(x, self.number_beside(x, y)?),
            (Meaning::MatMul, &[Some(x), Some(y)]) => Term::MatMul(x, y),
            (Meaning::Softmax { .. }, &[Some(x)]) => Term::Softmax(x),
            (Meaning::Sqrt, &[Some(x)]) => Term::Root(x),
            (Meaning::Erf, &[Some(x)]) => Term::Erf(x),
            (Meaning::Activation(function), &[Some(x)]) => Term::Activated(x, *function),
            (Meaning::Clip, &[Some(x), Some(low), Some(high)]) => {
                let (min, max) = (self.number_beside(x, low)?, self.number_beside(x, high)?);
                (min <= max)
                    .then_some(Term::Activated(x, Activation::ClippedLinear { slope: 1.0, offset: 0.0, min, max }))?
            }
            (Meaning::Mean(axes), &[Some(x), ..]) if self.only_axis(axes, inputs)? == -1 => Term::RowMean(x),
            _ => return None,
        })
    }
}
