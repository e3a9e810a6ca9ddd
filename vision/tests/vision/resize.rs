//! `interpolate`

use sinew_autodiff::vjp;
use sinew_ops_core::DType;
use sinew_testkit::{Check, Dice, assert_close, device, noise, tensor};
use sinew_vision::Interpolation::{Bicubic, Bilinear, Linear, Nearest};
use sinew_vision::{Resize, Result, Tensor, interpolate};

use crate::naive;

pub(crate) fn channels_last(x: &Tensor) -> Result<Tensor> {
    x.permute([0, 2, 3, 1])?.contiguous()?.permute([0, 3, 1, 2])
}

#[test]
fn every_mode_under_every_transform() {
    let rows = [
        ("nearest", &[2, 2, 3, 5][..], Resize::size([7, 2]).mode(Nearest)),
        ("nearest signal", &[2, 2, 5], Resize::scale_factor(1.5).mode(Nearest)),
        ("linear", &[2, 3, 5], Resize::size([9]).mode(Linear)),
        ("linear, smoothed", &[1, 2, 19], Resize::size([4]).mode(Linear).antialias(true)),
        ("bilinear", &[2, 2, 3, 5], Resize::scale_factors([1.7, 0.7])),
        ("bilinear with corners", &[1, 2, 4, 3], Resize::size([1, 6]).align_corners(true)),
        ("bicubic", &[1, 2, 4, 3], Resize::scale_factor(3.0).mode(Bicubic)),
        ("bicubic, smoothed", &[1, 1, 11, 13], Resize::size([3, 4]).mode(Bicubic).antialias(true)),
        ("wide filters", &[1, 1, 17, 14], Resize::size([2, 2]).mode(Bicubic).antialias(true)),
        ("one pixel, stretched", &[1, 9, 1, 1], Resize::size([13, 14]).align_corners(true)),
        ("no images", &[0, 2, 3, 3], Resize::size([2, 2])),
    ];
    for (name, shape, resize) in rows {
        Check::new(name, [noise(shape)], |[x]| interpolate(x, &resize)).run();
    }
}

#[test]
fn large_images_on_several_threads() {
    for (name, shape, size) in [("up", [2, 3, 50, 70], [120, 131]), ("down", [1, 3, 200, 170], [90, 61])] {
        Check::new(name, [noise(&shape)], |[x]| interpolate(x, &Resize::size(size)))
            .matches(|[x]| naive::resize(x, size))
            .derivatives_to_order(0)
            .run();
    }
}

#[test]
fn random_sizes_and_layouts_match_a_loop_and_their_gradients_are_adjoint() -> Result<()> {
    let mut dice = Dice(5);
    for _ in 0..60 {
        let [height, width, rows, columns] = [(); 4].map(|()| dice.pick(&[1, 2, 3, 7, 16, 21, 66]));
        let (shape, dtype) =
            ([dice.pick(&[1, 2]), dice.pick(&[1, 3, 17]), height, width], dice.pick(&[DType::F32, DType::F64]));
        let (mut x, mut dy) = (dice.tensor(&shape, dtype), dice.tensor(&[shape[0], shape[1], rows, columns], dtype));
        if dice.below(2) == 0 {
            (x, dy) = (channels_last(&x)?, channels_last(&dy)?);
        }
        let (y, pullback) = vjp(|x| interpolate(x, &Resize::size([rows, columns])), &x)?;
        if y.len() < 10_000 {
            assert_close(&y, &naive::resize(&x, [rows, columns])?, 1e-5);
        }
        assert_close(&(pullback.call(&dy)? * &x)?.sum(..)?, &(y * dy)?.sum(..)?, 2e-3);
    }
    Ok(())
}

