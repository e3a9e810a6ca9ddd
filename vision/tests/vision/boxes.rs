//! `box_iou`, `nms` and `batched_nms`

use sinew_ops_core::DType;
use sinew_testkit::{Check, Dice, assert_close, device, integers, noise, positive, tensor, values};
use sinew_vision::ndarray::{Array2, array, s};
use sinew_vision::{Result, Tensor, array, batched_nms, box_iou, nms};

use crate::naive;

fn overlapping(corner: Tensor, size: Tensor) -> Result<Tensor> {
    Tensor::concat(&[&corner, &(&corner + size.mul(2))?], 1)
}

fn squares<const N: usize>(ends: [(f32, f32); N]) -> Tensor {
    tensor(ends.map(|(low, high)| [low, low, high, high]))
}

#[test]
fn every_op_under_every_transform() -> Result<()> {
    let (a, b) = (overlapping(noise(&[6, 2]), positive(&[6, 2]))?, overlapping(noise(&[19, 2]), positive(&[19, 2]))?);
    let by_loop = |[a, b]: [&Tensor; 2]| {
        let (a, b) = (values(a), values(b));
        let iou = |(i, j): (usize, usize)| naive::iou(a.as_chunks().0[i], b.as_chunks().0[j]);
        Tensor::from_ndarray(Array2::from_shape_fn((6, 19), iou), device())
    };
    Check::new("box_iou", [a, b.clone()], |[a, b]| box_iou(a, b)).matches(by_loop).run();
    let survivors = |[boxes, scores]: [&Tensor; 2]| boxes.take(&nms(boxes, scores, 0.2, None)?, 0);
    let by_class =
        |[boxes, scores, classes]: [&Tensor; 3]| boxes.take(&batched_nms(boxes, scores, classes, 0.2, None)?, 0);
    Check::new("batched_nms", [b.clone(), noise(&[19]), integers(3, &[19])], by_class).data_dependent_shape().run();
    Check::new("nms", [b, noise(&[19])], survivors).data_dependent_shape().run();
    Ok(())
}

