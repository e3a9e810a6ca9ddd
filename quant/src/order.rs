//! Keeping an input's order in memory, so that an image stays channels last.

use std::cmp::Reverse;

use sinew_ops_core::internal::Layout;
use sinew_ops_core::{Result, Tensor};

/// The axes of a tensor, from the slowest in memory to the fastest.
pub(crate) struct MemoryOrder(Vec<usize>);

impl MemoryOrder {
    pub(crate) fn of(x: &Tensor) -> Result<Self> {
        let (layout, mut axes) = (Layout { strides: x.strides()?.into(), offset: 0 }, Vec::from_iter(0..x.rank()));
        if !layout.is_row_major(x.shape()) && !layout.strides.contains(&0) {
            axes.sort_by_key(|&axis| Reverse(layout.strides[axis]));
        }
        Ok(Self(axes))
    }

    /// `x` with its axes in this order, and contiguous.
    pub(crate) fn dense(&self, x: &Tensor) -> Result<Tensor> {
        x.permute(&self.0)?.contiguous()
    }

    /// Puts the axes of a [`dense`](Self::dense) tensor back.
    pub(crate) fn restore(&self, x: &Tensor) -> Result<Tensor> {
        let mut back: Vec<_> = (0..self.0.len()).collect();
        back.sort_by_key(|&position| self.0[position]);
        x.permute(back)
    }
}
