//! Comparing results.

use std::fmt::Debug;

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::cpu;

use crate::settled;

/// The elements as `f64`, in row-major order.
#[track_caller]
pub fn values(x: &Tensor) -> Vec<f64> {
    x.to_device(cpu()).and_then(|x| x.cast(DType::F64)?.to_vec()).unwrap()
}

/// The first place where `|got - want| > atol + rtol·|want|`, in words. NaN equals NaN, and dtypes may differ.
pub fn difference(got: &Tensor, want: &Tensor, atol: f64, rtol: f64) -> Option<String> {
    if got.shape() != want.shape() {
        return Some(format!("shape {:?}, not {:?}", got.shape(), want.shape()));
    }
    if got.dtype().is_integer() && want.dtype().is_integer() && atol < 1.0 {
        // `f64` cannot tell large integers apart.
        let [got, want] =
            [got, want].map(|x| x.to_device(cpu()).and_then(|x| x.cast(DType::I64)?.to_vec::<i64>()).unwrap());
        return (0..got.len())
            .find(|&at| got[at] != want[at])
            .map(|at| format!("{}, not {}, at {at}", got[at], want[at]));
    }
    let (got, want) = (values(got), values(want));
    let close = |got: f64, want: f64| match want.is_finite() {
        true => (got - want).abs() <= atol + rtol * want.abs(),
        false => got == want || got.is_nan() && want.is_nan(),
    };
    (0..got.len()).find(|&at| !close(got[at], want[at])).map(|at| format!("{}, not {}, at {at}", got[at], want[at]))
}

/// Asserts equal shapes, and elements within `tolerance`, absolute and relative.
#[track_caller]
pub fn assert_close(got: &Tensor, want: &Tensor, tolerance: f64) {
    if let Some(difference) = difference(got, want, tolerance, tolerance) {
        panic!("got {difference}");
    }
}

/// Asserts an error whose message contains `words`. It may be one that the device has [yet to report](settled).
#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, words: &str) {
    match settled(result) {
        Ok(value) => panic!("expected an error with {words:?}, got {value:?}"),
        Err(error) => assert!(error.to_string().contains(words), "expected {words:?} in {:?}", error.to_string()),
    }
}
