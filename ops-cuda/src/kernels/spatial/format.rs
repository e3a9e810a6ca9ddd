//! The two ways in which images lie in memory without gaps.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::{Result, Tensor};

use crate::kernels::Gpu;
use crate::kernels::copy::copy;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Format {
    ChannelsFirst,
    ChannelsLast,
}

impl Format {
    /// The format that `x`, whose channels are axis 1, has or is nearest to.
    pub(super) fn of(x: &Tensor) -> Result<Self> {
        let (shape, layout) = (x.shape(), &x.stored()?.layout);
        let last = shape[1] > 1 && layout.strides[1] == 1 && !layout.is_row_major(shape);
        Ok(if last { Self::ChannelsLast } else { Self::ChannelsFirst })
    }

    /// `x` in this format and aligned to 16 bytes. It is copied only if it isn't so already.
    pub(super) fn arrange(self, gpu: Gpu, x: &Tensor) -> Result<Tensor> {
        let axis = self.channel_axis(x.rank());
        let in_order = x.move_axis(1, axis)?;
        if in_order.stored()?.layout.is_row_major(in_order.shape()) && gpu.address(x)?.is_multiple_of(16) {
            return Ok(x.clone());
        }
        copy(gpu, &in_order)?.move_axis(axis, 1)
    }

    /// New memory in this format.
    pub(super) fn empty(self, gpu: Gpu, meta: &Meta) -> Result<Tensor> {
        let axis = self.channel_axis(meta.rank());
        let strides = Layout::row_major(&meta.shape.splice(1, &[]).insert(axis, meta.shape[1])).strides;
        gpu.empty_strided(meta, Layout { strides: strides.splice(axis, &[]).insert(1, strides[axis]), offset: 0 })
    }

    fn channel_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsLast { rank - 1 } else { 1 }
    }
}