#[test]
fn known_signals() -> Result<()> {
    let rows = [
        // signal, new length, align_corners, result
        (tensor([1.0f32, 2.0]), 4, false, tensor([1.0, 1.25, 1.75, 2.0])),
        (tensor([2.0f32, 4.0, 9.0]), 1, true, tensor([2])),
        (tensor([2.0f32, 4.0, 9.0]), 1, false, tensor([4])),
        (tensor([0.0f32, 6.0]), 4, true, tensor([0, 2, 4, 6])),
        (tensor([0.0f32, 6.0]), 4, false, tensor([0.0, 1.5, 4.5, 6.0])),
    ];
    for (x, length, corners, expected) in rows {
        let forms: [(&[isize], Resize); 4] = [
            (&[1, 1, -1], Resize::size([length]).mode(Linear)),
            (&[1, 1, -1], Resize::scale_factor(length as f64 / x.len() as f64).mode(Linear)),
            (&[1, 1, 1, -1], Resize::size([1, length]).mode(Bilinear)),
            (&[1, 1, -1, 1], Resize::size([length, 1]).mode(Bilinear)),
        ];
        for (shape, resize) in forms {
            let resize = resize.align_corners(corners);
            Check::new(&format!("{resize:?}"), [x.reshape(shape)?], |[x]| interpolate(x, &resize))
                .gives(&[expected.reshape(shape)?]);
        }
    }
    Ok(())
}

#[test]
fn a_size_and_its_factor_agree() -> Result<()> {
    let x = Tensor::arange(1, 9, 1, DType::F32, device())?.reshape([2, 1, 2, 2])?;
    for (corners, first_row) in [(false, [1.0, 1.25, 1.75, 2.0]), (true, [1.0, 4.0 / 3.0, 5.0 / 3.0, 2.0])] {
        let sized = interpolate(&x, &Resize::size([4, 4]).align_corners(corners))?;
        assert_close(&interpolate(&x, &Resize::scale_factor(2.0).align_corners(corners))?, &sized, 0.0);
        assert_close(&sized.flatten(0, -1)?.narrow(0, 0, 4)?, &tensor(first_row), 1e-6);
    }
    Ok(())
}

#[test]
fn a_factor_rounds_down_and_a_size_is_exact() -> Result<()> {
    let ones = |length: usize| tensor(1.0f32).broadcast_to([1, 1, length]);
    for (resize, length) in
        [(Resize::scale_factor(15.0 / 11.0).mode(Linear), 14), (Resize::size([15]).mode(Linear), 15)]
    {
        Check::new("11 pixels", [ones(11)?], |[x]| interpolate(x, &resize)).gives_about(&[ones(length)?], 1e-6);
    }
    Ok(())
}

#[test]
fn the_same_size_copies_even_what_is_not_finite() -> Result<()> {
    let x = tensor([[[[1.0, f32::NAN, 3.0], [f32::INFINITY, 5.0, 6.0]]]]);
    for mode in [Nearest, Bilinear, Bicubic] {
        assert_close(&interpolate(&x, &Resize::size([2, 3]).mode(mode))?, &x, 0.0);
    }
    Ok(())
}

#[test]
fn nearest_resizes_masks_and_labels() -> Result<()> {
    let resize = Resize::size([1, 4]).mode(Nearest);
    assert_eq!(interpolate(&tensor([[[[7u8, 9], [1, 2]]]]), &resize)?.to_vec::<u8>()?, [7, 7, 9, 9]);
    assert_eq!(interpolate(&tensor([[[[true, false]]]]), &resize)?.to_vec::<bool>()?, [true, true, false, false]);
    Ok(())
}

#[test]
fn a_sample_of_many_pixels() -> Result<()> {
    let tenths = |len: usize| Tensor::full([1, 1, 1, len], 0.1, DType::F32, device());
    assert_close(&interpolate(&tenths(50_000)?, &Resize::size([1, 1]).antialias(true))?, &tenths(1)?, 1e-7);
    let (_, pullback) = vjp(|x| interpolate(x, &Resize::size([1, 50_000]).mode(Nearest)), &tenths(1)?)?;
    assert_close(&pullback.call(&tenths(50_000)?)?, &tensor([[[[5000.0]]]]), 1e-6);
    Ok(())
}
