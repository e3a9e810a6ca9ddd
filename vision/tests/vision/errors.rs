//! Bad input is an error that names its cause.

use sinew_autodiff::{grad, jit, vmap};
use sinew_ops_core::DType;
use sinew_testkit::{Check, assert_error, noise, settled, tensor};
use sinew_vision::Interpolation::{Linear, Nearest};
use sinew_vision::*;

#[test]
fn wrong_resizes() -> Result<()> {
    let (signal, image) = (noise(&[1, 1, 2]), noise(&[1, 1, 2, 2]));
    let rows = [
        (
            &image,
            Resize::scale_factor(2.0).mode(Linear),
            "interpolate: argument `x`: expected shape [n, c, w] for mode Linear, got [1, 1, 2, 2]",
        ),
        (&signal, Resize::size([4]), "expected shape [n, c, h, w] for mode Bilinear"),
        (
            &signal,
            Resize::scale_factors([2.0, 3.0]).mode(Linear),
            "`scale_factor`: expected one number for each of the sides [2], got [2.0, 3.0]",
        ),
        (&image, Resize::size([4]), "`size`: expected one number for each of the sides [2, 2]"),
        (&image, Resize::size([4, 0]), "`size`: expected sides from 1 to 2^24, got [4, 0]"),
        (&image, Resize::size([usize::MAX, 1]), "`size`: expected sides from 1 to 2^24"),
        (&image, Resize::size([1 << 24, 1 << 24]), "at most 2^40 elements"),
        (
            &image,
            Resize::scale_factor(0.1),
            "`scale_factor`: expected a factor that turns 2 pixels into 1 to 2^24, got 0.1",
        ),
        (&image, Resize::scale_factor(f64::NAN), "got NaN"),
        (&image, Resize::scale_factor(-2.0), "got -2"),
        (&image, Resize::size([4, 4]).mode(Nearest).align_corners(true), "`align_corners`: expected false"),
        (&image, Resize::size([1, 1]).mode(Nearest).antialias(true), "`antialias`: expected false"),
        (&image.cast(DType::U8)?, Resize::size([4, 4]), "a float dtype, got u8"),
        (&noise(&[1, 1, 0, 2]), Resize::size([4, 4]), "`x`: expected sides from 1"),
    ];
    rows.into_iter().for_each(|(x, resize, words)| assert_error(interpolate(x, &resize), words));
    Ok(())
}

#[test]
fn wrong_regions() {
    let (x, rois, options) = (noise(&[2, 1, 4, 4]), tensor([[0.0f32; 5]]), RoiAlign::new([2, 2]));
    let rows = [
        (
            roi_align(&noise(&[1, 4, 4]), &rois, &options),
            "roi_align: argument `x`: expected shape [n, c, h, w], got [1, 4, 4]",
        ),
        (roi_align(&noise(&[1, 1, 0, 4]), &rois, &options), "images of 1 to 2^26 pixels"),
        (settled(roi_align(&noise(&[0, 1, 4, 4]), &rois, &options)), "image index in 0..0"),
        (roi_align(&x, &noise(&[1, 4]), &options), "`rois`: expected shape [k, 5]"),
        (roi_align(&x, &tensor([[0; 5]]), &options), "`rois`: expected a float dtype"),
        (roi_align(&x, &rois, &options.spatial_scale(0.0)), "`spatial_scale`"),
        (roi_align(&x, &rois, &options.sample_points([2, 1 << 30])), "`sample_points`: expected at most 256"),
        (roi_pooling(&x, &rois, &RoiPooling::new([0, 2])), "roi_pooling: argument `output_shape`"),
    ];
    rows.into_iter().for_each(|(result, words)| assert_error(result, words));
}

