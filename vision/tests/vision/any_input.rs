//! Random shapes, strides, dtypes and arguments: every op gives what a plain loop gives, or an error.

use sinew_testkit::property::{ANY, Array, Draw, FLOATS, INTEGERS, NUMBERS, assert_all_called, assert_too_large, hold};
use sinew_testkit::{device, settled};
use sinew_vision::Interpolation::{Bicubic, Bilinear, Linear, Nearest};
use sinew_vision::ndarray::{Array2, ShapeBuilder, s};
use sinew_vision::*;

use crate::naive;

#[test]
fn no_op_is_forgotten() {
    assert_all_called(env!("CARGO_MANIFEST_DIR"), &["src"], "tests/vision/any_input.rs", &[]);
}

/// Resizes one line to `len` pixels, each of which covers `step` of the old ones.
fn resized(line: &[f64], len: usize, step: f64, (mode, corners, smooth): (Interpolation, bool, bool)) -> Vec<f64> {
    let (last, a) = (line.len() as isize - 1, if smooth { -0.5 } else { -0.75 });
    let weight = |distance: f64| match distance.abs() {
        d if mode != Bicubic => (1.0 - d).max(0.0),
        d if d <= 1.0 => (a + 2.0) * d.powi(3) - (a + 3.0) * d.powi(2) + 1.0,
        d if d < 2.0 => a * (d.powi(3) - 5.0 * d.powi(2) + 8.0 * d - 4.0),
        _ => 0.0,
    };
    let pixel = |at: usize| {
        if mode == Nearest {
            return line[((at as f64 * step + 1e-9) as usize).min(line.len() - 1)];
        }
        let centre = if corners {
            (at * last as usize) as f64 / (len - 1).max(1) as f64
        } else {
            (at as f64 + 0.5) * step - 0.5
        };
        let width = if smooth { step.max(1.0) } else { 1.0 };
        // Antialiasing cuts the filter off at the border, which otherwise repeats.
        let near = (centre - 2.0 * width).floor() as isize..=(centre + 2.0 * width) as isize;
        let taps = near.filter(|from| !smooth || (0..=last).contains(from));
        let terms = taps.map(|from| (weight((from as f64 - centre) / width), line[from.clamp(0, last) as usize]));
        let (sum, total) = terms.fold((0.0, 0.0), |(sum, total), (weight, x)| (sum + weight * x, total + weight));
        sum / total
    };
    (0..len).map(pixel).collect()
}

fn resize(d: &mut Draw, modes: &[Interpolation]) {
    let mode = d.pick(modes);
    let rank = if mode == Linear || mode == Nearest && d.flag() { 3 } else { 4 };
    if mode != Nearest {
        // Whether a pixel of weight zero is read is not specified.
        d.finite();
    }
    let x = d.any_array(rank..=rank, if mode == Nearest { ANY } else { FLOATS });
    let [corners, smooth] = [(); 2].map(|()| (mode != Nearest || d.spoil()) && d.flag());
    let count = if d.spoil() { d.below(4) } else { rank - 2 };
    let sizes: Vec<_> = (0..count).map(|_| d.count(&[1, 2, 3, 5, 8, 17])).collect();
    let mut factors: Vec<_> = (0..count).map(|_| d.number(&[0.3, 0.5, 1.0, 1.7, 2.0])).collect();
    let (by_size, resize) = match d.pick(&["size", "size", "factors", "factor"]) {
        "size" => (true, Resize::size(&sizes)),
        "factor" if count > 0 => {
            factors = vec![factors[0]; x.rank().saturating_sub(2)];
            (false, Resize::scale_factor(factors.first().map_or(1.0, |&factor| factor)))
        }
        _ => (false, Resize::scale_factors(&factors)),
    };
    let resize = resize.mode(mode).align_corners(corners).antialias(smooth);
    let mut sides = x.shape.iter().skip(2).zip(&factors);
    d.refused_if(sides.any(|(&side, factor)| side == 0 || !by_size && side as f64 * factor < 1.0));
    let side = |x: Array, axis: usize| {
        let from = x.shape[axis] as f64;
        let len = if by_size { sizes[axis - 2] } else { (from * factors[axis - 2]) as usize };
        let step = if by_size { from / len as f64 } else { factors[axis - 2].recip() };
        x.lines(axis, len, |line| resized(line, len, step, (mode, corners, smooth)))
    };
    d.check([&x], |[x]| interpolate(x, &resize), || (2..x.rank()).fold(x.clone(), side));
}

