//! Moving the steps after a convolution, a matmul or a layer norm into it.

use std::collections::HashMap;

use sinew_ops_core::fusion::{Activation, Epilogue, Role};
use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{DType, Result, Tensor};

use super::{Meaning, Values, liveness};
use crate::ops::conv::{Convolution, with_any_residual};
use crate::ops::{self, arithmetic, normalize};
use crate::plan::{Block, Id, Node};

/// A fused node takes the place of the last that it absorbs. The others are pruned.
pub(super) fn absorb(block: &mut Block, values: &mut Values) -> Result<()> {
    for extend in [extend_linear, extend_layer_norm, extend_product] {
        let readers = liveness::sole_readers(block);
        for position in 0..block.nodes.len() {
            let mut chain = Chain { nodes: &block.nodes, readers: &readers, last: position, absorbed: Vec::new() };
            if let Some(fused) = extend(&mut chain, values)? {
                let Chain { last, absorbed, .. } = chain;
                // A sum of two chains belongs to the first, and the second ends before it.
                absorbed.into_iter().for_each(|position| block.nodes[position].meaning = Meaning::Other);
                block.nodes[last] = fused;
            }
        }
        liveness::prune(block);
    }
    Ok(())
}

/// Nodes of which each is the only reader of the one before.
struct Chain<'a> {
    nodes: &'a [Node],
    readers: &'a HashMap<Id, usize>,
    last: usize,
    /// The positions of those before the last.
    absorbed: Vec<usize>,
}

/// A node that could join a chain.
struct Link<'a> {
    position: usize,
    node: &'a Node,
    /// Its other operand, if it has two.
    term: Option<Id>,
    /// Whether the chain is its first operand.
    comes_first: bool,
}

impl<'a> Chain<'a> {
    fn node(&self) -> &'a Node {
        &self.nodes[self.last]
    }

    fn extend_to(&mut self, position: usize) {
        self.absorbed.push(std::mem::replace(&mut self.last, position));
    }

    fn next(&self) -> Option<Link<'a>> {
        let [result] = self.node().outputs[..] else { return None };
        let position = *self.readers.get(&result)?;
        let node = &self.nodes[position];
        let term = if let [a, b] = node.inputs[..] { if a == Some(result) { b } else { a } } else { None };
        node.inputs.contains(&Some(result)).then(|| Link {
            position,
            node,
            term,
            comes_first: node.inputs[0] == Some(result),
        })
    }

    /// Takes in the next node if it has this meaning and its other operand `suits`, and gives that operand.
    fn take(&mut self, meaning: fn(&Meaning) -> bool, suits: &dyn Fn(Id) -> bool) -> Option<Id> {
        let link = self.next().filter(|link| meaning(&link.node.meaning))?;
        let term = link.term.filter(|&term| suits(term))?;
        self.extend_to(link.position);
        Some(term)
    }
}

fn is_add(meaning: &Meaning) -> bool {
    matches!(meaning, Meaning::Add)
}

fn is_mul(meaning: &Meaning) -> bool {
    matches!(meaning, Meaning::Mul)
}

/// An op with a known weight that can end in an epilogue.
#[derive(Clone)]
enum Linear {
    Conv(Box<Convolution>),
    /// Its weight is `[outputs, inputs]`.
    MatMul,
}

impl Linear {
    fn run(&self, x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
        match self {
            Self::Conv(conv) => conv.run(x, weight, epilogue),
            Self::MatMul => {
                let shape = [&x.shape()[..x.rank().saturating_sub(1)], &weight.shape()[..1]].concat();
                with_any_residual(epilogue, &shape, &|epilogue| x.linear_with(weight, epilogue))
            }
        }
    }
}

/// The scale and the bias of an epilogue, into which any number of steps by channel are folded.
struct Affine {
    scale: Option<Id>,
    bias: Option<Id>,
    channels: usize,
    dtype: DType,
    /// How many axes the result has at least, and how many of them come after the channels.
    rank: usize,
    later_axes: usize,
}

impl Affine {
    /// Whether a value has one number for all channels or for each, and is known.
    fn is_per_channel(&self, id: Id, values: &Values) -> bool {
        let fits =
            |(from_end, &size): (usize, &usize)| size == 1 || (from_end, size) == (self.later_axes, self.channels);
        let is_like = |term: &Tensor| term.dtype() == self.dtype && term.rank() <= self.rank;
        values.known(id).is_some_and(|term| is_like(term) && term.shape().iter().rev().enumerate().all(fits))
    }

