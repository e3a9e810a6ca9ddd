use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::device;
use sinew_testkit::property::{ANY, Array, Draw, hold, with};

/// An array, an axis, and the size along that if there is one to loop over.
pub(super) fn along(d: &mut Draw, dtypes: &[DType]) -> (Array, isize, usize) {
    let x = d.any_array(1..=5, dtypes);
    let (axis, rank) = (d.axis(x.rank()), x.rank() as isize);
    let size = (-rank..rank).contains(&axis).then(|| x.shape[x.axis(axis)]);
    (x, axis, size.filter(|&size| size < 1 << 20).unwrap_or(0))
}

/// Consecutive parts of these sizes, which must cover the axis.
pub(super) fn parts(x: &Array, axis: usize, sizes: &[usize]) -> Vec<Array> {
    assert_eq!(sizes.iter().sum::<usize>(), x.shape[axis], "the op took sizes that don't add up");
    let mut positions = 0..;
    sizes.iter().map(|&size| x.slices(axis, positions.by_ref().take(size))).collect()
}

fn unsqueezed(x: &Array, axis: isize) -> (Array, usize) {
    let axis = x.reshape(&[&x.shape[..], &[1]].concat()).axis(axis);
    (x.reshape(&[&x.shape[..axis], &[1], &x.shape[axis..]].concat()), axis)
}

#[test]
fn shapes_and_axes() {
    hold(
        24,
        &[
            ("reshape", |d| {
                let x = d.any_array(0..=5, ANY);
                let mut shape: Vec<_> = d.order(x.rank()).into_iter().map(|axis| x.shape[axis]).collect();
                shape = if d.flag() { shape } else { x.shape.clone() };
                if x.rank() > 1 && d.flag() {
                    let at = d.below(x.rank() - 1);
                    shape[at + 1] *= shape[at];
                    shape.remove(at);
                }
                let shape = d.counts(&shape);
                let mut asked: Vec<_> = shape.iter().map(|&size| size as isize).collect();
                if !x.data.is_empty() && x.rank() > 0 && d.flag() {
                    asked[d.below(shape.len())] = -1;
                }
                let naive = || {
                    let known: isize = asked.iter().filter(|&&size| size != -1).product();
                    let size = |&size: &isize| if size == -1 { x.data.len() / known as usize } else { size as usize };
                    x.reshape(&asked.iter().map(size).collect::<Vec<_>>())
                };
                d.check([&x], |[x]| x.reshape(&asked), naive);
            }),
            ("flatten", |d| {
                let x = d.any_array(1..=5, ANY);
                let (start, end) = (d.axis(x.rank()), d.axis(x.rank()));
                let rank = x.rank().max(1) as isize;
                d.refused_if(start.rem_euclid(rank) > end.rem_euclid(rank));
                let naive = || {
                    let x = if x.rank() == 0 { x.reshape(&[1]) } else { x.clone() };
                    let (start, end) = (x.axis(start), x.axis(end) + 1);
                    x.reshape(&[&x.shape[..start], &[x.shape[start..end].iter().product()], &x.shape[end..]].concat())
                };
                d.check([&x], |[x]| x.flatten(start, end), naive);
            }),
            ("squeeze an axis", |d| {
                let mut shape = d.shape(0..=4);
                let at = d.below(shape.len() + 1);
                shape.insert(at, 1);
                let (dtype, axis) = (d.pick(ANY), if d.spoil() { d.axis(shape.len()) } else { at as isize });
                let x = d.array(&shape, dtype);
                d.check([&x], |[x]| x.squeeze(axis), || x.without(x.axis(axis)));
            }),
            ("squeeze all", |d| {
                let x = d.any_array(0..=5, ANY);
                let shape: Vec<_> = x.shape.iter().copied().filter(|&size| size != 1).collect();
                d.check([&x], |[x]| x.squeeze(..), || x.reshape(&shape));
            }),
            ("unsqueeze", |d| {
                let x = d.any_array(0..=5, ANY);
                let axis = d.axis(x.rank() + 1);
                d.check([&x], |[x]| x.unsqueeze(axis), || unsqueezed(&x, axis).0);
            }),
            ("permute", |d| {
                let x = d.any_array(0..=5, ANY);
                let mut axes: Vec<_> = d.order(x.rank()).into_iter().map(|axis| axis as isize).collect();
                if d.spoil() {
                    axes.truncate(d.below(6));
                    axes.push(d.axis(x.rank()));
                }
                let naive = || x.permute(&axes.iter().map(|&axis| x.axis(axis)).collect::<Vec<_>>());
                d.check([&x], |[x]| x.permute(&axes), naive);
            }),
            ("transpose and t", |d| {
                let (x, last) = (d.any_array(2..=5, ANY), d.flag());
                let (a, b) = if last { (-2, -1) } else { (d.axis(x.rank()), d.axis(x.rank())) };
                let naive = || {
                    let mut axes: Vec<_> = (0..x.rank()).collect();
                    axes.swap(x.axis(a), x.axis(b));
                    x.permute(&axes)
                };
                d.check([&x], |[x]| if last { x.t() } else { x.transpose(a, b) }, naive);
            }),
            ("move_axis", |d| {
                let (x, from, _) = along(d, ANY);
                let to = d.axis(x.rank());
                let naive = || {
                    let mut axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != x.axis(from)).collect();
                    axes.insert(x.axis(to), x.axis(from));
                    x.permute(&axes)
                };
                d.check([&x], |[x]| x.move_axis(from, to), naive);
            }),
            ("broadcast_to", |d| {
                let (shape, dtype) = (d.shape(0..=5), d.pick(ANY));
                let (from, to) = (d.narrower(&shape), d.counts(&shape));
                let x = d.array(&from, dtype);
                d.check([&x], |[x]| x.broadcast_to(&to), || x.broadcast(&to));
            }),
            ("copies", |d| {
                let x = d.any_array(0..=5, ANY);
                let copies = |x: &[Tensor]| {
                    let moved = x[0].to_device(cpu())?.to_device(device())?;
                    Ok(vec![x[0].contiguous()?, x[0].stop_gradient()?, moved, x[0].widen()?])
                };
                let wide = x.clone().typed(if x.dtype.is_half() { DType::F32 } else { x.dtype });
                d.check_all(&[&x], &copies, &|| vec![x.clone(), x.clone(), x.clone(), wide.clone()]);
            }),
        ],
    );
}

