//! The family `vision`.

use serde::Deserialize;
use sinew_ops_core::Error;
use sinew_vision::{
    Interpolation, Pooling, Resize, RoiAlign, RoiPooling, batched_nms, box_iou, interpolate, nms, roi_align,
    roi_pooling,
};

use super::Found;
use crate::conformance::case::{Failure, Outcome};
use crate::conformance::op::Call;

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let Some(x) = call.optional(0) else { return Ok(None) };
    let y = || call.tensor(1);
    let output = match name {
        "interpolate" => interpolate(x, &resize(call)?),
        "roi_align" => {
            let options = RoiAlign::new(call.arg::<[usize; 2]>("output_shape")?)
                .mode(pooling(call, "average")?)
                .spatial_scale(call.arg_or("spatial_scale", 1.0)?)
                .sample_points(call.arg_or("sample_points", [2, 2])?)
                .aligned(call.arg_or("aligned", true)?);
            roi_align(x, y()?, &options)
        }
        "roi_pooling" => {
            let options = RoiPooling::new(call.arg::<[usize; 2]>("output_shape")?).mode(pooling(call, "max")?);
            roi_pooling(x, y()?, &options.spatial_scale(call.arg_or("scale", 1.0)?))
        }
        "box_iou" => box_iou(x, y()?),
        "nms" => nms(x, y()?, call.arg("iou_thresh")?, call.arg("max_output")?),
        "batched_nms" => batched_nms(x, y()?, call.tensor(2)?, call.arg("iou_thresh")?, call.arg("max_output")?),
        _ => return Ok(None),
    };
    Ok(Some(vec![output?.into()]))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Factor {
    One(f64),
    Each(Vec<f64>),
}

fn resize(call: &Call<'_>) -> Outcome<Resize> {
    let mode = match call.arg_or("mode", "bilinear".to_owned())?.as_str() {
        "nearest" => Interpolation::Nearest,
        "linear" => Interpolation::Linear,
        "bilinear" => Interpolation::Bilinear,
        "bicubic" => Interpolation::Bicubic,
        other => return Err(Failure::lacking(format_args!("the mode {other:?}"))),
    };
    let (align_corners, antialias) = (call.arg_or("align_corners", false)?, call.arg_or("antialias", false)?);
    let resize = match (call.arg::<Option<Vec<usize>>>("size")?, call.arg("scale_factor")?) {
        (Some(size), None) => Resize::size(size),
        (None, Some(Factor::One(factor))) => Resize::scale_factor(factor),
        (None, Some(Factor::Each(factors))) => Resize::scale_factors(factors),
        _ => return Err(Error::invalid("a `Resize` has either a size or a scale factor").into()),
    };
    Ok(resize.mode(mode).align_corners(align_corners).antialias(antialias))
}

fn pooling(call: &Call<'_>, default: &str) -> Outcome<Pooling> {
    match call.arg_or("mode", default.to_owned())?.as_str() {
        "average" => Ok(Pooling::Average),
        "max" => Ok(Pooling::Max),
        other => Err(Failure::lacking(format_args!("the mode {other:?}"))),
    }
}
