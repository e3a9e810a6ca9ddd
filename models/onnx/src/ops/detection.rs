//! The last steps of detectors.

use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Op, dims, one};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[("NonMaxSuppression", 5, non_max_suppression)];

/// The least and the greatest coordinate along each axis.
type Extents = [[f32; 2]; 2];

fn extents([a, b, c, d]: [f32; 4], is_centred: bool) -> Extents {
    match is_centred {
        true => [[a - c / 2.0, a + c / 2.0], [b - d / 2.0, b + d / 2.0]],
        false => [[a.min(c), a.max(c)], [b.min(d), b.max(d)]],
    }
}

/// The intersection over the union, which is NaN for two boxes without area.
fn overlap(a: &Extents, b: &Extents) -> f32 {
    let area = |[down, across]: &Extents| (down[1] - down[0]).max(0.0) * (across[1] - across[0]).max(0.0);
    let shared = area(&[0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    shared / (area(a) + area(b) - shared)
}

struct Limits {
    count: usize,
    overlap: f32,
    score: Option<f32>,
}

/// The boxes that are kept for one class, best first.
fn suppress(boxes: &[Extents], scores: &[f32], limits: &Limits) -> Vec<usize> {
    let mut order: Vec<usize> =
        (0..boxes.len()).filter(|&nth| limits.score.is_none_or(|low| scores[nth] > low)).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut kept: Vec<usize> = Vec::new();
    for candidate in order {
        if kept.len() == limits.count {
            break;
        }
        if !kept.iter().any(|&better| overlap(&boxes[better], &boxes[candidate]) > limits.overlap) {
            kept.push(candidate);
        }
    }
    kept
}

fn non_max_suppression(attributes: &Attributes) -> Result<Kernel> {
    let is_centred = attributes.flag("center_point_box", false)?;
    one(move |inputs| {
        let [batch, classes, count] = dims(&inputs.get(1)?)?;
        if dims(&inputs.get(0)?)? != [batch, count, 4] {
            return Err(Error::invalid(format!("expected boxes of shape [{batch}, {count}, 4]")));
        }
        let read = |position| inputs.get(position)?.concrete("NonMaxSuppression")?.cast(DType::F32)?.to_vec::<f32>();
        let boxes: Vec<Extents> = read(0)?.as_chunks().0.iter().map(|&numbers| extents(numbers, is_centred)).collect();
        let limits = Limits {
            count: usize::try_from(inputs.int_or(2, 0)?.max(0)).unwrap_or(usize::MAX),
            overlap: inputs.floats(3)?.first().map_or(0.0, |&limit| limit as f32),
            score: inputs.floats(4)?.first().map(|&limit| limit as f32),
        };
        let mut rows = Vec::new();
        for (nth, scores) in read(1)?.chunks(count.max(1)).enumerate() {
            let (image, class) = (nth / classes, nth % classes);
            let kept = suppress(&boxes[image * count..][..count], scores, &limits);
            rows.extend(kept.into_iter().flat_map(|kept| [image as i64, class as i64, kept as i64]));
        }
        let shape = [rows.len() / 3, 3];
        Tensor::from_vec(rows, shape, inputs.device())
    })
}
