//! Values of the everyday ops, as NumPy gives them.

use sinew_ops_core::{DType, Keep, Result, Tensor};
use sinew_testkit::{device, difference, tensor};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

#[track_caller]
fn check<const N: usize>(cases: [(&str, Result<Tensor>, Tensor); N]) {
    for (name, got, want) in cases {
        let got = got.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(got.dtype(), want.dtype(), "{name}");
        assert_eq!(difference(&got, &want, 0.0, 1e-6), None, "{name}");
    }
}

#[test]
fn arithmetic_and_casts() {
    let (dividends, divisors) = (tensor([7, -7, 7, -7, 5, i32::MIN]), tensor([2, 2, -2, -2, 0, -1]));
    let floats = tensor([-1.9f32, 0.0, 2.5, 300.0, NAN]);
    check([
        ("floor_div", dividends.floor_div(&divisors), tensor([3, -4, -4, 3, 0, i32::MIN])),
        ("remainder", dividends.remainder(&divisors), tensor([1, 1, -1, -1, 0, 0])),
        ("float remainder", tensor([5.5f32, -5.5]).remainder(2), tensor([1.5f32, 0.5])),
        ("float floor_div", tensor([5.5f32, -5.5]).floor_div(2), tensor([2.0f32, -3.0])),
        ("wrapping", tensor([250u8]) + 10, tensor([4u8])),
        ("large integers", tensor([u64::MAX]) - 1, tensor([u64::MAX - 1])),
        ("number first", 1.0 / tensor([4.0f32]), tensor([0.25f32])),
        ("sign", floats.sign(), tensor([-1.0, 0.0, 1.0, 1.0, NAN])),
        ("integer sign", tensor([-3i8, 0, 9]).sign(), tensor([-1i8, 0, 1])),
        ("round", tensor([0.5f32, 1.5, -2.5]).round(), tensor([0.0f32, 2.0, -2.0])),
        ("clamp", floats.clamp(-1, 2), tensor([-1.0, 0.0, 2.0, 2.0, NAN])),
        ("crossed bounds", tensor([0, 5, 9]).clamp(8, 1), tensor([1, 1, 1])),
        ("to i32", floats.cast(DType::I32), tensor([-1, 0, 2, 300, 0])),
        ("to u8", floats.cast(DType::U8), tensor([0u8, 0, 2, 255, 0])),
        ("to bool", floats.cast(DType::Bool), tensor([true, false, true, true, true])),
        ("narrowing", tensor([-1, 257]).cast(DType::U8), tensor([255u8, 1])),
        ("is_finite", tensor([1.0, INF, NAN]).is_finite(), tensor([true, false, false])),
        ("logical_and", tensor([2, 0, 1]).logical_and(&tensor([1, 1, 0])), tensor([true, false, false])),
        ("logical_or", tensor([true, false]).logical_or(false), tensor([true, false])),
        ("select numbers", tensor([true, false]).select(1.5, 0), tensor([1.5f32, 0.0])),
    ]);
}

#[test]
fn reductions_and_sorting() {
    let (x, ties) = (tensor([[1.0f32, 9.0, 2.0], [8.0, 0.0, 4.0]]), tensor([2.0, NAN, -0.0, 2.0, 0.0, -INF]));
    check([
        ("min", x.min(0), tensor([1.0f32, 0.0, 2.0])),
        ("argmin", x.argmin(Keep(1)), tensor([[0i64], [1]])),
        ("flat argmin", x.argmin(..), tensor(4i64)),
        ("argmin of NaN", ties.argmin(0), tensor(1i64)),
        ("variance", x.variance(0, 0), tensor([12.25f32, 20.25, 1.0])),
        ("sample variance", x.variance(1, 1), tensor([19.0f32, 16.0])),
        ("no freedom", tensor([1.0f32]).variance(0, 1), tensor(NAN)),
        ("sum widens", tensor([200u8, 200]).sum(..), tensor(400u64)),
        ("mean of a mask", tensor([true, false]).mean(..), tensor(0.5f64)),
        ("all", x.gt(0).unwrap().all(1), tensor([true, false])),
        ("all of nothing", x.slice(1, ..0).unwrap().all(1), tensor([true, true])),
        ("any", x.gt(8).unwrap().any(1), tensor([true, false])),
        ("cumsum", x.cumsum(1), tensor([[1.0f32, 10.0, 12.0], [8.0, 8.0, 12.0]])),
        ("cumsum of a mask", tensor([true, true]).cumsum(0), tensor([1i64, 2])),
        ("sort", x.sort(0), tensor([[1.0f32, 0.0, 2.0], [8.0, 9.0, 4.0]])),
        ("stable argsort", ties.argsort(0), tensor([5i64, 2, 4, 0, 3, 1])),
        ("signed argsort", tensor([3i64, i64::MIN, -1]).argsort(0), tensor([1i64, 2, 0])),
        ("top_k", ties.top_k(3, 0).map(|top| top.1), tensor([1i64, 0, 3])),
    ]);
}

