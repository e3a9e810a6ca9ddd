use sinew_ops_core::ndarray::{ArrayD, Axis, Slice};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::device;
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, NUMBERS, hold};

use super::elementwise::in_place;

fn shape(d: &mut Draw) -> Vec<usize> {
    let shape = d.shape(0..=5);
    d.counts(&shape)
}

fn f32s(x: &Array) -> Vec<f32> {
    x.data.iter().map(|&x| x as f32).collect()
}

#[test]
fn tensors_from_numbers() {
    hold(
        30,
        &[
            ("full, zeros and ones", |d| {
                let (shape, dtype, value) = (shape(d), d.pick(ANY), d.number(&[0.0, 1.0]));
                let made = [
                    Tensor::full(&shape, value, dtype, device()),
                    Tensor::zeros(&shape, dtype, device()),
                    Tensor::ones(&shape, dtype, device()),
                ];
                d.expect_all(made.into_iter().collect(), &|| {
                    [value, 0.0, 1.0].map(|all| Array::from_fn(&shape, dtype, |_| all)).into()
                });
            }),
            ("the same, like a tensor", |d| {
                let (x, value) = (d.any_array(0..=5, ANY), d.number(&[0.0, 1.0]));
                let made = |x: &[Tensor]| Ok(vec![x[0].full_like(value)?, x[0].zeros_like()?, x[0].ones_like()?]);
                d.check_all(&[&x], &made, &|| [value, 0.0, 1.0].map(|all| x.map(|_| all)).into());
            }),
            ("iota", |d| {
                let count = d.count(&[0, 1, 17, 1025]);
                d.expect(Tensor::iota(count, device()), || Array::from_fn(&[count], DType::I64, |at| at[0] as f64));
            }),
            ("arange", |d| {
                let [start, stop] = [&[0.0, 3.0, 3.0, 90.0], &[0.0, 17.0, 100.0, 127.0]].map(|usual| d.number(usual));
                let (step, dtype) = (d.number(&[1.0, 1.0, 7.0, -2.0]), d.pick(NUMBERS));
                let naive = || {
                    let inside = |x: &f64| if step > 0.0 { *x < stop } else { *x > stop };
                    let numbers = std::iter::successors(Some(start), |x| Some(x + step)).take_while(inside);
                    let numbers: Vec<_> = numbers.take(1000).collect();
                    Array::new(&[numbers.len()], dtype, numbers)
                };
                d.expect(Tensor::arange(start, stop, step, dtype, device()), naive);
            }),
            ("linspace", |d| {
                let (start, stop) = (d.number(&[0.0, -2.5]), d.number(&[1.0, -7.0]));
                let (count, dtype) =
                    (d.count(&[0, 1, 2, 17, 100]), if d.spoil() { d.pick(ANY) } else { d.pick(FLOATS) });
                let point = |at: usize| match at {
                    0 => start,
                    _ if at + 1 == count => stop,
                    _ => start + (stop - start) * at as f64 / (count - 1) as f64,
                };
                d.expect(Tensor::linspace(start, stop, count, dtype, device()), || {
                    Array::from_fn(&[count], dtype, |at| point(at[0]))
                });
            }),
            ("eye", |d| {
                let ([rows, columns], dtype) = (d.sizes(1).map(|size| d.count(&[size])), d.pick(ANY));
                let naive = || Array::from_fn(&[rows, columns], dtype, |at| (at[0] == at[1]).into());
                d.expect(Tensor::eye(rows, columns, dtype, device()), naive);
            }),
            ("position_encode", |d| {
                let ([length, width], period) = (d.sizes(1).map(|size| d.count(&[size])), d.number(&[10_000.0, 3.0]));
                let cell = |at: &[usize]| {
                    let pair =
                        if at[1] + 1 == width && width % 2 == 1 { at[1].saturating_sub(2) } else { at[1] / 2 * 2 };
                    let angle = at[0] as f64 / period.powf(2.0 * pair as f64 / width as f64);
                    if at[1].is_multiple_of(2) { angle.sin() } else { angle.cos() }
                };
                d.expect(Tensor::position_encode(length, width, period, device()), || {
                    Array::from_fn(&[length, width], DType::F32, cell)
                });
            }),
        ],
    );
}

