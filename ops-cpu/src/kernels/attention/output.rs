//! A result of which tasks write different heads and steps.

use std::marker::PhantomData;
use std::ops::Range;

use super::tile::Rows;
use super::upcoming::Fetch;
use crate::toolkit::tasks::Shared;
use crate::toolkit::{Simd, map_vectors};

/// A row-major `[batch, time, heads, width]`.
pub(super) struct Output<'a> {
    start: Shared<f32>,
    shape: [usize; 4],
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Output<'a> {
    pub(super) fn new(data: &'a mut [f32], shape: &[usize]) -> Self {
        assert_eq!(data.len(), shape.iter().product());
        let shape = shape.try_into().expect("the shape rule asks for four axes");
        Self { start: Shared(data.as_mut_ptr()), shape, borrow: PhantomData }
    }

    /// The memory of `steps` of one head.
    #[inline(always)]
    pub(super) fn fetch(&self, batch: usize, steps: Range<usize>, head: usize) -> Fetch {
        let [_, time, heads, width] = self.shape;
        let next = self.start.get().wrapping_add(((batch * time + steps.start) * heads + head) * width);
        Fetch { next, stride: heads * width, width, count: steps.len() }
    }

    /// Sets `steps` of one head to the first of `rows`.
    ///
    /// # Safety
    /// No other thread writes these steps of this head meanwhile.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(&self, simd: S, batch: usize, steps: Range<usize>, head: usize, rows: Rows) {
        let [batches, time, heads, width] = self.shape;
        assert!(batch < batches && steps.end <= time && head < heads);
        for (row, step) in steps.enumerate() {
            let offset = ((batch * time + step) * heads + head) * width;
            // SAFETY: the row lies in the borrowed slice, as asserted, and the caller has it to itself.
            let to = unsafe { std::slice::from_raw_parts_mut(self.start.get().add(offset), width) };
            map_vectors(
                simd,
                rows.row(row, width),
                to,
                #[inline(always)]
                |vector| vector,
            );
        }
    }
}
