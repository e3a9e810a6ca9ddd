//! Where a view's elements are in its storage.

use crate::meta::Shape;

/// Element `[i, j, …]` of a tensor is at `offset + i·strides[0] + j·strides[1] + …` in its storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The step of each axis, in elements. A broadcast axis has step 0.
    pub strides: Shape,
    /// The position of the first element.
    pub offset: usize,
}

impl Layout {
    /// The layout without gaps in which the last axis varies fastest.
    #[inline(always)]
    pub fn row_major(shape: &[usize]) -> Self {
        if shape.len() > 4 {
            return Self::row_major_of_any_rank(shape);
        }
        // Without a loop the strides stay in registers, which a tiny op notices.
        let size = |axis: usize| shape.get(axis).map_or(1, |&size| size.max(1));
        let second = size(3).saturating_mul(size(2));
        Self { strides: Shape::first_of([second.saturating_mul(size(1)), second, size(3), 1], shape.len()), offset: 0 }
    }

    fn row_major_of_any_rank(shape: &[usize]) -> Self {
        let mut strides = Shape::from(shape);
        let mut step = 1usize;
        for stride in strides.iter_mut().rev() {
            let size = std::mem::replace(stride, step);
            step = step.saturating_mul(size.max(1));
        }
        Self { strides, offset: 0 }
    }

    /// Whether the elements follow each other in row-major order.
    #[inline]
    pub fn is_row_major(&self, shape: &[usize]) -> bool {
        let mut step = 1;
        shape.iter().zip(self.strides.iter()).rev().all(|(&size, &stride)| {
            let follows = size == 1 || stride == step;
            step *= size;
            follows
        }) || shape.contains(&0)
    }

    /// How much of a storage the view needs: one past its last position.
    #[inline]
    pub fn end(&self, shape: &[usize]) -> usize {
        if shape.contains(&0) {
            return self.offset;
        }
        let reaches = shape.iter().zip(self.strides.iter()).map(|(&size, &stride)| (size - 1).saturating_mul(stride));
        reaches.fold(self.offset.saturating_add(1), usize::saturating_add)
    }

    /// The same elements as shape `to`, which the caller has checked that `from` broadcasts to.
    pub fn broadcast(&self, from: &[usize], to: &[usize]) -> Self {
        let kept = from.iter().zip(self.strides.iter()).map(|(&size, &stride)| if size == 1 { 0 } else { stride });
        Self { strides: std::iter::repeat_n(0, to.len() - from.len()).chain(kept).collect(), offset: self.offset }
    }

    /// The same elements in row-major order of shape `to`, if strides can express that. Neither shape is empty.
    pub(crate) fn reshape(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        let mut sources = from.iter().zip(self.strides.iter()).filter(|&(&size, _)| size != 1).rev();
        let mut strides = Shape::from(to);
        // A run is an evenly spaced stretch of elements that new axes haven't used up yet.
        let (mut run, mut step) = (1, 1);
        for stride in strides.iter_mut().rev() {
            let size = *stride;
            while run % size != 0 {
                let (&next_size, &next_stride) = sources.next()?;
                if run == 1 {
                    step = next_stride;
                } else if next_stride != step * run {
                    return None;
                }
                run *= next_size;
            }
            *stride = step;
            (run, step) = (run / size, step * size);
        }
        Some(Self { strides, offset: self.offset })
    }
}
