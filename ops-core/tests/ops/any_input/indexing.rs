use sinew_ops_core::{DType, Tensor};
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, NUMBERS, hold, with};

use super::reductions::sum;
use super::views::along;
use super::{first_largest, largest};

/// An array and an axis, with positions along that for each element of the other axes.
fn indexed(d: &mut Draw, dtypes: &[DType], smaller: bool) -> (Array, isize, Array) {
    let (x, axis, size) = along(d, dtypes);
    let mut shape: Vec<_> =
        x.shape.iter().map(|&size| if smaller && d.below(4) == 0 { size / 2 } else { size }).collect();
    if let Some(at) = axis.checked_rem_euclid(x.rank() as isize) {
        shape[at as usize] = d.pick(&[0, 1, 2, 5, size, size]);
    }
    let index = d.positions(&shape, size);
    (x, axis, index)
}

fn gather(x: &Array, index: &Array, axis: usize) -> Array {
    Array::from_fn(&index.shape, x.dtype, |at| x.at(&with(at, axis, index.position(at))))
}

/// Combines each value, in order, with the element that it is sent to.
pub(super) fn scatter(x: &Array, index: &Array, values: &Array, axis: usize, add: bool) -> Array {
    let (mut y, values) = (x.clone(), values.broadcast(&index.shape));
    Array::from_fn(&index.shape, x.dtype, |at| {
        let place = x.place(&with(at, axis, index.position(at)));
        y.data[place] = if add { sum(&[y.data[place], values.at(at)], x.dtype) } else { values.at(at) };
        0.0
    });
    y
}

fn scattered(d: &mut Draw, add: bool) {
    if add {
        // A sum of the ends of the integers is not exact in the loop.
        d.ordinary();
    }
    let (x, axis, index) = indexed(d, if add { NUMBERS } else { ANY }, false);
    let shape = d.narrower(&index.shape);
    let values = d.array(&shape, x.dtype);
    d.check(
        [&x, &index, &values],
        |[x, index, values]| if add { x.scatter_add(index, values, axis) } else { x.scatter(index, values, axis) },
        || scatter(&x, &index, &values, x.axis(axis), add),
    );
}

fn positions(index: &Array) -> Vec<usize> {
    let flat = index.reshape(&[index.data.len()]);
    (0..index.data.len()).map(|at| flat.position(&[at])).collect()
}

fn replaced(shape: &[usize], axis: usize, sizes: &[usize]) -> Vec<usize> {
    [&shape[..axis], sizes, &shape[axis + 1..]].concat()
}

fn column(x: &Array) -> Array {
    x.reshape(&[&x.shape[..], &[1]].concat())
}

#[test]
fn positions_and_masks() {
    hold(
        40,
        &[
            ("gather", |d| {
                let (x, axis, index) = indexed(d, ANY, true);
                d.check([&x, &index], |[x, index]| x.gather(index, axis), || gather(&x, &index, x.axis(axis)));
            }),
            ("scatter", |d| scattered(d, false)),
            ("scatter_add", |d| scattered(d, true)),
            ("take", |d| {
                let ((x, axis, size), shape) =
                    (along(d, ANY), d.pick(&[&[][..], &[0], &[1], &[7], &[2, 3], &[3, 1, 2]]));
                let index = d.positions(shape, size);
                let naive = || {
                    let (axis, positions) =
                        (x.axis(axis), if x.data.is_empty() { vec![0; index.data.len()] } else { positions(&index) });
                    x.slices(axis, positions).reshape(&replaced(&x.shape, axis, &index.shape))
                };
                d.check([&x, &index], |[x, index]| x.take(index, axis), naive);
            }),
            ("index_add", |d| {
                d.ordinary();
                let ((x, axis, size), shape) = (along(d, NUMBERS), d.pick(&[&[][..], &[0], &[1], &[7], &[2, 3]]));
                let Some(at) = axis.checked_rem_euclid(x.rank() as isize) else { return };
                let (index, values) =
                    (d.positions(shape, size), d.array(&replaced(&x.shape, at as usize, shape), x.dtype));
                let naive = || {
                    let (axis, count) = (x.axis(axis), index.data.len());
                    let values = values.reshape(&with(&x.shape, axis, count));
                    let index = index.reshape(&with(&vec![1; x.rank()], axis, count)).broadcast(&values.shape);
                    scatter(&x, &index, &values, axis, true)
                };
                d.check([&x, &index, &values], |[x, index, values]| x.index_add(index, values, axis), naive);
            }),
            ("one_hot", |d| {
                let (shape, limit) = (d.shape(0..=4), d.pick(&[1, 2, 5, 17]));
                let (ids, classes) = (d.positions(&shape, limit), d.count(&[limit]));
                let naive = || {
                    let zeros = Array::from_fn(&[&ids.shape[..], &[classes]].concat(), DType::I32, |_| 0.0);
                    scatter(&zeros, &column(&ids), &Array::new(&[], DType::I32, vec![1.0]), ids.rank(), false)
                };
                d.check([&ids], |[ids]| ids.one_hot(classes), naive);
            }),
            ("cond_take", |d| {
                let x = d.any_array(0..=5, ANY);
                let mask = d.array(&x.shape, DType::Bool);
                let naive = || {
                    assert_eq!(mask.shape, x.shape);
                    let places: Vec<_> = (0..x.data.len()).filter(|&at| mask.data[at] == 1.0).collect();
                    let positions = Array::from_fn(&[places.len()], DType::I64, |at| places[at[0]] as f64);
                    vec![x.reshape(&[x.data.len()]).slices(0, places), positions]
                };
                let result = d.view(&x).cond_take(&d.view(&mask));
                d.expect_all(result.map(|both| <[Tensor; 2]>::from(both).into()), &naive);
            }),
            ("maxout", |d| {
                let x = d.any_array(1..=5, ANY);
                d.refused_if(x.shape.last() == Some(&0));
                let naive = || {
                    let last = x.rank() - 1;
                    let which = x.reduce(&[last], |line| first_largest(line) as f64).typed(DType::I64);
                    vec![x.reduce(&[last], largest).without(last), which.without(last)]
                };
                d.check_all(&[&x], &|x| Ok(<[_; 2]>::from(x[0].maxout()?).into()), &naive);
            }),
            ("take_which", |d| {
                let (shape, dtype) = (d.shape(1..=5), d.pick(ANY));
                let (x, which) =
                    (d.array(&shape, dtype), d.positions(&shape[..shape.len() - 1], shape[shape.len() - 1]));
                let naive = || gather(&x, &column(&which), which.rank()).without(which.rank());
                d.check([&x, &which], |[x, which]| x.take_which(which), naive);
            }),
            ("backprop_maxout", |d| {
                let (dy, limit) = (d.any_array(0..=4, FLOATS), d.pick(&[1, 2, 3]));
                let (which, pieces) = (d.positions(&dy.shape, limit), d.count(&[limit]));
                let naive = || {
                    let zeros = Array::from_fn(&[&dy.shape[..], &[pieces]].concat(), dy.dtype, |_| 0.0);
                    scatter(&zeros, &column(&which), &column(&dy), dy.rank(), false)
                };
                d.check([&dy, &which], |[dy, which]| dy.backprop_maxout(which, pieces), naive);
            }),
        ],
    );
}