#[test]
fn elements_in_and_out() {
    hold(
        30,
        &[
            ("from_vec", |d| {
                let x = d.any_array(0..=5, &[DType::F32]);
                let shape = d.counts(&x.shape);
                d.expect(Tensor::from_vec(f32s(&x), &shape, device()), || x.reshape(&shape).typed(DType::F32));
            }),
            ("bytes", |d| {
                let x = d.any_array(0..=5, ANY);
                let (shape, bytes) = (d.counts(&x.shape), d.view(&x).to_le_bytes().unwrap());
                if x.dtype == DType::F64 && !x.data.iter().any(|x| x.is_nan()) {
                    assert!(bytes.iter().copied().eq(x.data.iter().flat_map(|x| x.to_le_bytes())));
                }
                d.expect(Tensor::from_le_bytes(&bytes, &shape, x.dtype, device()), || x.reshape(&shape));
            }),
            ("from_ndarray and copy_ndarray", |d| {
                let x = d.any_array(0..=5, &[DType::F32]);
                let mut array =
                    ArrayD::from_shape_vec(&x.shape[..], f32s(&x)).unwrap().permuted_axes(d.order(x.rank()));
                for axis in 0..x.rank() {
                    let start = d.below(2).min(array.shape()[axis] / 2) as isize;
                    array.slice_axis_inplace(Axis(axis), Slice::new(start, None, d.pick(&[1, 1, 1, 2, -1, -2])));
                }
                let want = Array::new(array.shape(), DType::F32, array.iter().map(|&x| x.into()).collect());
                let made = [Tensor::copy_ndarray(&array, device()), Tensor::from_ndarray(array, device())];
                d.expect_all(made.into_iter().collect(), &|| vec![want.clone(); 2]);
            }),
            ("reading", |d| {
                let x = d.any_array(0..=5, &[DType::F32]);
                let view = d.view(&x);
                let host = view.to_device(cpu()).unwrap();
                assert!(!format!("{view} {view:?}").is_empty());
                assert_eq!(view.item::<f32>().is_ok(), x.data.len() == 1 && x.dtype == DType::F32);
                let read = || -> Result<_> {
                    let (memory, strides) = host.as_strided::<f32>()?;
                    let strided = |at: &[usize]| {
                        memory[at.iter().zip(strides).map(|(at, stride)| at * stride).sum::<usize>()].into()
                    };
                    let all = [
                        view.to_vec::<f32>()?,
                        view.to_ndarray::<f32>()?.into_iter().collect(),
                        host.view::<f32>()?.iter().copied().collect(),
                        host.contiguous()?.as_slice::<f32>()?.to_vec(),
                        f32s(&Array::from_fn(&x.shape, x.dtype, strided)),
                    ];
                    all.into_iter().map(|elements| Tensor::from_vec(elements, &x.shape, device())).collect()
                };
                d.expect_all(read(), &|| vec![x.clone(); 5]);
            }),
            ("writing", |d| {
                let (x, sliced) = (d.any_array(0..=5, &[DType::F32]), d.flag());
                let double = |x: &mut Tensor| {
                    *x = x.to_device(cpu())?;
                    match sliced {
                        true => x.as_slice_mut::<f32>()?.iter_mut().for_each(|x| *x *= 2.0),
                        false => x.view_mut::<f32>()?.map_inplace(|x| *x *= 2.0),
                    }
                    Ok(())
                };
                in_place(d, &x, &double, &|| x.map(|x| 2.0 * x));
            }),
        ],
    );
}
