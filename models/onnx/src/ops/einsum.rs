//! Einstein summation, as batched matmuls from left to right.

use sinew_ops_core::extend::broadcast_shapes;
use sinew_ops_core::{Error, Result, Tensor};

use super::matmul::matmul;
use super::{ANY, Op, one, product};
use crate::attributes::{Attributes, missing, unsupported};
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[("Einsum", ANY, einsum)];

/// A letter, or one of the axes of an ellipsis, which count back from -1.
type Label = isize;

/// A tensor with a different label on each axis.
struct Labelled {
    tensor: Tensor,
    labels: Vec<Label>,
}

fn einsum(attributes: &Attributes) -> Result<Kernel> {
    let given = attributes.text("equation")?.ok_or_else(|| missing("equation"))?;
    let equation = given.replace(' ', "").replace("...", "*");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let terms: Vec<String> = left.split(',').map(String::from).collect();
    let result = right.map_or_else(|| implicit_result(left), String::from);
    let is_valid = |term: &String| term.replacen('*', "", 1).bytes().all(|byte| byte.is_ascii_alphabetic());
    if !terms.iter().chain([&result]).all(is_valid) {
        return Err(unsupported("equation", given.escape_debug()));
    }
    one(move |inputs| evaluate(&terms, &result, inputs.all()?))
}

/// The ellipsis, and then the letters that occur once, in order.
fn implicit_result(terms: &str) -> String {
    let letters = ('A'..='Z').chain('a'..='z').filter(|&letter| terms.matches(letter).count() == 1);
    std::iter::once('*').chain(letters).collect()
}

fn labels_of(term: &str, ellipsis_rank: usize) -> Vec<Label> {
    let labels =
        |byte: u8| if byte == b'*' { -(ellipsis_rank as Label)..0 } else { byte.into()..Label::from(byte) + 1 };
    term.bytes().flat_map(labels).collect()
}

fn evaluate(terms: &[String], result: &str, tensors: Vec<Tensor>) -> Result<Tensor> {
    if terms.len() != tensors.len() {
        return Err(Error::invalid(format!("the equation has {} operands, not {}", terms.len(), tensors.len())));
    }
    let mut operands = Vec::new();
    let mut ellipsis_rank = 0;
    for (term, tensor) in terms.iter().zip(tensors) {
        let unnamed = (tensor.rank() + 1).saturating_sub(term.len());
        ellipsis_rank = ellipsis_rank.max(if term.contains('*') { unnamed } else { 0 });
        operands.push(Labelled::new(tensor, labels_of(term, unnamed))?);
    }
    let wanted = labels_of(result, ellipsis_rank);
    let mut total = operands.remove(0);
    while !operands.is_empty() {
        let next = operands.remove(0);
        let needed: Vec<Label> = operands.iter().flat_map(|operand| &operand.labels).chain(&wanted).copied().collect();
        total = total.contract(next, &needed)?;
    }
    let dtype = total.tensor.dtype();
    total.sum_except(&wanted)?.arranged(&wanted)?.cast(dtype)
}

impl Labelled {
    /// Where a label repeats, it takes the diagonal.
    fn new(mut tensor: Tensor, mut labels: Vec<Label>) -> Result<Self> {
        if labels.len() != tensor.rank() {
            return Err(Error::invalid(format!("the equation does not fit shape {:?}", tensor.shape())));
        }
        while let Some(second) = (0..labels.len()).find(|&axis| labels[..axis].contains(&labels[axis])) {
            let label = labels.remove(second);
            let first = labels.iter().position(|&other| other == label).unwrap_or(0);
            let size = tensor.shape()[first];
            if size != tensor.shape()[second] {
                return Err(Error::invalid(format!("shape {:?} has no such diagonal", tensor.shape())));
            }
            let joined = tensor.move_axis(second, first + 1)?.flatten(first, first + 1)?;
            tensor = joined.slice_step(first, .., size + 1)?;
        }
        Ok(Self { tensor, labels })
    }

    fn sum_except(self, kept: &[Label]) -> Result<Self> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])).collect();
        if axes.is_empty() {
            return Ok(self);
        }
        let labels = self.labels.into_iter().filter(|label| kept.contains(label)).collect();
        Ok(Self { tensor: self.tensor.sum(axes)?.cast(self.tensor.dtype())?, labels })
    }

    fn arranged(&self, order: &[Label]) -> Result<Tensor> {
        let axes: Option<Vec<usize>> =
            order.iter().map(|label| self.labels.iter().position(|own| own == label)).collect();
        self.tensor.permute(axes.ok_or_else(|| Error::invalid("the result has a letter that no operand has"))?)
    }

    /// The product, summed over the labels that are not `needed`.
    fn contract(self, other: Self, needed: &[Label]) -> Result<Self> {
        let a = self.sum_except(&[needed, &other.labels].concat())?;
        let b = other.sum_except(&[needed, &a.labels].concat())?;
        let (shared, rows): (Vec<Label>, Vec<Label>) = a.labels.iter().partition(|label| b.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| needed.contains(label));
        let columns: Vec<Label> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let left = a.arranged(&[&batch[..], &inner, &rows].concat())?;
        let right = b.arranged(&[&batch[..], &inner, &columns].concat())?;
        let (left_shared, row_sizes) = left.shape().split_at(shared.len());
        let (right_shared, column_sizes) = right.shape().split_at(shared.len());
        let sizes = broadcast_shapes(left_shared, right_shared)
            .ok_or_else(|| Error::invalid(format!("the sizes {left_shared:?} and {right_shared:?} differ")))?;
        let (batch_sizes, inner_sizes) = sizes.split_at(batch.len());
        let stack = |x: &Tensor, own: &[usize]| {
            x.broadcast_to([&sizes[..], own].concat())?.reshape([batch_sizes, inner_sizes, own].map(product))
        };
        let products = matmul(&stack(&left, row_sizes)?.t()?, &stack(&right, column_sizes)?)?;
        let tensor = products.reshape([batch_sizes, row_sizes, column_sizes].concat())?;
        Ok(Self { tensor, labels: [batch, rows, columns].concat() })
    }
}