#[test]
fn slices_and_joins() {
    hold(
        30,
        &[
            ("slice and slice_step", |d| {
                let (x, axis, size) = along(d, ANY);
                let (size, step) = (size as isize, d.count(&[1, 1, 2, 3, 17]));
                let start = d.pick(&[0, 1, size / 2, -size, -2, isize::MIN, size + 1]);
                let end = d.pick(&[size, size - 1, -1, size / 2, isize::MAX, isize::MAX, isize::MIN]);
                let naive = || {
                    let [start, end] =
                        [start, end].map(|at| if at < 0 { at + size } else { at }.clamp(0, size) as usize);
                    x.slices(x.axis(axis), (start..end).step_by(step))
                };
                let slice = |[x]: &[Tensor; 1]| {
                    if step == 1 { x.slice(axis, start..end) } else { x.slice_step(axis, start..end, step) }
                };
                d.check([&x], slice, naive);
            }),
            ("narrow", |d| {
                let (x, axis, size) = along(d, ANY);
                let (start, len) = (d.count(&[0, size / 3, size / 2]), d.count(&[size / 3, size.div_ceil(2)]));
                d.check([&x], |[x]| x.narrow(axis, start, len), || x.slices(x.axis(axis), start..start + len));
            }),
            ("at", |d| {
                let (x, axis, size) = along(d, ANY);
                let position = d.axis(size);
                let naive =
                    || x.slices(x.axis(axis), [(position + if position < 0 { size as isize } else { 0 }) as usize]);
                d.check([&x], |[x]| x.at(axis, position), || naive().without(x.axis(axis)));
            }),
            ("flip", |d| {
                let (x, axis, size) = along(d, ANY);
                d.check([&x], |[x]| x.flip(axis), || x.slices(x.axis(axis), (0..size).rev()));
            }),
            ("pad", |d| {
                let (x, value) = (d.any_array(0..=5, ANY), d.number(&[0.0, 1.0]));
                let count = x.rank() + usize::from(d.spoil());
                let widths: Vec<_> = (0..count).map(|_| (d.count(&[0, 0, 1, 2]), d.count(&[0, 0, 1]))).collect();
                let pad = |x: Array, (axis, &(before, after)): (usize, &(usize, usize))| {
                    x.lines(axis, before + x.shape[axis] + after, |line| {
                        [&vec![value; before], line, &vec![value; after]].concat()
                    })
                };
                d.check([&x], |[x]| x.pad(&widths, value), || widths.iter().enumerate().fold(x.clone(), pad));
            }),
            ("split", |d| {
                let (x, axis, size) = along(d, ANY);
                let sizes = d.lengths(size);
                d.check_all(&[&x], &|x| x[0].split(&sizes, axis), &|| parts(&x, x.axis(axis), &sizes));
            }),
            ("split_evenly", |d| {
                let (x, axis, size) = along(d, ANY);
                let count = d.count(&(1..18).filter(|count| size % count == 0).collect::<Vec<_>>());
                d.check_all(&[&x], &|x| x[0].split_evenly(count, axis), &|| {
                    parts(&x, x.axis(axis), &vec![size / count; count])
                });
            }),
            ("unstack", |d| {
                let (x, axis, size) = along(d, ANY);
                let naive = || (0..size).map(|at| x.slices(x.axis(axis), [at]).without(x.axis(axis))).collect();
                if size < 100 {
                    d.check_all(&[&x], &|x| x[0].unstack(axis), &naive);
                }
            }),
            ("concat", |d| {
                let (shape, dtype) = (d.shape(1..=5), d.pick(ANY));
                let axis = d.axis(shape.len());
                let at = axis.rem_euclid(shape.len() as isize) as usize;
                let sizes = d.lengths(shape[at]);
                let all: Vec<_> =
                    sizes.iter().map(|&size| d.array(&with(&shape, at, size.min(shape[at])), dtype)).collect();
                d.refused_if(all.is_empty());
                let naive = || vec![Array::join(&all, all[0].axis(axis))];
                d.check_all(&all.iter().collect::<Vec<_>>(), &|all| Ok(vec![Tensor::concat(all, axis)?]), &naive);
            }),
            ("stack", |d| {
                let (shape, dtype, count) = (d.shape(0..=4), d.pick(ANY), d.pick(&[0, 1, 2, 2, 3, 5]));
                let (all, axis) =
                    ((0..count).map(|_| d.array(&shape, dtype)).collect::<Vec<_>>(), d.axis(shape.len() + 1));
                d.refused_if(all.is_empty());
                let naive = || {
                    let (all, axes): (Vec<_>, Vec<_>) = all.iter().map(|x| unsqueezed(x, axis)).unzip();
                    vec![Array::join(&all, axes[0])]
                };
                d.check_all(&all.iter().collect::<Vec<_>>(), &|all| Ok(vec![Tensor::stack(all, axis)?]), &naive);
            }),
        ],
    );
}
