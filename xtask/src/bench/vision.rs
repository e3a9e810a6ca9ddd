//! Ops on images and boxes.

use sinew_ops_core::{DType, Result, Tensor};
use sinew_vision::{Resize, RoiAlign, interpolate, roi_align};

use super::{Batch, Cost, Inputs, Step, Workload, step};

/// The features and the pooled regions, and the gradient of each.
const ROI_BYTES: usize = 2 * 4 * (2 * 256 * 100 * 100 + 256 * 256 * 7 * 7);

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("roi_align_grad", roi_align_grad).target(10.0).cost(Cost::Bytes(ROI_BYTES)),
    Workload::new("nms", nms).target(10.0).batch(Batch::SameOnCuda),
    Workload::new("bilinear", bilinear).target(3.0).cost(Cost::Bytes(4 * 4 * 64 * (64 * 64 + 128 * 128))),
];

fn boxes(inputs: &Inputs, count: usize) -> Result<Tensor> {
    let uniform =
        |low: f64, high: f64| inputs.key()?.uniform([count * inputs.scale, 2], DType::F32)?.mul(high - low)?.add(low);
    let corner = uniform(0.0, 600.0)?;
    Tensor::concat(&[&corner, &(&corner + uniform(20.0, 200.0))?], 1)
}

fn roi_align_grad(inputs: &Inputs) -> Result<Step> {
    let images = inputs.key()?.integers(2, [256 * inputs.scale, 1])?.cast(DType::F32)?;
    let rois = Tensor::concat(&[images, boxes(inputs, 256)?], 1)?;
    let options = RoiAlign::new([7, 7]).spatial_scale(1.0 / 8.0);
    inputs.with_gradient(move |x| roi_align(x, &rois, &options), inputs.normal(&[2, 256, 100, 100])?)
}

fn nms(inputs: &Inputs) -> Result<Step> {
    let (boxes, scores) = (boxes(inputs, 5000)?, inputs.batch(&[5000])?);
    step(move || sinew_vision::nms(&boxes, &scores, 0.5, None))
}

fn bilinear(inputs: &Inputs) -> Result<Step> {
    let x = inputs.batch(&[4, 64, 64, 64])?;
    step(move || interpolate(&x, &Resize::scale_factor(2.0)))
}
