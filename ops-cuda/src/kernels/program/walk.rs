//! The operands of a program, and the order in which its threads visit them. `operands.cuh` reads these.

use std::cmp::Reverse;

use sinew_ops_core::extend::Shape;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::{DType, Element, Result, Scalar, Tensor, bf16, f16};
use smallvec::SmallVec;

use crate::Cuda;

pub(super) type Words = SmallVec<[u64; 32]>;

/// A number as the bits of a dtype.
pub(crate) fn bits(value: Scalar, dtype: DType) -> u64 {
    match dtype {
        DType::F32 => f32::from_scalar(value).to_bits().into(),
        DType::F64 => f64::from_scalar(value).to_bits(),
        DType::F16 => f16::from_scalar(value).to_bits().into(),
        DType::BF16 => bf16::from_scalar(value).to_bits().into(),
        _ => u64::from_scalar(value.cast(dtype)),
    }
}

/// One operand, over the shape that all share.
#[derive(Clone)]
pub(crate) enum Place {
    Number(u64),
    View { address: u64, element_bytes: usize, strides: Shape },
}

impl Place {
    /// `x`, broadcast to `shape`.
    pub(crate) fn of(gpu: &Cuda, x: &Tensor, shape: &[usize]) -> Result<Self> {
        let strides = x.stored()?.layout.broadcast(x.shape(), shape).strides;
        Ok(Self::View { address: gpu.address(x)?, element_bytes: x.dtype().size(), strides })
    }

    /// A window of the elements of `x`.
    pub(crate) fn window(gpu: &Cuda, x: &Tensor, window: Layout) -> Result<Self> {
        let element_bytes = x.dtype().size();
        let address = gpu.address(x)? + (window.offset * element_bytes) as u64;
        Ok(Self::View { address, element_bytes, strides: window.strides })
    }

    /// The inputs of a map: its numbers, and `tensors` in the other places.
    pub(super) fn inputs(gpu: &Cuda, map: &Map, tensors: &[&Tensor], shape: &[usize]) -> Result<Vec<Self>> {
        let mut views = tensors.iter().map(|x| Self::of(gpu, x, shape));
        let place = |(scalar, &dtype): (Option<Scalar>, _)| {
            scalar.map(|value| Ok(Self::Number(bits(value, dtype)))).or_else(|| views.next())
        };
        map.scalars().zip(map.program().inputs()).filter_map(place).collect()
    }

    fn stride(&self, axis: usize) -> usize {
        if let Self::View { strides, .. } = self { strides[axis] } else { 0 }
    }
}

/// The axes of the first input that has the whole shape, from the outermost in memory to the innermost.
/// Results follow it, so that a channels-last image stays so.
pub(super) fn leading_order(shape: &[usize], inputs: &[&Tensor]) -> Result<Shape> {
    let mut order: Shape = (0..shape.len()).collect();
    if let Some(leader) = inputs.iter().find(|input| input.shape() == shape) {
        let strides = &leader.stored()?.layout.strides;
        if strides.iter().zip(shape).all(|(&stride, &size)| stride > 0 || size == 1) {
            order.sort_by_key(|&axis| Reverse(if shape[axis] == 1 { usize::MAX } else { strides[axis] }));
        }
    }
    Ok(order)
}

/// The layout without gaps that has its axes in `order`.
pub(super) fn dense_layout(shape: &[usize], order: &[usize]) -> Layout {
    let (mut strides, mut step) = (Shape::from(shape), 1);
    for &axis in order.iter().rev() {
        strides[axis] = step;
        step *= shape[axis];
    }
    Layout { strides, offset: 0 }
}

/// Some axes of the operands, with neighbours merged wherever all operands allow it.
pub(crate) struct Walk<'a> {
    places: &'a [Place],
    /// The size of each merged axis, innermost first, and the axis whose strides it has.
    axes: SmallVec<[(usize, usize); 4]>,
}

impl<'a> Walk<'a> {
    /// `order` has the outermost axis first.
    pub(crate) fn new(places: &'a [Place], shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut axes = SmallVec::<[(usize, usize); 4]>::new();
        for axis in order.rev().filter(|&axis| shape[axis] != 1) {
            match axes.last_mut() {
                Some((size, inner)) if places.iter().all(|x| x.stride(*inner) * *size == x.stride(axis)) => {
                    *size *= shape[axis];
                }
                _ => axes.push((shape[axis], axis)),
            }
        }
        Self { places, axes }
    }

    pub(super) fn len(&self) -> usize {
        self.axes.iter().map(|&(size, _)| size).product()
    }

    /// The size of each merged axis, innermost first, with the stride of one operand.
    pub(crate) fn axes_of(&self, operand: usize) -> impl Iterator<Item = (usize, usize)> {
        self.axes.iter().map(move |&(size, axis)| (size, self.places[operand].stride(axis)))
    }

    /// The kernel's `RANK`. Rounding it up spares compilations.
    pub(super) fn rank(&self) -> usize {
        self.axes.len().next_power_of_two()
    }

    pub(super) fn words(&self) -> Words {
        let (mut words, spare) = (Words::new(), self.rank() - self.axes.len());
        words.extend(self.axes.iter().map(|&(size, _)| size as u64).chain(std::iter::repeat_n(1, spare)));
        for operand in 0..self.places.len() {
            words.extend(self.axes_of(operand).map(|(_, stride)| stride as u64).chain(std::iter::repeat_n(0, spare)));
        }
        words
    }

    /// Whether each run of `count` elements of an operand lies together, and is aligned for one instruction.
    pub(super) fn is_packed(&self, operand: usize, count: usize) -> bool {
        let Place::View { address, element_bytes, .. } = self.places[operand] else { return false };
        let mut axes = self.axes_of(operand);
        address.is_multiple_of((count * element_bytes) as u64)
            && axes.next().is_some_and(|(size, stride)| size.is_multiple_of(count) && stride == 1)
            && axes.all(|(_, stride)| stride.is_multiple_of(count))
    }
}

/// The kernel's `Operands`.
pub(super) fn operands(places: &[Place], is_packed: impl Fn(usize) -> bool, constants: &[u64]) -> Words {
    let words = places.iter().map(|&(Place::Number(word) | Place::View { address: word, .. })| word);
    let access = places.iter().enumerate().map(|(operand, place)| match place {
        Place::Number(_) => 0,
        Place::View { .. } => 1 + u64::from(is_packed(operand)),
    });
    words.chain(access).chain(constants.iter().copied()).collect()
}

/// The kernel's `Index`. With `u32`, a position plus a grid's threads must not overflow either.
pub(super) fn index_type(places: &[Place], shape: &[usize]) -> DType {
    let reach = |place: &Place| shape.iter().enumerate().map(|(axis, size)| size * place.stride(axis)).sum();
    let farthest = places.iter().map(reach).fold(shape.iter().product(), usize::max);
    if farthest < 1 << 31 { DType::U32 } else { DType::U64 }
}
