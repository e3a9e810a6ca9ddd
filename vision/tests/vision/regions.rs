//! `roi_align` and `roi_pooling`

use sinew_autodiff::{grad, jit, vjp, vmap_axes};
use sinew_ops_core::DType;
use sinew_testkit::{Check, Dice, assert_close, device, noise, positive, tensor, values};
use sinew_vision::Pooling::{Average, Max};
use sinew_vision::{Result, RoiAlign, RoiPooling, Tensor, roi_align, roi_pooling};

use crate::naive;
use crate::resize::channels_last;

/// Boxes in and around two images of `side` pixels, some of them inverted.
fn scattered_rois(dice: &mut Dice, count: usize, side: usize) -> Result<Tensor> {
    let images = dice.tensor(&[count, 1], DType::I32).gt(1)?.cast(DType::F32)?;
    let corners = dice.tensor(&[count, 4], DType::F32).mul(0.4)?.add(&tensor([0.2f32, 0.2, 0.8, 0.8]))?;
    Tensor::concat(&[images, corners.mul(side)?], 1)
}

fn ramp() -> Result<Tensor> {
    Tensor::arange(0, 16, 1, DType::F32, device())?.reshape([1, 1, 4, 4])
}

#[test]
fn every_mode_under_every_transform() -> Result<()> {
    let mut dice = Dice(1);
    // The last row is large enough for threads, and too large to stay clear of ties in finite differences.
    for (channels, side, count, order) in [(1, 6, 5, 2), (3, 7, 0, 1), (6, 5, 3, 2), (8, 9, 70, 0), (19, 12, 24, 0)] {
        let (x, rois) = (noise(&[2, channels, side, side + 1]), scattered_rois(&mut dice, count, side)?);
        for (mode, points) in [(Average, 2), (Average, 0), (Max, 2), (Max, 0)] {
            let options = RoiAlign::new([3, 2]).mode(mode).sample_points([points; 2]);
            Check::new(&format!("{options:?} of {channels}"), [x.clone()], |[x]| roi_align(x, &rois, &options))
                .matches(|[x]| naive::roi_align(x, &rois, [3, 2], mode, points))
                .derivatives_to_order(order)
                .run();
        }
        for mode in [Average, Max] {
            let options = RoiPooling::new([2, 3]).mode(mode);
            Check::new(&format!("{options:?} of {channels}"), [x.clone()], |[x]| roi_pooling(x, &rois, &options))
                .matches(|[x]| naive::roi_pooling(x, &rois, [2, 3], mode))
                .derivatives_to_order(order)
                .run();
        }
    }
    Ok(())
}

#[test]
fn many_boxes_on_few_channels_are_shared_among_threads() -> Result<()> {
    let rois = scattered_rois(&mut Dice(2), 200, 9)?.mul(&tensor([0.0f32, 1.0, 1.0, 1.0, 1.0]))?;
    Check::new("one block", [noise(&[1, 1, 9, 9])], |[x]| roi_align(x, &rois, &RoiAlign::new([7, 7])))
        .matches(|[x]| naive::roi_align(x, &rois, [7, 7], Average, 2))
        .derivatives_to_order(0)
        .run();
    Ok(())
}

#[test]
fn channels_last_gives_the_same_bits() -> Result<()> {
    let (x, rois) = (noise(&[2, 35, 6, 7]), scattered_rois(&mut Dice(3), 4, 6)?);
    let pool = |x: &Tensor| roi_align(x, &rois, &RoiAlign::new([2, 2]));
    assert_close(&pool(&channels_last(&x)?)?, &pool(&x)?, 0.0);
    Ok(())
}

#[test]
fn rois_can_be_mapped_and_jitted_but_have_no_gradient() -> Result<()> {
    let (x, rois) = (noise(&[2, 3, 6, 6]), scattered_rois(&mut Dice(4), 6, 6)?.reshape([2, 3, 5])?);
    for mode in [Average, Max] {
        let total =
            |(x, rois): &(Tensor, Tensor)| roi_align(x, rois, &RoiAlign::new([2, 2]).mode(mode))?.square()?.sum(..);
        let (d_x, d_rois) = jit(vmap_axes(grad(total), [None, Some(0)], 0))(&(x.clone(), rois.clone()))?;
        assert_close(&d_x.at(0, 1)?, &grad(total)(&(x.clone(), rois.at(0, 1)?))?.0, 1e-6);
        assert_close(&d_rois, &rois.zeros_like()?, 0.0);
    }
    Ok(())
}

