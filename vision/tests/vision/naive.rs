//! The ops as plain loops over `f64`, to compare the kernels with.

use sinew_testkit::{device, values};
use sinew_vision::ndarray::{Array4, ArrayView2, Ix4, s};
use sinew_vision::{Pooling, Result, Tensor};

fn array(x: &Tensor) -> Array4<f64> {
    x.cast(sinew_ops_core::DType::F64).and_then(|x| x.to_ndarray()).unwrap().into_dimensionality::<Ix4>().unwrap()
}

fn bilinear(plane: ArrayView2<'_, f64>, y: f64, x: f64) -> f64 {
    let (height, width) = plane.dim();
    let (y, x) = (y.clamp(0.0, height as f64 - 1.0), x.clamp(0.0, width as f64 - 1.0));
    let line = |row: f64| {
        plane[[row as usize, x as usize]] * (1.0 - x.fract()) + plane[[row as usize, x.ceil() as usize]] * x.fract()
    };
    line(y.floor()) * (1.0 - y.fract()) + line(y.ceil()) * y.fract()
}

pub(crate) fn resize(x: &Tensor, [rows, columns]: [usize; 2]) -> Result<Tensor> {
    let x = array(x);
    let (images, channels, height, width) = x.dim();
    let position = |output: usize, from: usize, to: usize| (output as f64 + 0.5) * from as f64 / to as f64 - 0.5;
    let pixel =
        |(n, c, i, j)| bilinear(x.slice(s![n, c, .., ..]), position(i, height, rows), position(j, width, columns));
    Tensor::from_ndarray(Array4::from_shape_fn((images, channels, rows, columns), pixel), device())
}

/// `points` gives the positions that a bin samples along one side, from the corners and the bin's number among all.
fn pool(
    x: &Tensor,
    rois: &Tensor,
    [rows, columns]: [usize; 2],
    mode: Pooling,
    points: impl Fn([f64; 2], [usize; 2], usize) -> Vec<f64>,
) -> Result<Tensor> {
    let (x, rois) = (array(x), values(rois));
    let (_, channels, height, width) = x.dim();
    let bin = |(k, c, i, j): (usize, usize, usize, usize)| {
        let [image, x1, y1, x2, y2] = rois.as_chunks().0[k];
        let mut samples = Vec::new();
        for row in points([y1, y2], [i, rows], height) {
            for column in points([x1, x2], [j, columns], width) {
                let near = (-1.0..=height as f64).contains(&row) && (-1.0..=width as f64).contains(&column);
                samples.push(if near { bilinear(x.slice(s![image as usize, c, .., ..]), row, column) } else { 0.0 });
            }
        }
        match mode {
            Pooling::Max => samples.into_iter().reduce(f64::max).unwrap_or(0.0),
            _ => samples.iter().sum::<f64>() / samples.len().max(1) as f64,
        }
    };
    Tensor::from_ndarray(Array4::from_shape_fn((rois.len() / 5, channels, rows, columns), bin), device())
}

pub(crate) fn roi_align(x: &Tensor, rois: &Tensor, shape: [usize; 2], mode: Pooling, asked: usize) -> Result<Tensor> {
    pool(x, rois, shape, mode, |[first, last], [bin, bins], _| {
        let length = (last - first) / bins as f64;
        let count = if asked == 0 { length.ceil() as usize } else { asked };
        (0..count).map(|point| first - 0.5 + length * (bin as f64 + (point as f64 + 0.5) / count as f64)).collect()
    })
}

pub(crate) fn roi_pooling(x: &Tensor, rois: &Tensor, shape: [usize; 2], mode: Pooling) -> Result<Tensor> {
    pool(x, rois, shape, mode, |[first, last], [bin, bins], side| {
        let edge = |bin: usize| (last.round() - first.round() + 1.0).max(1.0) * bin as f64 / bins as f64;
        let span = first.round() + edge(bin).floor()..first.round() + edge(bin + 1).ceil();
        (0..side).map(|pixel| pixel as f64).filter(|pixel| span.contains(pixel)).collect()
    })
}

pub(crate) fn iou(a: [f64; 4], b: [f64; 4]) -> f64 {
    let shared = (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0);
    let area = |[x1, y1, x2, y2]: [f64; 4]| (x2 - x1) * (y2 - y1);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

pub(crate) fn nms(boxes: &[[f64; 4]], scores: &[f64], classes: &[f64], threshold: f64) -> Vec<f64> {
    let mut order: Vec<usize> = (0..boxes.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut kept: Vec<usize> = Vec::new();
    for next in order {
        if kept.iter().all(|&old| classes[old] != classes[next] || iou(boxes[old], boxes[next]) <= threshold) {
            kept.push(next);
        }
    }
    kept.into_iter().map(|index| index as f64).collect()
}