#[test]
fn shapes_and_positions() {
    let x = tensor([[1, 2, 3], [4, 5, 6]]);
    check([
        ("stack", Tensor::stack(&[tensor([1, 2]), tensor([3, 4])], -1), tensor([[1, 3], [2, 4]])),
        ("split", x.split([2, 1], 1).map(|parts| parts[1].clone()), tensor([[3], [6]])),
        ("split_evenly", x.split_evenly(2, 0).map(|parts| parts[1].clone()), tensor([[4, 5, 6]])),
        ("squeeze all", tensor([[[1], [2]]]).squeeze(..), tensor([1, 2])),
        ("broadcast_to", tensor([[1], [2]]).broadcast_to([2, 2]), tensor([[1, 1], [2, 2]])),
        ("pad", tensor([[1, 2]]).pad([(1, 0), (0, 1)], 9), tensor([[9, 9, 9], [1, 2, 9]])),
        ("inclusive slice", x.slice(1, -2..=-1), tensor([[2, 3], [5, 6]])),
        ("flip", x.flip(1), tensor([[3, 2, 1], [6, 5, 4]])),
        ("move_axis", x.unsqueeze(0).unwrap().move_axis(0, -1), tensor([[[1], [2], [3]], [[4], [5], [6]]])),
        ("take", x.take(&tensor([2u8, 0]), 1), tensor([[3, 1], [6, 4]])),
        ("scatter", x.scatter(&tensor([[0, 0], [2, 1]]), &tensor([7, 8]), 1), tensor([[8, 2, 3], [4, 8, 7]])),
        ("scatter_add", x.scatter_add(&tensor([[0, 0], [2, 1]]), &tensor(10), 1), tensor([[21, 2, 3], [4, 15, 16]])),
        ("index_add", x.index_add(&tensor([1, 1]), &x, 0), tensor([[1, 2, 3], [9, 12, 15]])),
    ]);
}

#[test]
fn ranges() {
    check([
        ("arange", Tensor::arange(1, 8, 3, DType::I32, device()), tensor([1, 4, 7])),
        ("falling", Tensor::arange(3, 0, -1, DType::U8, device()), tensor([3u8, 2, 1])),
        ("empty", Tensor::arange(3, 0, 1, DType::I32, device()), tensor([0; 0])),
        (
            "large",
            Tensor::arange(i64::MAX - 2, i64::MAX, 1, DType::I64, device()),
            tensor([i64::MAX - 2, i64::MAX - 1]),
        ),
        ("fractions", Tensor::arange(0.0, 1.0, 0.4, DType::F32, device()), tensor([0.0f32, 0.4, 0.8])),
        ("linspace", Tensor::linspace(1.0, 2.0, 3, DType::F64, device()), tensor([1.0, 1.5, 2.0])),
        ("one point", Tensor::linspace(1.0, 2.0, 1, DType::F64, device()), tensor([1.0])),
        ("eye", Tensor::eye(2, 3, DType::I32, device()), tensor([[1, 0, 0], [0, 1, 0]])),
    ]);
}

#[test]
fn tensors_print_as_ndarray_does() -> Result<()> {
    let x = Tensor::linspace(0.0, 1.0, 3000, DType::F32, device())?.reshape([30, 100])?.t()?;
    assert_eq!(format!("{x:.2}"), format!("{:.2}", x.to_ndarray::<f32>()?));
    assert_eq!(format!("{:?}", tensor([[1, 2], [3, 4]])), format!("[[1, 2],\n [3, 4]], i32[2, 2] on {}", device()));
    Ok(())
}
