//! Walking views of any layout, one evenly spaced run at a time.

use std::cmp::Reverse;
use std::ops::Range;

use sinew_ops_core::extend::Shape;
use sinew_ops_core::internal::Layout;
use smallvec::{SmallVec, smallvec};

/// `N` views of one shape, with neighbouring axes merged wherever all of them allow it.
pub(crate) struct Runs<const N: usize> {
    /// The size and the strides of each merged axis, innermost first. There is at least one.
    pub(crate) axes: SmallVec<[(usize, [usize; N]); 4]>,
}

impl<const N: usize> Runs<N> {
    pub(crate) fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let mut axes = SmallVec::<[(usize, [usize; N]); 4]>::new();
        for (axis, &size) in shape.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some((inner, inner_steps)) if inner_steps.map(|step| step * *inner) == steps => *inner *= size,
                _ => axes.push((size, steps)),
            }
        }
        Self { axes: if axes.is_empty() { smallvec![(1, [1; N])] } else { axes } }
    }

    /// The step of each view inside a run.
    #[inline]
    pub(crate) fn steps(&self) -> [usize; N] {
        self.axes[0].1
    }

    /// Calls `visit` with each view's offset and the length of every run in a range of row-major positions.
    #[inline(always)]
    pub(crate) fn for_each(&self, positions: Range<usize>, mut visit: impl FnMut([usize; N], usize)) {
        if positions.is_empty() {
            return;
        }
        let (axes, mut rest, mut left) = (&self.axes[..], positions.start, positions.len());
        let mut offsets = [0; N];
        let mut index = SmallVec::<[usize; 4]>::new();
        for (size, steps) in axes {
            let at = rest % size;
            rest /= size;
            offsets = std::array::from_fn(|view| offsets[view] + at * steps[view]);
            index.push(at);
        }
        let index = &mut index[..];
        loop {
            let len = left.min(axes[0].0 - index[0]);
            visit(offsets, len);
            left -= len;
            if left == 0 {
                return;
            }
            for (axis, (at, (size, steps))) in index.iter_mut().zip(axes).enumerate() {
                if axis > 0 && *at + 1 < *size {
                    *at += 1;
                    offsets = std::array::from_fn(|view| offsets[view] + steps[view]);
                    break;
                }
                offsets = std::array::from_fn(|view| offsets[view] - *at * steps[view]);
                *at = 0;
            }
        }
    }
}

/// Copies `to.len()` elements that lie `step` apart in `from`.
#[inline(always)]
pub(crate) fn copy_run<T: Copy>(from: &[T], step: usize, to: &mut [T]) {
    match step {
        0 => to.fill(from[0]),
        1 if to.len() >= 8 => to.copy_from_slice(&from[..to.len()]),
        _ => to.iter_mut().zip(from.chunks(step)).for_each(|(to, from)| *to = from[0]),
    }
}

/// The axes from the slowest in memory to the fastest. A view that repeats elements keeps row-major order.
pub(crate) fn memory_order(shape: &[usize], strides: &[usize]) -> Shape {
    let mut order: Shape = (0..shape.len()).collect();
    let mut moving: Shape = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    if moving.iter().all(|&axis| strides[axis] != 0) {
        moving.sort_by_key(|&axis| Reverse(strides[axis]));
        order.iter_mut().filter(|axis| shape[**axis] != 1).zip(moving.iter()).for_each(|(slot, &axis)| *slot = axis);
    }
    order
}

/// The entries of `per_axis` in the given order of axes.
pub(crate) fn reorder(per_axis: &[usize], order: &[usize]) -> Shape {
    order.iter().map(|&axis| per_axis[axis]).collect()
}

/// The layout without gaps whose axes lie in memory in the given order.
pub(crate) fn dense_layout(shape: &[usize], order: &[usize]) -> Layout {
    let mut layout = Layout::row_major(shape);
    let ordered = Layout::row_major(&reorder(shape, order));
    order.iter().zip(ordered.strides.iter()).for_each(|(&axis, &stride)| layout.strides[axis] = stride);
    layout
}
