use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{Keep, Tensor};
use sinew_testkit::{Check, assert_close, noise, positive, tensor};

use super::{assert_kernels_agree, channels_last};

#[test]
fn batch_norm_holds_under_every_transform() {
    for (shape, relu) in [(&[5, 3][..], false), (&[2, 3, 4], true), (&[2, 3, 2, 3], true), (&[2, 3, 2, 1, 2], false)] {
        let inputs = || [noise(shape), noise(&[3]), noise(&[3]), noise(&[3]), positive(&[3])];
        let norm = |[x, weight, bias, mean, variance]: [&Tensor; 5], training: bool| {
            let norm = Normalizer::new(mean, variance).weight(weight).bias(bias).relu(relu);
            if training { x.batch_norm_train(norm).map(Vec::from) } else { x.batch_norm(norm).map(|y| vec![y]) }
        };
        Check::new("predicting", inputs(), |inputs| norm(inputs, false)).run();
        Check::new("training", inputs(), |inputs| Ok(norm(inputs, true)?.remove(0))).run();
        Check::new("with the statistics", inputs(), |inputs| norm(inputs, true)).derivatives_to_order(1).run();
    }
}

#[test]
fn large_batches_agree_with_f64() {
    for shape in [[9, 1, 50, 50], [7, 3, 33, 31], [3, 16, 28, 28], [2, 100, 9, 11], [3, 300, 5, 7]] {
        let vector = &shape[1..2];
        let x = noise(&shape).add(5.0).unwrap();
        for x in [channels_last(&x), x] {
            assert_kernels_agree(&format!("{shape:?}"), &[x, noise(vector), noise(vector)], |inputs| {
                let norm = Normalizer::new(&inputs[1], &inputs[2]).weight(&inputs[1]).bias(&inputs[2]);
                inputs[0].batch_norm_train(norm).map(|[y, ..]| y)
            });
        }
    }
}

#[test]
fn a_far_mean_does_not_disturb_the_variance() {
    let (x, ones) = (noise(&[40, 2, 30, 30]).add(3000.0).unwrap(), tensor([1.0f32, 1.0]));
    let [y, _, variance] = x.batch_norm_train(Normalizer::new(&ones, &ones).momentum(1.0)).unwrap();
    assert_close(&variance, &x.sub(3000.0).and_then(|x| x.variance([0, 2, 3], 1)).unwrap(), 1e-4);
    assert_close(&y.variance(Keep([0, 2, 3]), 0).unwrap(), &ones.reshape([1, 2, 1, 1]).unwrap(), 1e-4);
}

#[test]
fn folding_gives_the_same_map() {
    let (x, [mean, weight, bias, earlier]) = (noise(&[4, 3]), [noise(&[3]), noise(&[3]), noise(&[3]), noise(&[3])]);
    let variance = positive(&[3]);
    let norm = Normalizer::new(&mean, &variance).weight(&weight).bias(&bias).eps(0.1);
    let [scale, shift] = norm.fold(Some(&earlier)).unwrap();
    assert_close(&(&x * scale + shift).unwrap(), &x.add(&earlier).unwrap().batch_norm(norm).unwrap(), 1e-5);
}