/// Rows that end in two corners, mostly in order, around an image of about `side` pixels.
fn boxes(d: &mut Draw, shape: [usize; 2], side: usize, dtype: DType) -> Array {
    let mut boxes = d.array_of(&shape, dtype, |dice, _| dice.below(4 * side + 16) as f64 / 4.0 - 2.0);
    for row in boxes.data.chunks_exact_mut(shape[1]) {
        let corners = &mut row[shape[1] - 4..];
        for first in (0..2).filter(|_| d.below(8) > 0) {
            if corners[first] > corners[first + 2] {
                corners.swap(first, first + 2);
            }
        }
    }
    boxes
}

fn spoil_corner(d: &mut Draw, boxes: &mut Array) {
    d.spoil_one(boxes, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
}

fn rows(boxes: &Array) -> &[[f64; 4]] {
    assert!(boxes.sizes::<2>()[1] == 4 && boxes.data.iter().all(|x| x.is_finite()), "the op took bad boxes");
    boxes.data.as_chunks().0
}

fn regions(d: &mut Draw, bilinear: bool) {
    d.ordinary();
    let (shape, dtype) = (d.sizes::<4>(2).map(|size| size.min(70)), d.pick(FLOATS));
    let (x, count, roi_dtype) = (d.array(&shape, dtype), d.pick(&[0, 1, 2, 3, 7]), d.pick(&[dtype, DType::F32]));
    let mut rois = boxes(d, [count, 5], shape[2].max(shape[3]).min(20), roi_dtype);
    rois.data
        .iter_mut()
        .step_by(5)
        .for_each(|image| *image = Array::rounded(d.below(shape[0].max(1)) as f64, rois.dtype));
    spoil_corner(d, &mut rois);
    d.spoil_one(&mut rois, &[-1.0, 0.5, shape[0] as f64, 1e30, -1e300]);
    d.refused_if(shape[2] * shape[3] == 0 || shape[0] == 0 && count * shape[1] > 0);
    // Bins and samples in powers of two have exact positions, so that none falls on the other side of a border.
    let (bins, samples) =
        ([(); 2].map(|()| d.count(if bilinear { &[1, 2, 4] } else { &[1, 2, 3, 5] })), d.count(&[0, 1, 2, 4]));
    let (mode, scale, aligned) = (d.pick(&[Pooling::Average, Pooling::Max]), d.number(&[1.0, 0.5]), d.flag());
    if bilinear && mode == Pooling::Max {
        d.has_near_ties();
    }
    let op = |[x, rois]: &[Tensor; 2]| match bilinear {
        true => roi_align(
            x,
            rois,
            &RoiAlign::new(bins).mode(mode).spatial_scale(scale).sample_points(samples).aligned(aligned),
        ),
        false => roi_pooling(x, rois, &RoiPooling::new(bins).mode(mode).spatial_scale(scale)),
    };
    if rois.data.iter().any(|x| x.is_finite() && x.abs() > 1e3) {
        // No loop gets through the samples of such a box.
        let result = settled(op(&[d.view(&x), d.view(&rois)]));
        return assert!(result.is_err() || result.is_ok_and(|y| Array::of(&y).data.iter().all(|y| y.abs() <= 2.001)));
    }
    let naive = || {
        let [count, 5] = rois.sizes() else { panic!("the op took rois of shape {:?}", rois.shape) };
        if x.shape[1] == 0 {
            return Array::new(&[count, 0, bins[0], bins[1]], x.dtype, Vec::new());
        }
        let mut scaled = rois.clone().typed(DType::F64);
        for row in scaled.data.chunks_exact_mut(5) {
            assert!(row.iter().all(|x| x.is_finite()) && row[0] >= 0.0 && row[0].fract() == 0.0, "the op took {row:?}");
            row[1..].iter_mut().for_each(|corner| *corner *= scale);
            if bilinear && !aligned {
                (row[3], row[4]) = (row[3].max(row[1] + 1.0), row[4].max(row[2] + 1.0));
                row[1..].iter_mut().for_each(|corner| *corner += 0.5);
            }
        }
        let y = match bilinear {
            true => naive::roi_align(&x.tensor(), &scaled.tensor(), bins, mode, samples),
            false => naive::roi_pooling(&x.tensor(), &scaled.tensor(), bins, mode),
        };
        Array::of(&y.unwrap()).typed(x.dtype)
    };
    d.check([&x, &rois], op, naive);
}

#[test]
fn images() {
    hold(
        40,
        &[
            ("interpolate to the nearest", |d| resize(d, &[Nearest])),
            ("interpolate between pixels", |d| resize(d, &[Linear, Bilinear, Bilinear, Bicubic])),
            ("roi_align", |d| regions(d, true)),
            ("roi_pooling", |d| regions(d, false)),
        ],
    );
}

fn overlaps(a: &Array, b: &Array) -> Array {
    let (firsts, seconds) = (rows(a), rows(b));
    Array::from_fn(&[firsts.len(), seconds.len()], a.dtype, |at| naive::iou(firsts[at[0]], seconds[at[1]]))
}

/// `plain` takes the ops of `array`, on columns of a reversed ndarray.
fn suppression(d: &mut Draw, batched: bool, plain: bool) {
    d.ordinary();
    let count = d.pick(&[0, 1, 2, 7, 15, 17, 33, 65, 130]);
    let dtypes =
        if plain { [DType::F64, DType::F64, DType::I32] } else { [d.pick(NUMBERS), d.pick(NUMBERS), d.pick(INTEGERS)] };
    let (mut corners, mut scores) = (boxes(d, [count, 4], 6, dtypes[0]), d.array(&[count], dtypes[1]));
    let classes = d.array(&[count], dtypes[2]);
    spoil_corner(d, &mut corners);
    d.spoil_one(&mut scores, &[f64::NAN, f64::INFINITY]);
    let (threshold, most) = (d.number(&[0.0, 0.25, 0.5, 1.0]), d.flag().then(|| d.count(&[0, 3, 40])));
    let result = if !plain {
        let [corners, scores, classes] = [&corners, &scores, &classes].map(|x| d.view(x));
        if batched {
            batched_nms(&corners, &scores, &classes, threshold, most)
        } else {
            nms(&corners, &scores, threshold, most)
        }
    } else if let (&[rows, columns], 1, 1) = (&corners.shape[..], scores.rank(), classes.rank()) {
        let stored = Array2::from_shape_fn((rows, columns).f(), |(row, column)| corners.at(&[rows - 1 - row, column]));
        let (corners, ids) =
            (stored.slice(s![..;-1, ..]), classes.data.iter().map(|id| id.to_string()).collect::<Vec<_>>());
        let kept = match batched {
            true => array::batched_nms(corners, &scores.data, &ids, threshold, most),
            false => array::nms(corners, &scores.data, threshold, most),
        };
        kept.and_then(|kept| Tensor::from_vec(kept.iter().map(|&at| at as i64).collect(), [kept.len()], device()))
    } else {
        return;
    };
    d.expect(result, || {
        assert!(
            scores.shape == corners.shape[..1] && !scores.data.iter().any(|x| x.is_nan()),
            "the op took bad scores"
        );
        let classes = if batched { classes.data.clone() } else { vec![0.0; scores.data.len()] };
        let mut kept = naive::nms(rows(&corners), &scores.data, &classes, threshold);
        kept.truncate(most.unwrap_or(usize::MAX));
        Array::new(&[kept.len()], DType::I64, kept)
    });
}

#[test]
fn boxes_and_scores() {
    hold(
        30,
        &[
            ("box_iou", |d| {
                let (counts, dtype) = (d.sizes::<2>(1), d.pick(FLOATS));
                let [a, mut b] = counts.map(|count| boxes(d, [count, 4], 6, dtype));
                spoil_corner(d, &mut b);
                d.check([&a, &b], |[a, b]| box_iou(a, b), || overlaps(&a, &b));
            }),
            ("array::box_iou", |d| {
                let [a, b] = d.sizes(1).map(|count| boxes(d, [count, 4], 6, DType::F64).typed(DType::F64));
                if a.rank() == 2 && b.rank() == 2 {
                    let [x, y] = [&a, &b].map(|x| Array2::from_shape_vec(x.sizes::<2>(), x.data.clone()).unwrap());
                    d.expect(array::box_iou(&x, &y).and_then(|y| Tensor::from_ndarray(y, device())), || {
                        overlaps(&a, &b)
                    });
                }
            }),
            ("nms", |d| suppression(d, false, false)),
            ("batched_nms", |d| suppression(d, true, false)),
            ("array::nms", |d| suppression(d, false, true)),
            ("array::batched_nms", |d| suppression(d, true, true)),
        ],
    );
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    assert_too_large(&[
        ("interpolate", |x| interpolate(&x.reshape([-1, 1, 1, 1])?, &Resize::size([2, 2]))),
        ("roi_align of many boxes", |x| {
            roi_align(&x.at(0, 0)?.reshape([1; 4])?, &x.broadcast_to([x.len(), 5])?, &RoiAlign::new(1))
        }),
        ("roi_align of many channels", |x| {
            roi_align(&x.reshape([1, -1, 1, 1])?, &x.at(0, 0)?.broadcast_to([1, 5])?, &RoiAlign::new(1))
        }),
        ("box_iou", |x| box_iou(&x.broadcast_to([x.len(), 4])?, &x.at(0, 0)?.broadcast_to([1, 4])?)),
        ("nms", |x| nms(&x.broadcast_to([x.len(), 4])?, &x.squeeze(1)?, 0.5, None)),
    ]);
}
