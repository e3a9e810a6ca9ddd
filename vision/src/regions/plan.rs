//! Checking the rois, and working out once what every channel reads.

use std::ops::Range;

use sinew_ops_core::{DType, Error, Result, Tensor};

use super::Pool;
use super::bins::Bins;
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
        for (row, (&[image, ..], &[_, x1, y1, x2, y2])) in
            given.as_chunks::<5>().0.iter().zip(scaled.as_chunks::<5>().0).enumerate()
        {
            let refuse = |expected: &str| {
                Err(Error::argument(grid.op(), "rois", expected, format_args!("{} in row {row}", rois.at(0, row)?)))
            };
            if image.fract() != 0.0 || !(0.0..count as f64).contains(&image) {
                return refuse(&format!("a whole image index in 0..{count} first"));
            }
            if !((x2 - x1).is_finite() && (y2 - y1).is_finite()) {
                return refuse("finite coordinates");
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
