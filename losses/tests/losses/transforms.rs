//! Every loss on views, in both dtypes, under every transform and against finite differences.

use sinew_autodiff::grad;
use sinew_losses::*;
use sinew_testkit::{Check, assert_close, integers, noise, positive, tensor};

const REDUCTIONS: [Reduction; 3] = [Reduction::Mean, Reduction::Sum, Reduction::None];

#[test]
fn losses_of_single_elements() {
    type Loss = fn(&Tensor, &Tensor, Reduction) -> Result<Tensor>;
    let (any, unit) = (noise(&[3, 5]), positive(&[3, 5]).mul(0.9).unwrap());
    let rows: [(&str, &Tensor, Loss); 10] = [
        ("mse", &any, mse_loss),
        ("l1", &any, l1_loss),
        ("smooth l1", &any, |x, y, reduction| smooth_l1_loss(x, y, 0.7, reduction)),
        ("smooth l1, no beta", &any, |x, y, reduction| smooth_l1_loss(x, y, 0.0, reduction)),
        ("hinge", &any, |x, y, reduction| hinge_loss(x, y, Norm::L1, reduction)),
        ("squared hinge", &any, |x, y, reduction| hinge_loss(x, y, Norm::L2, reduction)),
        ("binary", &unit, binary_cross_entropy),
        ("binary of logits", &any, binary_cross_entropy_with_logits),
        ("focal", &any, |x, y, reduction| sigmoid_focal_loss(x, y, Some(0.25), 2.0, reduction)),
        ("mild focal", &any, |x, y, reduction| sigmoid_focal_loss(x, y, None, 0.5, reduction)),
    ];
    for ((name, pred, loss), reduction) in rows.into_iter().zip(REDUCTIONS.into_iter().cycle()) {
        Check::new(name, [pred.clone(), positive(&[3, 5])], |[x, y]| loss(x, y, reduction)).run();
    }
}

#[test]
fn binary_cross_entropy_is_smooth_at_a_logit_of_zero() {
    let inputs = [tensor([0.0f32, 0.0]), tensor([0.2f32, 0.9])];
    Check::new("zero", inputs, |[x, y]| binary_cross_entropy_with_logits(x, y, Reduction::None)).run();
}

#[test]
fn cross_entropy_with_each_option() {
    let plain = CrossEntropy::new;
    let rows = [
        // name, shape, options
        ("one class", &[3, 1][..], plain()),
        ("part of a vector", &[4, 5], plain()),
        ("vectors and a rest", &[3, 37], plain().label_smoothing(0.1)),
        ("only smoothing", &[3, 4], plain().label_smoothing(1.0)),
        ("pixels", &[2, 3, 2, 4], plain()),
        ("planes of pixels", &[2, 3, 3, 7], plain()),
        ("smoothed planes", &[1, 4, 18], plain().label_smoothing(0.2)),
        ("probabilities", &[4, 5], plain().with_logits(false)),
        ("smoothed probabilities", &[4, 5], plain().with_logits(false).label_smoothing(0.2)),
    ];
    for ((name, shape, options), reduction) in rows.into_iter().zip(REDUCTIONS.into_iter().cycle()) {
        let (pred, distribution) = (positive(shape), positive(shape));
        let ignoring = options.clone().ignore_index(1);
        let ids = integers(shape[1], &[&shape[..1], &shape[2..]].concat());
        Check::new(name, [pred.clone(), ids.clone()], |[x, ids]| options.apply(x, ids, reduction)).run();
        Check::new(name, [pred.clone(), ids], |[x, ids]| ignoring.apply(x, ids, reduction)).run();
        // Only a constant distribution reaches the backward kernel.
        Check::new(name, [pred.clone()], |[x]| options.apply(x, &distribution.cast(x.dtype())?, reduction)).run();
        Check::new(name, [pred, distribution], |[x, label]| options.apply(x, label, reduction)).run();
    }
}

#[test]
fn cross_entropy_does_not_depend_on_where_the_classes_lie() -> Result<()> {
    let (planes, ids) = (noise(&[2, 150, 23, 25]), integers(150, &[2, 23, 25]));
    let rows = planes.move_axis(1, -1)?.contiguous()?.move_axis(-1, 1)?;
    let options = CrossEntropy::default().label_smoothing(0.1).ignore_index(3);
    let losses = |x: &Tensor| options.apply(x, &ids, Reduction::None);
    assert_close(&losses(&planes)?, &losses(&rows)?, 1e-5);
    let gradient = grad(|x: &Tensor| (losses(x)? * noise(ids.shape()))?.sum(..));
    assert_close(&gradient(&planes)?, &gradient(&rows)?, 1e-5);
    Ok(())
}

#[test]
fn cross_entropy_on_several_threads() {
    for (name, rows, classes) in [("many rows", 300, 70), ("wide rows", 3, 1500)] {
        Check::new(name, [noise(&[rows, classes]), integers(classes, &[rows])], |[x, ids]| {
            cross_entropy(x, ids, Reduction::None)
        })
        .matches(|[x, ids]| x.log_softmax(1)?.gather(&ids.unsqueeze(1)?, 1)?.squeeze(1)?.neg())
        .derivatives_to_order(0)
        .run();
    }
}
