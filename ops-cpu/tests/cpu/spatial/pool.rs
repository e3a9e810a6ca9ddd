use sinew_autodiff::grad;
use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Tensor};
use sinew_testkit::{Check, Dice, noise, tensor, values};

use super::{assert_kernels_agree, channels_last};

#[test]
fn pooling_holds_under_every_transform() {
    let overlapping = PoolOptions::new(3).stride(2).padding(1);
    let cases = [
        ("side by side", PoolOptions::new(2)),
        ("overlapping", overlapping),
        ("without the padding", overlapping.count_include_pad(false)),
        ("rounded up, with gaps", PoolOptions::new([3, 2]).stride([3, 4]).padding(1).ceil_mode(true)),
    ];
    for (name, options) in cases {
        Check::new(name, [noise(&[2, 3, 5, 6])], |[x]| x.max_pool2d(options)).run();
        Check::new(name, [noise(&[2, 3, 5, 6])], |[x]| x.avg_pool2d(options)).run();
    }
    Check::new("uneven", [noise(&[2, 3, 5, 6])], |[x]| x.adaptive_avg_pool2d([7, 4])).run();
    Check::new("no images", [noise(&[0, 3, 4, 4])], |[x]| x.max_pool2d(overlapping)).run();
    Check::new("global", [noise(&[2, 3, 5, 6])], |[x]| x.adaptive_avg_pool2d(1)?.flatten(1, 3))
        .matches(|[x]| x.mean([2, 3]))
        .run();
}

#[test]
fn random_windows_with_ties_agree_with_f64() {
    let mut dice = Dice(9);
    for round in 0..40 {
        let size = [0; 2].map(|_| 1 + dice.below(4));
        let options = PoolOptions::new(size).stride([0; 2].map(|_| 1 + dice.below(4))).ceil_mode(round % 2 == 0);
        let options = options.padding(size.map(|side| dice.below(side / 2 + 1))).count_include_pad(round % 3 == 0);
        // The last shape is cut into several bands.
        let shape = if round < 37 {
            [2, dice.pick(&[1, 16, 21]), 4 + dice.below(5), 4 + dice.below(5)]
        } else {
            [1, 35, 37, 30]
        };
        let x = dice.tensor(&shape, DType::I32).cast(DType::F32).unwrap();
        let x = [if round % 4 == 3 { x } else { channels_last(&x) }];
        let name = format!("{shape:?} with {options:?}");
        assert_kernels_agree(&name, &x, |x| x[0].max_pool2d(options));
        assert_kernels_agree(&name, &x, |x| x[0].avg_pool2d(options));
        assert_kernels_agree(&name, &x, |x| x[0].adaptive_avg_pool2d([size[0] * 3, size[1]]));
        assert_kernels_agree(&name, &x, |x| x[0].adaptive_avg_pool2d(1));
    }
}

#[test]
fn the_first_maximum_wins_and_padding_never_does() {
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    let cases = [
        // name, the window, its gradient
        ("a tie", [[1.0, 4.0], [4.0, 4.0]], [0.0, 1.0, 0.0, 0.0]),
        ("NaN", [[2.0, 7.0], [nan, nan]], [0.0, 0.0, 1.0, 0.0]),
        ("as low as padding", [[low, low], [low, low]], [1.0, 0.0, 0.0, 0.0]),
    ];
    for (name, window, gradient) in cases {
        for dtype in [DType::F32, DType::F64] {
            let x = tensor([[window]]).cast(dtype).unwrap();
            let pool = |x: &Tensor| x.max_pool2d(PoolOptions::new(3).padding(1))?.sum(..);
            assert_eq!(values(&pool(&x).unwrap())[0].to_string(), values(&x.max(..).unwrap())[0].to_string(), "{name}");
            assert_eq!(values(&grad(pool)(&x).unwrap()), gradient, "{name} in {dtype}");
        }
    }
}
