//! ONNX's ops, one file for each family. An op reads its attributes once, and gives a kernel that calls ordinary ops.

/// Applies an element-wise expression to operands, in one pass: `formula!(|x, slope| x * slope; &x, 0.5)`.
macro_rules! formula {
    (|$($name:ident),+| $body:expr; $($operand:expr),+) => {{
        use sinew_ops_core::elementwise::Formula;
        static FORMULA: Formula<{ [$(stringify!($name)),+].len() }> =
            Formula::new("formula", [$(stringify!($name)),+], |[$($name),+]| [$body]);
        FORMULA.apply([$($operand.into()),+])
    }};
}

pub(crate) mod activation;
pub(crate) mod arithmetic;
mod attention;
pub(crate) mod control;
pub(crate) mod conv;
mod create;
mod detection;
mod einsum;
mod grid_sample;
mod index;
mod layout;
mod loss;
mod math;
pub(crate) mod matmul;
pub(crate) mod normalize;
mod pad;
mod pool;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod sequence;
mod shape;
mod signal;
mod window;

use sinew_ops_core::extend::resolve_axis;
use sinew_ops_core::{Device, Element, Error, Result, Tensor};

use crate::attributes::Attributes;
use crate::plan::{Id, Kernel};
use crate::run::Inputs;

/// An op's name, the most inputs that it takes, and what makes its kernel.
type Op = (&'static str, usize, fn(&Attributes) -> Result<Kernel>);

const ANY: usize = usize::MAX;

const FAMILIES: &[&[Op]] = &[
    activation::OPS,
    arithmetic::OPS,
    attention::OPS,
    control::OPS,
    conv::OPS,
    create::OPS,
    detection::OPS,
    einsum::OPS,
    grid_sample::OPS,
    index::OPS,
    layout::OPS,
    loss::OPS,
    math::OPS,
    matmul::OPS,
    normalize::OPS,
    pad::OPS,
    pool::OPS,
    quantize::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sequence::OPS,
    shape::OPS,
    signal::OPS,
];

/// The kernel of a node, or an error that names what is not supported.
pub(crate) fn build(op: &str, attributes: &Attributes, inputs: &[Option<Id>]) -> Result<Kernel> {
    let Some((_, most, build)) = FAMILIES.iter().copied().flatten().find(|(name, ..)| *name == op) else {
        return Err(Error::invalid(format!("the op {op} is not supported")));
    };
    if inputs.iter().skip(*most).any(Option::is_some) {
        return Err(Error::invalid(format!("{op}: more than {most} inputs are not supported")));
    }
    let kernel = build(attributes).map_err(|error| error.within(op))?;
    attributes.expect_all_read().map_err(|error| error.within(op))?;
    if attributes.outputs > 1 && matches!(kernel, Kernel::One(_) | Kernel::Item(_)) {
        return Err(Error::invalid(format!("{op}: more than one output is not supported")));
    }
    Ok(kernel)
}

pub(crate) fn one(kernel: impl Fn(&Inputs) -> Result<Tensor> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::One(Box::new(kernel)))
}

fn many(kernel: impl Fn(&Inputs) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::Many(Box::new(kernel)))
}

fn unary(function: fn(&Tensor) -> Result<Tensor>) -> Result<Kernel> {
    one(move |inputs| function(&inputs.get(0)?))
}

fn binary(function: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Kernel> {
    one(move |inputs| function(&inputs.get(0)?, &inputs.get(1)?))
}

/// An axis of `rank`, which may count from the end.
fn axis_in(axis: i64, rank: usize) -> Result<usize> {
    resolve_axis("axis", isize::try_from(axis).unwrap_or(isize::MAX), rank)
}

fn axes_in(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    axes.iter().map(|&axis| axis_in(axis, rank)).collect()
}

pub(crate) fn size(what: &str, value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::invalid(format!("{what}: expected a size, got {value}")))
}

pub(crate) fn sizes(what: &str, values: &[i64]) -> Result<Vec<usize>> {
    values.iter().map(|&value| size(what, value)).collect()
}

/// The number of elements in a shape, or a number that no tensor can have.
fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// The shape of a tensor that must have `N` axes.
fn dims<const N: usize>(x: &Tensor) -> Result<[usize; N]> {
    x.shape().try_into().map_err(|_| Error::invalid(format!("expected {N} axes, got shape {:?}", x.shape())))
}

/// The sizes after the batch and the channels, of which there must be one or more.
fn sides(x: &Tensor) -> Result<&[usize]> {
    let sides = x.shape().get(2..).filter(|sides| !sides.is_empty());
    sides.ok_or_else(|| Error::invalid(format!("expected shape [batch, channels, …], got {:?}", x.shape())))
}

pub(crate) fn vector<T: Element>(elements: Vec<T>, device: Device) -> Result<Tensor> {
    let len = elements.len();
    Tensor::from_vec(elements, [len], device)
}

/// The elements of `vector`, shaped to broadcast along `axis` of a tensor of `rank`.
pub(crate) fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let mut shape = vec![1; rank.saturating_sub(axis).max(1)];
    shape[0] = vector.len();
    vector.reshape(shape)
}

/// Whether `x` is images that lie channels last, as convolutions leave them. Ops that copy keep them so.
fn lies_channels_last(x: &Tensor) -> bool {
    x.rank() > 2 && x.shape()[1] > 1 && x.strides().is_ok_and(|strides| strides[1] == 1)
}

/// Where `axis` of images of `rank` is once the channels are moved last.
fn with_channels_last(axis: usize, rank: usize) -> usize {
    match axis {
        0 => 0,
        1 => rank - 1,
        _ => axis - 1,
    }
}
