//! Axes and positions as users write them: any integer type, negative from the end.

use std::ops::RangeFull;

use crate::meta::Shape;
use crate::{Error, Result};

/// An integer that names an axis, a position or a size. Negative axes and positions count from the end.
pub trait Index: Copy {
    /// The number, saturated.
    fn to_isize(self) -> isize;
}

/// The axes of a reduction: one axis, an array or slice of them, or `..` for all. [`Keep`] keeps them with size 1.
pub trait Axes {
    /// The axes as written, or `None` for all.
    fn list(&self) -> Option<Vec<isize>>;

    /// Whether reduced axes stay in the result.
    fn keep(&self) -> bool {
        false
    }
}

/// Reduces over these axes but keeps them with size 1, as NumPy's `keepdims` does: `x.max(Keep(-1))`.
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            fn to_isize(self) -> isize {
                (self as i128).clamp(isize::MIN as i128, isize::MAX as i128) as isize
            }
        }

        impl Axes for $ty {
            fn list(&self) -> Option<Vec<isize>> {
                Some(vec![self.to_isize()])
            }
        }
    )*};
}
indices!(i32, i64, isize, usize);

impl<I: Index> Axes for [I] {
    fn list(&self) -> Option<Vec<isize>> {
        Some(self.iter().map(|axis| axis.to_isize()).collect())
    }
}

impl<I: Index, const N: usize> Axes for [I; N] {
    fn list(&self) -> Option<Vec<isize>> {
        self[..].list()
    }
}

impl<I: Index> Axes for Vec<I> {
    fn list(&self) -> Option<Vec<isize>> {
        self[..].list()
    }
}

impl Axes for RangeFull {
    fn list(&self) -> Option<Vec<isize>> {
        None
    }
}

impl<A: Axes + ?Sized> Axes for &A {
    fn list(&self) -> Option<Vec<isize>> {
        (**self).list()
    }

    fn keep(&self) -> bool {
        (**self).keep()
    }
}

impl<A: Axes> Axes for Keep<A> {
    fn list(&self) -> Option<Vec<isize>> {
        self.0.list()
    }

    fn keep(&self) -> bool {
        true
    }
}

/// The position of `axis` among `rank` axes, or an error of `op`.
pub fn resolve_axis(op: &str, axis: impl Index, rank: usize) -> Result<usize> {
    let axis = axis.to_isize();
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < rank).ok_or_else(|| match rank {
        0 => Error::argument(op, "axis", "a tensor that has axes", format_args!("axis {axis} of a scalar")),
        _ => Error::argument(op, "axis", format_args!("an axis in -{rank}..{rank}"), axis),
    })
}

/// The positions of distinct axes, in the order given.
pub(crate) fn resolve_axes(op: &str, axes: &[isize], rank: usize) -> Result<Shape> {
    let mut positions = Shape::default();
    for &axis in axes {
        let position = resolve_axis(op, axis, rank)?;
        if positions.contains(&position) {
            return Err(Error::argument(op, "axes", "each axis at most once", axes));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// The positions of a reduction's axes, in rising order.
pub(crate) fn resolve_sorted(op: &str, axes: &dyn Axes, rank: usize) -> Result<Shape> {
    let Some(list) = axes.list() else { return Ok((0..rank).collect()) };
    let mut positions = resolve_axes(op, &list, rank)?;
    positions.sort_unstable();
    Ok(positions)
}