    /// `old` joined with `term`, as a vector of channels. Without an `old` one, `neutral` stands in.
    fn join(&self, old: Option<Id>, neutral: f64, term: Id, join: Join, values: &mut Values) -> Result<Option<Id>> {
        let channels = self.channels;
        let derived = values.derive(vec![old, Some(term)], move |inputs| {
            let term = inputs.get(1)?.flatten(0, -1)?.broadcast_to([channels])?;
            join(&inputs.maybe(0)?.map_or_else(|| term.full_like(neutral), Ok)?, &term)
        });
        derived.map(Some)
    }

    fn multiply(&mut self, term: Id, join: Join, values: &mut Values) -> Result<()> {
        self.scale = self.join(self.scale, 1.0, term, join, values)?;
        if self.bias.is_some() {
            self.bias = self.join(self.bias, 0.0, term, join, values)?;
        }
        Ok(())
    }

    fn add(&mut self, term: Id, join: Join, values: &mut Values) -> Result<()> {
        self.bias = self.join(self.bias, 0.0, term, join, values)?;
        Ok(())
    }

    /// Folds in a step, and says whether it could.
    fn fold(&mut self, link: &Link, values: &mut Values) -> Result<bool> {
        match (&link.node.meaning, link.term.filter(|&term| self.is_per_channel(term, values))) {
            (Meaning::Add, Some(term)) => self.add(term, |x, y| x.add(y), values)?,
            (Meaning::Sub, Some(term)) if link.comes_first => self.add(term, |x, y| x.sub(y), values)?,
            (Meaning::Mul, Some(term)) => self.multiply(term, |x, y| x.mul(y), values)?,
            (&Meaning::BatchNorm { eps }, _) if self.rank == self.later_axes + 2 && self.later_axes > 0 => {
                return self.fold_batch_norm(link.node, eps, values);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn fold_batch_norm(&mut self, norm: &Node, eps: f64, values: &mut Values) -> Result<bool> {
        let is_vector = |term: &Tensor| term.shape() == [self.channels] && term.dtype() == self.dtype;
        let is_known = |id: &Option<Id>| id.and_then(|id| values.known(id)).is_some_and(is_vector);
        if norm.inputs.len() != 5 || !norm.inputs[1..].iter().all(is_known) || self.dtype.is_half() || eps < 0.0 {
            return Ok(false);
        }
        let mut part = |nth: usize| {
            values.derive(norm.inputs[1..].to_vec(), move |inputs| {
                let (weight, bias, mean, variance) = (inputs.get(0)?, inputs.get(1)?, inputs.get(2)?, inputs.get(3)?);
                Ok(Normalizer::new(&mean, &variance).weight(&weight).bias(&bias).eps(eps).fold(None)?[nth].clone())
            })
        };
        let (scale, shift) = (part(0)?, part(1)?);
        self.multiply(scale, |x, y| x.mul(y), values)?;
        self.add(shift, |x, y| x.add(y), values)?;
        Ok(true)
    }
}

type Join = fn(&Tensor, &Tensor) -> Result<Tensor>;

/// The op of `node`, its weight and its own bias, if it can have an epilogue.
fn start(node: &Node, values: &mut Values) -> Result<Option<(Linear, Id, Affine)>> {
    let Some(&Some(stored)) = node.inputs.get(1) else { return Ok(None) };
    let Some(weight) = values.known(stored).filter(|weight| weight.dtype().is_float() && !weight.is_empty()).cloned()
    else {
        return Ok(None);
    };
    let bias = node.inputs.get(2).copied().flatten();
    let affine = |channels, rank, later_axes| Affine {
        scale: None,
        bias: None,
        channels,
        dtype: weight.dtype(),
        rank,
        later_axes,
    };
    let (rank, is_transposed) = match (&node.meaning, weight.rank()) {
        (Meaning::Conv(conv), rank @ 3..) => {
            let affine = Affine { bias, ..affine(conv.outputs(&weight)?, rank, rank - 2) };
            let is_vector =
                |id| values.known(id).is_some_and(|bias| *bias.meta() == weight.meta().with_shape([affine.channels]));
            let is_sound = bias.is_none_or(is_vector) && affine.channels <= weight.len();
            return Ok(is_sound.then(|| (Linear::Conv(conv.clone()), stored, affine)));
        }
        (Meaning::MatMul, 2) => (1, false),
        (Meaning::Gemm(gemm), 2) if [gemm.alpha, gemm.beta] == [1.0; 2] && !gemm.transposes_a => {
            let rank = node.inputs[0].map_or(1, |x| values.least_rank(x).max(1));
            (rank, gemm.transposes_b)
        }
        _ => return Ok(None),
    };
    let mut affine = affine(weight.shape()[usize::from(!is_transposed)], rank, 0);
    match bias {
        Some(bias) if affine.is_per_channel(bias, values) => affine.add(bias, |x, y| x.add(y), values)?,
        Some(_) => return Ok(None),
        None => {}
    }
    let rows = if is_transposed { stored } else { values.derive(vec![Some(stored)], |inputs| inputs.get(0)?.t())? };
    Ok(Some((Linear::MatMul, rows, affine)))
}

fn extend_linear(chain: &mut Chain, values: &mut Values) -> Result<Option<Node>> {
    let first = chain.node();
    let Some((linear, weight, mut affine)) = start(first, values)? else { return Ok(None) };
    while let Some(link) = chain.next() {
        if !affine.fold(&link, values)? {
            break;
        }
        chain.extend_to(link.position);
    }
    let residual = chain.take(is_add, &|_| true);
    let role = if residual.is_some() { Role::Summed } else { Role::Biased };
    let activation =
        take_activation(chain, role, &|id| values.number(id).filter(|_| values.least_rank(id) <= affine.rank));
    let kernel = ops::one(move |inputs| {
        let (scale, bias, residual) = (inputs.maybe(2)?, inputs.maybe(3)?, inputs.maybe(4)?);
        let epilogue = Epilogue::new().scale(scale.as_ref()).bias(bias.as_ref()).residual(residual.as_ref());
        linear.run(&inputs.get(0)?, &inputs.get(1)?, epilogue.activation(activation))
    })?;
    let inputs = vec![first.inputs[0], Some(weight), affine.scale, affine.bias, residual];
    Ok(Some(Node::new(first.label.clone(), kernel, inputs, chain.node().outputs.clone())))
}

fn take_activation(chain: &mut Chain, role: Role, number_in: &dyn Fn(Id) -> Option<f64>) -> Activation {
    let Some(Link { position, node: &Node { meaning: Meaning::Activation(activation), .. }, .. }) = chain.next() else {
        return Activation::Identity;
    };
    if role.fuse(Role::Activation(activation)).is_none() {
        return Activation::Identity;
    }
    chain.extend_to(position);
    if activation != Activation::HardSwishMobilenet {
        return activation;
    }
    let mut number = |meaning| chain.take(meaning, &|id| number_in(id).is_some()).and_then(number_in);
    match (number(is_mul), number(is_add)) {
        (None, None) => activation,
        (scale, shift) => Activation::ScaledHardSwish { scale: scale.unwrap_or(1.0), shift: shift.unwrap_or(0.0) },
    }
}

fn extend_layer_norm(chain: &mut Chain, values: &mut Values) -> Result<Option<Node>> {
    let first = chain.node();
    let Meaning::LayerNorm { eps } = first.meaning else { return Ok(None) };
    let is_vector = |id| values.known(id).is_some_and(|term| term.rank() == 1);
    let inputs = vec![first.inputs[0], chain.take(is_mul, &is_vector), chain.take(is_add, &is_vector)];
    let kernel =
        ops::one(move |inputs| normalize::layer_norm(&inputs.get(0)?, -1, inputs.maybe(1)?, inputs.maybe(2)?, eps))?;
    Ok(Some(Node::new(first.label.clone(), kernel, inputs, chain.node().outputs.clone())))
}

/// `x * y + z` in one pass.
fn extend_product(chain: &mut Chain, _: &mut Values) -> Result<Option<Node>> {
    let first = chain.node();
    let (Meaning::Mul, &[x, y]) = (&first.meaning, &first.inputs[..]) else { return Ok(None) };
    let Some(z) = chain.take(is_add, &|_| true) else { return Ok(None) };
    let kernel = ops::one(|inputs| arithmetic::multiply_add(&inputs.get(0)?, &inputs.get(1)?, &inputs.get(2)?))?;
    Ok(Some(Node::new(first.label.clone(), kernel, vec![x, y, Some(z)], chain.node().outputs.clone())))
}
