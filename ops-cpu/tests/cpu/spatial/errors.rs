use sinew_ops_core::spatial::{ConvOptions, Epilogue, MAX_STEP, Normalizer, PoolOptions};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{Dice, assert_error, integers, noise};

const PLAIN: ConvOptions = ConvOptions::new();

#[test]
fn errors_name_the_argument_and_its_value() {
    let (x, w, vector) = (noise(&[1, 2, 4, 4]), noise(&[3, 2, 3, 3]), noise(&[2]));
    let (square, norm) = (noise(&[2, 2, 2, 2]), Normalizer::new(&vector, &vector));
    let train = |x: &Tensor, norm| x.batch_norm_train(norm).map(|[y, ..]| y);
    let cases: [(Result<Tensor>, &str); 20] = [
        (
            noise(&[2, 4, 4]).conv2d(&w, None, PLAIN),
            "conv2d: argument `x`: expected shape [batch, channels, height, width], got [2, 4, 4]",
        ),
        (
            x.conv2d(&noise(&[3, 5, 1, 1]), None, PLAIN),
            "[outputs, 2, height, width] for an input of 2 channels, got [3, 5, 1, 1]",
        ),
        (x.conv2d(&w, None, PLAIN.groups(0)), "`groups`: expected a divisor of the 2 input channels, got 0"),
        (x.conv2d(&noise(&[3, 1, 1, 1]), None, PLAIN.groups(2)), "a divisor of the 3 output channels, got 2"),
        (x.conv2d(&w, None, PLAIN.stride([0, 1])), "`stride`: expected numbers from 1 to 2^20, got [0, 1]"),
        (x.conv2d(&w, None, PLAIN.dilation(2)), "fits the padded input of size [4, 4], got one that spans [5, 5]"),
        (x.conv2d(&w, None, PLAIN.output_padding(1)), "only a transposed convolution"),
        (x.conv2d(&w, Some(&vector), PLAIN), "`bias`: expected f32[3], got f32[2]"),
        (
            x.conv2d(&w.cast(DType::F64).unwrap(), None, PLAIN),
            "`weight`: expected f32[3, 2, 3, 3], got f64[3, 2, 3, 3]",
        ),
        (
            x.conv2d_with(&w, PLAIN, Epilogue::new().residual(&x)),
            "`residual`: expected f32[1, 3, 2, 2], got f32[1, 2, 4, 4]",
        ),
        (x.conv2d(&w, None, PLAIN.padding(MAX_STEP)), "at most 2^40 elements"),
        (
            noise(&[1, 2, 4]).conv1d(&noise(&[1, 2, 1]), None, PLAIN.stride([1, 2])),
            "conv1d: argument `stride`: expected one number",
        ),
        (x.conv_transpose2d(&square, None, PLAIN.output_padding(1)), "`output_padding`: expected less than [1, 1]"),
        (
            x.conv_transpose2d(&square, None, PLAIN.padding(3)),
            "`padding`: expected less than half of the output size [5, 5]",
        ),
        (x.max_pool2d(PoolOptions::new(5)), "max_pool2d: argument `kernel_size`: expected a window that fits"),
        (x.avg_pool2d(PoolOptions::new(2).padding(2)), "at most half of the window [2, 2], got [2, 2]"),
        (integers(3, &[1, 1, 2, 2]).adaptive_avg_pool2d(1), "a float dtype, got i32"),
        (train(&noise(&[1, 2]), norm), "more than one value per channel in training, got [1, 2]"),
        (train(&x, norm.momentum(2.0)), "`momentum`: expected a number from 0 to 1, got 2.0"),
        (noise(&[4, 3]).batch_norm(norm), "`mean`: expected f32[3], got f32[2]"),
    ];
    cases.into_iter().for_each(|(result, words)| assert_error(result, words));
}

#[test]
fn any_shape_and_option_gives_a_readable_result_or_an_error() {
    let (mut dice, mut results) = (Dice(3), 0);
    for _ in 0..3000 {
        let mut shape =
            || (0..dice.pick(&[4, 4, 4, 4, 4, 3, 1])).map(|_| dice.pick(&[0, 1, 2, 2, 2])).collect::<Vec<usize>>();
        let (x, weight) = (noise(&shape()), noise(&shape()));
        let mut step = || dice.pick(&[0, 1, 1, 1, 1, 1, 2, 3, MAX_STEP + 1, usize::MAX]);
        let conv = PLAIN.stride(step()).padding(step()).dilation(step()).groups(step());
        let pool = PoolOptions::new(step()).stride(step()).padding(step() / 2).ceil_mode(step() == 1);
        let outcomes = [
            x.conv1d(&weight, None, conv),
            x.conv2d(&weight, None, conv),
            x.conv_transpose2d(&weight, None, conv.output_padding(step() / 2)),
            x.max_pool2d(pool),
            x.avg_pool2d(pool),
            x.adaptive_avg_pool2d(step()),
            x.batch_norm_train(Normalizer::new(&weight, &weight)).map(|[y, ..]| y),
        ];
        for y in outcomes.into_iter().flatten() {
            assert_eq!(y.to_vec::<f32>().unwrap().len(), y.len());
            results += 1;
        }
    }
    assert!(results > 1000, "only {results} calls were valid");
}
