//! Checking the rois, and working out once what every channel reads.

use std::ops::Range;

use sinew_ops_core::{DType, Error, Result, Tensor};

use super::Pool;
use super::bins::Bins;
use crate::boxes::{FINITE, bad_row};
use crate::real::Real;
use crate::taps::hull;

pub(super) struct Plan<T> {
    pub(super) rows: Bins<T>,
    pub(super) columns: Bins<T>,
    /// The image of each roi.
    pub(super) images: Vec<usize>,
}

impl<T: Real> Plan<T> {
    pub(super) fn new(pool: &Pool, rois: &Tensor) -> Result<Self> {
        let (grid, [count, height, width]) = (pool.grid, pool.images);
        let mut plan =
            Self { rows: Bins::new(grid, 0, height), columns: Bins::new(grid, 1, width), images: Vec::new() };
        // Scaling in the dtype of the rois rounds corners as other libraries do.
        let scaled = rois.mul(grid.spatial_scale)?.cast(DType::F64)?.to_vec::<f64>()?;
        let given = rois.cast(DType::F64)?.to_vec::<f64>()?;
        for (row, (roi @ &[image, ..], &[_, x1, y1, x2, y2])) in
            given.as_chunks::<5>().0.iter().zip(scaled.as_chunks::<5>().0).enumerate()
        {
            if !(is_index(image, count) && (x2 - x1).is_finite() && (y2 - y1).is_finite()) {
                return Err(bad_roi(grid.op(), roi, row, count));
            }
            plan.images.push(image as usize);
            plan.rows.push(y1, y2);
            plan.columns.push(x1, x2);
        }
        Ok(plan)
    }

    /// The rows and columns of an image that these rois read.
    pub(super) fn window(&self, rois: impl Iterator<Item = usize> + Clone) -> [Range<usize>; 2] {
        [&self.rows, &self.columns]
            .map(|bins| rois.clone().filter_map(|roi| bins.reach(roi)).reduce(hull).unwrap_or(0..0))
    }
}

fn is_index(image: f64, images: usize) -> bool {
    image.fract() == 0.0 && (0.0..images as f64).contains(&image)
}

/// The error for a roi whose image index is wrong, or else whose corners are.
pub(super) fn bad_roi(op: &str, roi: &[f64; 5], row: usize, images: usize) -> Error {
    let index = format!("a whole image index in 0..{images} first");
    bad_row(op, "rois", if is_index(roi[0], images) { FINITE } else { &index }, roi, row)
}
