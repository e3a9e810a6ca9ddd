//! Initializers, by their moments.

use sinew_layers::*;
use sinew_ops_core::DType;
use sinew_testkit::device;

use crate::{floats, key};

/// The mean, the variance, and the fourth moment over the variance squared: 1.8 if uniform and 3 if normal.
fn moments(values: &[f64]) -> [f64; 3] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let central = |power| values.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / values.len() as f64;
    [mean, central(2), central(4) / central(2).powi(2)]
}

#[track_caller]
fn assert_moments(case: &str, values: &[f64], expected @ [mean, variance, kurtosis]: [f64; 3]) {
    let got = moments(values);
    let close = (got[0] - mean).abs() < 0.03 * variance.sqrt()
        && (got[1] / variance - 1.0).abs() < 0.04
        && (got[2] - kurtosis).abs() < 0.15;
    assert!(close, "{case}: got {got:?}, expected {expected:?}");
}

#[test]
fn each_has_its_distribution() {
    let cases = [
        ("glorot_uniform", Initializer::glorot_uniform(), [0.0, 2.0 / 400.0, 1.8]),
        ("glorot_normal", Initializer::glorot_normal(), [0.0, 2.0 / 400.0, 3.0]),
        ("he_uniform", Initializer::he_uniform(), [0.0, 2.0 / 100.0, 1.8]),
        ("he_normal", Initializer::he_normal(), [0.0, 2.0 / 100.0, 3.0]),
        ("lecun_uniform", Initializer::lecun_uniform(), [0.0, 1.0 / 100.0, 1.8]),
        ("lecun_normal", Initializer::lecun_normal(), [0.0, 1.0 / 100.0, 3.0]),
        ("uniform", Initializer::uniform(1.0, 4.0), [2.5, 0.75, 1.8]),
        ("normal", Initializer::normal(0.5), [0.0, 0.25, 3.0]),
    ];
    for (name, initializer, expected) in cases {
        assert_moments(name, &floats(&initializer.draw(&key(1), &[300, 100], DType::F32).unwrap()), expected);
    }
    assert_eq!(floats(&Initializer::zeros().draw(&key(1), &[2], DType::F32).unwrap()), [0.0; 2]);
}

#[test]
fn layers_start_as_in_thinc_and_torch() {
    let cases: [(Model, _, _); 7] = [
        (linear(300).inputs(100).into(), "W", [0.0, 2.0 / 400.0, 1.8]),
        (gelu(300).inputs(100).into(), "W", [0.0, 2.0 / 100.0, 3.0]),
        (maxout(97, 3).inputs(100).into(), "W", [0.0, 2.0 / 100.0, 1.8]),
        (softmax(300).inputs(100).init_weights(Initializer::normal(2.0)).into(), "W", [0.0, 4.0, 3.0]),
        (embed(100, 300).into(), "E", [0.0, 0.04 / 12.0, 1.8]),
        (lstm(100).inputs(100).init_bias(Initializer::uniform(-0.17, 0.17)).into(), "LSTM", [0.0, 2.0 / 200.0, 1.8]),
        (torch_lstm(100).inputs(100).build().at("0").unwrap().clone(), "weight_hh_l0", [0.0, 0.04 / 12.0, 1.8]),
    ];
    for (mut model, name, expected) in cases {
        model.initialize(Init::new().device(device())).unwrap();
        assert_moments(model.name(), &floats(model.param(name).unwrap()), expected);
    }
}
