//! A graph as the terms in which idioms are recognised.

use sinew_ops_core::DType;
use sinew_ops_core::internal::primitives::{Map, MatMul, Reduce, Reducer, Softmax};
use sinew_ops_core::internal::{Binary, Step, Term, Unary};

use super::graph::{Graph, Node, Value};

/// An operand of an element-wise op.
#[derive(Clone, Copy)]
enum Operand {
    Value(Value),
    Number(f64),
}

/// What `node` computes. Only `f32` is described, since numbers are matched to its precision.
pub(super) fn term(graph: &Graph, node: &Node) -> Option<Term> {
    let is_f32 = |&value: &Value| graph.metas[value].dtype == DType::F32;
    if node.outputs.len() != 1 || !node.inputs.iter().chain(&node.outputs).all(is_f32) {
        return None;
    }
    if let Some(map) = node.op.downcast::<Map>() {
        return elementwise(map, &node.inputs);
    }
    let is_stack = |value: Value| graph.metas[value].rank() > 2;
    match node.inputs[..] {
        [x] if node.op.downcast::<Softmax>().is_some_and(|softmax| !softmax.log) => Some(Term::Softmax(x)),
        [x] => {
            let reduce = node.op.downcast::<Reduce>()?;
            let is_over_rows = reduce.keep && matches!(reduce.axes[..], [axis] if axis + 1 == graph.metas[x].rank());
            (reduce.reducer == Reducer::Mean && is_over_rows).then_some(Term::RowMean(x))
        }
        [a, b] => (node.op.downcast() == Some(&MatMul::default()) && is_stack(b)).then_some(Term::MatMul(a, b)),
        _ => None,
    }
}

fn elementwise(map: &Map, inputs: &[Value]) -> Option<Term> {
    use Operand::{Number, Value};
    if let Some(activation) = map.activation() {
        return Some(Term::Activated(inputs[0], activation));
    }
    let operand = |step: usize| {
        let (Step::Input(input), _) = map.program().steps()[step] else { return None };
        let tensors_before = map.scalars().take(input).filter(Option::is_none).count();
        Some(map.scalars().nth(input)?.map_or_else(|| Value(inputs[tensors_before]), |number| Number(number.to_f64())))
    };
    let (function, x, y) = match map.program().steps()[*map.program().outputs().first()?].0 {
        Step::Unary(function, x) => {
            return match (function, operand(x)?) {
                (Unary::Sqrt, Value(x)) => Some(Term::Root(x)),
                (Unary::Erf, Value(x)) => Some(Term::Erf(x)),
                _ => None,
            };
        }
        Step::Binary(function, x, y) => (function, operand(x)?, operand(y)?),
        _ => return None,
    };
    Some(match (function, x, y) {
        (Binary::Add, Value(x), Value(y)) => Term::Sum(x, y),
        (Binary::Sub, Value(x), Value(y)) => Term::Difference(x, y),
        (Binary::Mul, Value(x), Value(y)) => Term::Product(x, y),
        (Binary::Div, Value(x), Value(y)) => Term::Quotient(x, y),
        (Binary::Add, Value(x), Number(number)) | (Binary::Add, Number(number), Value(x)) => Term::Shifted(x, number),
        (Binary::Mul, Value(x), Number(number)) | (Binary::Mul, Number(number), Value(x)) => Term::Scaled(x, number),
        (Binary::Div, Value(x), Number(number)) => Term::Scaled(x, number.recip()),
        (Binary::Pow, Value(x), Number(number)) => Term::Power(x, number),
        _ => return None,
    })
}