#[test]
fn a_bad_row_is_named_under_every_transform() -> Result<()> {
    type Op = fn(&(Tensor, Tensor)) -> Result<Tensor>;
    let align: Op = |(x, rois)| roi_align(x, rois, &RoiAlign::new([1, 1]))?.sum(..);
    let pool: Op = |(x, rois)| roi_pooling(x, rois, &RoiPooling::new([1, 1]))?.sum(..);
    let iou: Op = |(_, rois)| box_iou(&tensor([[0.0f32; 4]]), &rois.slice(1, 1..)?)?.sum(..);
    let rows = [
        (align, [2.0f32, 0.0, 0.0, 3.0, 3.0], "a whole image index in 0..2 first, got [2, 0, 0, 3, 3] in row 1"),
        (pool, [-1.0, 0.0, 0.0, 3.0, 3.0], "got [-1, 0, 0, 3, 3] in row 1"),
        (align, [0.5, 0.0, 0.0, 3.0, 3.0], "got [0.5, 0, 0, 3, 3] in row 1"),
        (align, [0.0, 1.0, f32::NAN, 3.0, 3.0], "expected finite coordinates, got [0, 1, NaN, 3, 3] in row 1"),
        (pool, [0.0, 1.0, 1.0, f32::INFINITY, 3.0], "expected finite coordinates, got [0, 1, 1, inf, 3] in row 1"),
        (iou, [0.0, 1.0, f32::NAN, 3.0, 3.0], "`b`: expected finite coordinates, got [1, NaN, 3, 3] in row 1"),
    ];
    for (op, roi, words) in rows {
        let (x, rois) = (noise(&[2, 1, 4, 4]), tensor([[0.0; 5], roi]));
        let batch = (Tensor::stack(&[&x, &x], 0)?, Tensor::stack(&[&rois, &rois], 0)?);
        let argument = (x, rois);
        assert_error(op(&argument), words);
        assert_error(grad(op)(&argument), words);
        assert_error(jit(grad(op))(&argument), words);
        assert_error(vmap(op)(&batch), words);
    }
    Ok(())
}

#[test]
fn the_device_works_on_after_a_bad_image_index() {
    type Op = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let ops: [(&str, Op); 2] = [
        ("roi_align", |x, rois| roi_align(x, rois, &RoiAlign::new([1, 1]))),
        ("roi_pooling", |x, rois| roi_pooling(x, rois, &RoiPooling::new([1, 1]))),
    ];
    for (name, op) in ops {
        let from_image = |index: f32| {
            let inputs =
                [tensor([[[[5.0f32; 4]; 4]], [[[7.0; 4]; 4]]]), tensor([[0.0; 5], [index, 0.0, 0.0, 3.0, 3.0]])];
            Check::new(name, inputs, move |[x, rois]| op(x, rois))
        };
        for index in [2.0, -1.0, 0.5] {
            from_image(index).fails_with(&format!("index in 0..2 first, got [{index}, 0, 0, 3, 3] in row 1"));
            from_image(1.0).gives_about(&[tensor([[[[5]]], [[[7]]]])], 1e-6);
        }
    }
}

#[test]
fn wrong_boxes() {
    let (boxes, scores) = (noise(&[2, 4]), noise(&[2]));
    let rows = [
        (nms(&noise(&[2, 5]), &scores, 0.5, None), "nms: argument `boxes`: expected shape [n, 4]"),
        (nms(&boxes, &noise(&[3]), 0.5, None), "`scores`: expected f32[2], got f32[3]"),
        (nms(&boxes, &tensor([0.5, f32::NAN]), 0.5, None), "`scores`: expected numbers, got NaN in row 1"),
        (nms(&tensor([[0.0; 4], [f32::INFINITY; 4]]), &scores, 0.5, None), "got [inf, inf, inf, inf] in row 1"),
        (nms(&boxes, &scores, 50.0, None), "`iou_thresh`: expected a number in [0, 1], got 50"),
        (batched_nms(&boxes, &scores, &scores, 0.5, None), "`idxs`: expected an integer dtype"),
        (batched_nms(&boxes, &scores, &tensor([0]), 0.5, None), "`idxs`: expected i32[2], got i32[1]"),
        (box_iou(&boxes, &noise(&[4])), "box_iou: argument `b`: expected shape [n, 4]"),
        (box_iou(&boxes, &tensor([[0.0f64; 4]])), "`b`: expected f32[1, 4], got f64[1, 4]"),
    ];
    rows.into_iter().for_each(|(result, words)| assert_error(result, words));
}

#[test]
fn a_bad_roi_is_reported_though_the_images_have_no_channels() {
    let rois = tensor([[2.0f32, 0.0, 0.0, 1.0, 1.0]]);
    assert_error(roi_align(&noise(&[2, 0, 3, 3]), &rois, &RoiAlign::new(2)), "a whole image index in 0..2");
}