#[test]
fn a_detectors_feature_map_gives_features_and_a_gradient() -> Result<()> {
    let x = noise(&[2, 32, 256, 256]);
    let (near, far) = (positive(&[4, 2]).mul(100)?, positive(&[4, 2]).mul(100)?.add(150)?);
    let rois = Tensor::concat(&[tensor([[0.0f32], [0.0], [1.0], [1.0]]), near, far], 1)?;
    let align = |x: &Tensor| roi_align(x, &rois, &RoiAlign::new([7, 7]).spatial_scale(0.25));
    let pool = |x: &Tensor| roi_pooling(x, &rois, &RoiPooling::new([7, 7]).spatial_scale(0.25));
    for (features, pullback) in [vjp(align, &x)?, vjp(pool, &x)?] {
        assert_eq!(features.shape(), [4, 32, 7, 7]);
        let gradient = pullback.call(&features.ones_like()?)?;
        assert_eq!(gradient.shape(), x.shape());
        // Each bin hands out its whole cotangent, within the corner that the scaled boxes cover.
        assert_close(&gradient.slice(2, ..64)?.slice(3, ..64)?.sum([2, 3])?, &tensor([[2 * 49; 32]; 2]), 1e-4);
    }
    Ok(())
}

#[test]
fn degenerate_and_outlying_boxes() -> Result<()> {
    let (x, options) = (ramp()?, RoiAlign::new([1, 1]));
    let rows = [
        ([0.0f32, 2.0, 2.0, 2.0, 2.0], true, 7.5),
        ([0.0, 2.0, 2.0, 2.0, 2.0], false, 12.5),
        ([0.0, 2.0, 2.0, 1.0, 1.0], false, 12.5),
        ([0.0, 10.0, 10.0, 14.0, 14.0], true, 0.0),
    ];
    for (roi, aligned, expected) in rows {
        Check::new(&format!("{roi:?}"), [x.clone(), tensor([roi])], |[x, rois]| {
            roi_align(x, rois, &options.aligned(aligned))
        })
        .gives(&[tensor([[[[expected]]]])]);
    }
    let both = |name, rois, size| {
        Check::new(name, [x.clone(), rois], move |[x, rois]| {
            Ok([roi_align(x, rois, &RoiAlign::new(size))?, roi_pooling(x, rois, &RoiPooling::new(size).mode(Max))?])
        })
    };
    both("outside", tensor([[0.0f32, 10.0, 10.0, 14.0, 14.0]]), [1, 1]).gives(&[tensor([[[[0]]]]), tensor([[[[0]]]])]);
    both("no rois", noise(&[0, 5]), [2, 3]).gives(&[noise(&[0, 1, 2, 3]), noise(&[0, 1, 2, 3])]);
    Ok(())
}

#[test]
fn a_huge_box_costs_no_more_than_the_image() -> Result<()> {
    let adaptive = RoiAlign::new([1, 1]).sample_points([0, 0]).mode(Max);
    let around = |reach: f32| tensor([[0.0, -reach, -reach, reach, reach]]);
    assert_eq!(values(&roi_align(&ramp()?, &around(1e9), &adaptive)?), [15.0]);
    assert_eq!(values(&roi_align(&ramp()?.sub(20)?, &around(1e9), &adaptive)?), [0.0]);
    assert_eq!(values(&roi_align(&ramp()?, &around(1e30), &adaptive.mode(Average))?), [0.0]);
    assert_eq!(values(&roi_pooling(&ramp()?, &around(1e30), &RoiPooling::new([1, 1]).mode(Average))?), [7.5]);
    Ok(())
}

#[test]
fn the_first_tie_or_nan_is_the_maximum() -> Result<()> {
    let (low, whole) = (f32::NEG_INFINITY, tensor([[0.0f32, 0.0, 0.0, 3.0, 0.0]]));
    let rows = [([1.0, 4.0, 4.0, 2.0], 4.0, 1), ([9.0, 0.0, f32::NAN, f32::NAN], f32::NAN, 2), ([low; 4], low, 0)];
    for (row, largest, position) in rows {
        let (y, pullback) = vjp(|x| roi_pooling(x, &whole, &RoiPooling::new([1, 1])), &tensor([[[row]]]))?;
        assert_close(&y, &tensor([[[[largest]]]]), 0.0);
        assert_close(&pullback.call(&y.ones_like()?)?, &tensor([[[position]]]).one_hot(4)?, 0.0);
    }
    Ok(())
}

#[test]
fn a_bin_of_many_pixels_and_a_pixel_in_many_rois() -> Result<()> {
    let tenths = |shape: [usize; 4]| Tensor::full(shape, 0.1, DType::F32, device());
    let (average, whole) = (RoiPooling::new(1).mode(Average), tensor([[0.0f32, 0.0, 0.0, 19_999.0, 0.0]]));
    assert_close(&roi_pooling(&tenths([1, 1, 1, 20_000])?, &whole, &average)?, &tenths([1; 4])?, 1e-7);
    let rois = Tensor::zeros([5000, 5], DType::F32, device())?;
    let (_, pullback) = vjp(|x| roi_pooling(x, &rois, &average), &tenths([1; 4])?)?;
    assert_close(&pullback.call(&tenths([5000, 1, 1, 1])?)?, &tensor([[[[500.0]]]]), 1e-6);
    Ok(())
}
