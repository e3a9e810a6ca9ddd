//! Our own matmul, for those that cuBLASLt refuses. It takes any strides and alignment, and is much slower.

use sinew_ops_core::{Result, Tensor};

use crate::kernels::Gpu;
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("plain.cu", include_str!("plain.cu"));

/// As in `plain.cu`.
const TILE: usize = 16;

/// # Safety
/// `a` is `[batch, rows, inner]` and `b` is `[batch, inner, columns]`. `y` is new, and has room for their product.
pub(super) unsafe fn matmul(gpu: Gpu, a: &Tensor, b: &Tensor, y: &Tensor) -> Result<()> {
    let stack = |x: &Tensor| -> Result<[u64; 4]> {
        let strides = &x.stored()?.layout.strides;
        Ok([gpu.address(x)?, strides[0] as u64, strides[1] as u64, strides[2] as u64])
    };
    let [batch, rows, inner] = [0, 1, 2].map(|axis| a.shape()[axis]);
    let columns = b.shape()[2];
    let kernel = gpu.kernel(&SOURCE, format_args!("matmul<{}>", y.dtype()))?;
    let grid = Grid::new([rows.div_ceil(TILE) * columns.div_ceil(TILE), batch, 1], [TILE, TILE, 1]);
    // SAFETY: the strides are those of the tensors, and the caller vouches for the shapes.
    unsafe { launch!(kernel, grid, y, &stack(a)?, &stack(b)?, rows, columns, inner) }
}