#[test]
fn a_box_without_area_overlaps_nothing() -> Result<()> {
    let boxes = squares([(1.0, 1.0), (2.0, 0.0), (0.0, 2.0)]);
    assert_close(&box_iou(&boxes, &boxes)?, &tensor([[0, 0, 0], [0, 0, 0], [0, 0, 1]]), 0.0);
    assert_eq!(nms(&boxes, &tensor([3, 2, 1]), 0.0, None)?.to_vec::<i64>()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn known_survivors() -> Result<()> {
    let nested = squares([(0.0, 100.0), (10.0, 100.0), (50.0, 100.0), (100.0, 150.0)]);
    let pairs = tensor([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60], [51, 50, 61, 60]]);
    let large = squares([(0.0, 400.0), (4.0, 400.0)]).cast(DType::F16)?;
    assert_close(&box_iou(&large, &large)?, &tensor([[1.0, 0.98], [0.98, 1.0]]), 1e-3);
    let rows: [(&str, Tensor, Tensor, f64, &[i64]); 6] = [
        ("areas too large for f16", large.clone(), tensor([0.9f32, 0.8]).cast(DType::F16)?, 0.5, &[0]),
        ("nested", nested, tensor([0.5f32, 0.8, 0.9, 0.6]), 0.5, &[2, 1, 3]),
        ("equal scores", pairs.clone(), tensor([1.0f32; 4]), 0.5, &[0, 2]),
        ("zeros of both signs", pairs, tensor([-0.0f32, 0.0, 0.0, -0.0]), 0.5, &[0, 2]),
        ("at the threshold", tensor([[0.0f32, 0.0, 4.0, 2.0], [0.0, 0.0, 2.0, 2.0]]), tensor([2, 1]), 0.5, &[0, 1]),
        ("at an inexact one", tensor([[0.0f32, 0.0, 10.0, 1.0], [0.0, 0.0, 3.0, 1.0]]), tensor([2, 1]), 0.3, &[0, 1]),
    ];
    for (name, boxes, scores, threshold, expected) in rows {
        Check::new(name, [boxes, scores], |[boxes, scores]| nms(boxes, scores, threshold, None))
            .data_dependent_shape()
            .gives(&[Tensor::from_vec(expected.to_vec(), [expected.len()], device())?]);
    }
    Ok(())
}

#[test]
fn classes_never_interact() -> Result<()> {
    let boxes = squares([(0.0, 100.0), (0.5, 1.5), (20.0, 100.0), (0.5, 1.0), (10.0, 100.0), (0.5, 1.0)]);
    let (scores, classes) = (tensor([0.6f32, 0.9, 0.5, 0.6, 0.8, 0.7]), tensor([0, 1, 0, 1, 0, 1]));
    assert_eq!(batched_nms(&boxes, &scores, &classes, 0.5, None)?.to_vec::<i64>()?, [1, 4, 5]);
    // Shifting boxes apart by class would lay these two on each other.
    let inputs = [squares([(-11.0, -1.0), (0.0, 10.0)]), tensor([0.9f32, 0.8]), tensor([1, 0])];
    Check::new("negative corners", inputs, |[boxes, scores, classes]| batched_nms(boxes, scores, classes, 0.5, None))
        .data_dependent_shape()
        .gives(&[tensor([0, 1])]);
    Ok(())
}

#[test]
fn crowds_match_a_loop() -> Result<()> {
    let mut dice = Dice(7);
    for (count, classes, threshold) in [(0, 1, 0.5), (1, 1, 0.5), (70, 1, 0.0), (1300, 1, 0.5), (1300, 3, 0.25)] {
        // With small whole numbers `f32` and `f64` agree, and ties in both score and overlap are common.
        let mut draw = || {
            let [x, y, width, height] = [150, 150, 30, 30].map(|limit| dice.below(limit) as f64);
            [x, y, x + width, y + height]
        };
        let corners: Vec<_> = (0..count).map(|_| draw()).collect();
        let [scores, ids] =
            [100, classes].map(|limit| (0..count).map(|_| dice.below(limit) as f64).collect::<Vec<_>>());
        let expected = naive::nms(&corners, &scores, &ids, threshold);
        let scores = Tensor::from_vec(scores, [count], device())?;
        let ids = Tensor::from_vec(ids, [count], device())?.cast(DType::I32)?;
        for (dtype, limit) in [(DType::F32, None), (DType::F64, None), (DType::F32, Some(0)), (DType::F32, Some(530))] {
            let boxes = Tensor::from_vec(corners.concat(), [count, 4], device())?.cast(dtype)?;
            let kept = batched_nms(&boxes, &scores, &ids, threshold, limit)?;
            assert_eq!(values(&kept), expected[..expected.len().min(limit.unwrap_or(count))], "{count} in {classes}");
        }
    }
    Ok(())
}

#[test]
fn a_long_chain_keeps_every_other_box() -> Result<()> {
    // Each box overlaps its two neighbours, so each verdict hangs on the one before. The last hundred repeat the first.
    let (count, repeated) = (8300, 100);
    let left = Tensor::iota(count + repeated, device())?.remainder(count)?.cast(DType::F32)?;
    let boxes = Tensor::stack(&[&left, &left.zeros_like()?, &left.add(2)?, &left.ones_like()?], 1)?;
    let (scores, classes) = (left.ones_like()?, Tensor::iota(count + repeated, device())?.floor_div(count + 50)?);
    let even = |range: std::ops::Range<usize>| range.step_by(2).map(|index| index as f64);
    assert!(values(&nms(&boxes, &scores, 0.3, None)?).into_iter().eq(even(0..count)));
    let apart = batched_nms(&boxes, &scores, &classes, 0.3, Some(count / 2 + 10))?;
    assert!(values(&apart).into_iter().eq(even(0..count).chain(even(count + 50..count + 70))));
    Ok(())
}

#[test]
fn views_of_one_table_serve_as_boxes_and_scores() -> Result<()> {
    let table = array![[0.0f32, 0.0, 4.0, 4.0, 0.5], [0.0, 0.0, 4.0, 3.0, 0.9], [5.0, 5.0, 6.0, 6.0, 0.7]];
    let (boxes, scores) = (table.slice(s![.., ..4]), table.column(4));
    assert_eq!(array::nms(boxes, scores, 0.5, None)?, [1, 2]);
    assert_eq!(array::nms(boxes.slice(s![..;-1, ..]), &vec![0.1, 0.2, 0.3], 0.5, Some(1))?, [2]);
    assert_eq!(array::batched_nms(boxes, scores, &[4usize, 0, 4], 0.5, None)?, [1, 2, 0]);
    assert_eq!(array::box_iou(boxes.slice(s![..1, ..]), boxes)?, array![[1.0, 0.75, 0.0]]);
    Ok(())
}

#[test]
fn boxes_whose_areas_leave_the_range() -> Result<()> {
    for unit in [1e20, 1e-24] {
        let boxes = squares([(0.0, 4.0 * unit), (0.0, 2.0 * unit)]);
        assert_close(&box_iou(&boxes, &boxes)?, &tensor([[1.0, 0.25], [0.25, 1.0]]), 1e-6);
        for (threshold, kept) in [(0.2, &[0][..]), (0.3, &[0, 1])] {
            assert_eq!(nms(&boxes, &tensor([0.9f32, 0.8]), threshold, None)?.to_vec::<i64>()?, kept);
        }
    }
    Ok(())
}
