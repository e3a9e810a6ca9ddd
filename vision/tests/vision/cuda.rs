//! CUDA against the CPU, and what crosses between them.

use sinew_autodiff::{grad, vjp};
use sinew_ops_core::DType;
use sinew_ops_cuda::Cuda;
use sinew_testkit::{Dice, device, difference, in_own_process, noise, tensor};
use sinew_vision::Interpolation::{Bicubic, Bilinear, Nearest};
use sinew_vision::*;

fn gpu() -> &'static Cuda {
    Cuda::of(device()).expect("SINEW_TEST_DEVICE is cuda")
}

/// Compares the value and the gradient.
fn assert_devices_agree(name: &str, x: &Tensor, op: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let both = |x: &Tensor| -> Result<_> {
        let (y, pullback) = vjp(&op, x)?;
        Ok([pullback.call_once(&noise(y.shape()).cast(y.dtype())?.to_device(x.device())?)?, y])
    };
    for (got, want) in both(x)?.iter().zip(both(&x.to_device(cpu())?)?) {
        assert_eq!(difference(got, &want, 1e-4, 1e-5), None, "{name} of {}", x.meta());
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn random_options_match_the_cpu() -> Result<()> {
    gpu();
    let mut dice = Dice(12);
    for case in 0..60 {
        let (shape, dtype) =
            ([2, dice.pick(&[1, 4, 5]), 1 + dice.below(24), 1 + dice.below(24)], dice.pick(&[DType::F32, DType::F64]));
        let (x, mode) = (dice.tensor(&shape, dtype), dice.pick(&[Nearest, Bilinear, Bicubic]));
        let factors =
            [shape[2], shape[3]].map(|side| (1.01 / side as f64).max(dice.pick(&[0.05, 0.3, 0.77, 1.0, 1.5, 3.3])));
        let resize = if case % 2 == 0 {
            Resize::scale_factors(factors)
        } else {
            Resize::size([1 + dice.below(40), 1 + dice.below(40)])
        };
        let [corners, antialias] = [(); 2].map(|()| mode != Nearest && dice.below(2) == 0);
        let resize = resize.mode(mode).align_corners(corners).antialias(antialias);
        assert_devices_agree(&format!("{resize:?}"), &x, |x| interpolate(x, &resize))?;

        // Boxes may be empty, inverted, on whole pixels, or far larger than the image.
        let corners = dice.tensor(&[6, 4], dtype).mul(dice.pick(&[0.0, 4.0, 4.0, 12.0, 1e3, 1e12]))?.add(8)?;
        let corners = if case % 3 == 0 { corners.round()? } else { corners };
        let rois = Tensor::concat(&[dice.tensor(&[6, 1], DType::I32).gt(1)?.cast(dtype)?, corners], 1)?;
        let (bins, scale) = ([1 + dice.below(5), 1 + dice.below(9)], dice.pick(&[1.0, 0.5, 0.3]));
        let (mode, points) = (dice.pick(&[Pooling::Average, Pooling::Max]), [dice.below(4), dice.below(4)]);
        let align =
            RoiAlign::new(bins).mode(mode).spatial_scale(scale).sample_points(points).aligned(dice.below(2) == 0);
        assert_devices_agree(&format!("{align:?} in {rois}"), &x, |x| {
            roi_align(x, &rois.to_device(x.device())?, &align)
        })?;
        let pool = RoiPooling::new(bins).mode(mode).spatial_scale(scale);
        assert_devices_agree(&format!("{pool:?} in {rois}"), &x, |x| {
            roi_pooling(x, &rois.to_device(x.device())?, &pool)
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn ops_stay_on_the_card() {
    let gpu = gpu();
    in_own_process(&[], || {
        let (x, rois) = (noise(&[2, 4, 6, 6]), tensor([[0.0f32, 1.0, 1.0, 4.0, 5.0], [1.0, 0.0, 2.0, 3.0, 3.0]]));
        let (boxes, scores, before) = (rois.slice(1, 1..).unwrap(), noise(&[2]), gpu.usage());
        let everything = |x: &Tensor| {
            let mut total = box_iou(&boxes, &boxes)?.sum(..)?;
            for mode in [Nearest, Bilinear, Bicubic] {
                total = (total + interpolate(x, &Resize::size([9, 4]).mode(mode))?.sum(..))?;
            }
            for mode in [Pooling::Average, Pooling::Max] {
                total = (total + roi_align(x, &rois, &RoiAlign::new([2, 2]).mode(mode))?.sum(..))?;
                total = (total + roi_pooling(x, &rois, &RoiPooling::new([2, 2]).mode(mode))?.sum(..))?;
            }
            Ok(total)
        };
        grad(everything)(&x).unwrap();
        assert_eq!((gpu.usage().uploads, gpu.usage().downloads), (before.uploads, before.downloads));
        nms(&boxes, &scores, 0.5, None).unwrap();
        // The count, and the record of errors.
        assert_eq!((gpu.usage().uploads, gpu.usage().downloads), (before.uploads, before.downloads + 2));
    });
}
