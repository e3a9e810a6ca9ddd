//! Random shapes, strides, dtypes and axes: a view gives what its copy gives, or both are errors. Nothing panics.

use sinew_autodiff::vjp;
use sinew_ops_core::{DType, Keep, Result, Tensor};
use sinew_testkit::{Dice, difference, scattered, settled};

/// Takes three tensors, an axis that may be out of range, and a small number.
type Op = fn(&[Tensor; 3], isize, usize) -> Result<Tensor>;

const OPS: &[(&str, Op)] = &[
    ("sub", |[x, y, _], _, _| x - y),
    ("div", |[x, y, _], _, _| x / y),
    ("remainder", |[x, y, _], _, _| x.remainder(y)),
    ("pow", |[x, y, _], _, _| x.pow(y)),
    ("maximum", |[x, y, _], _, _| x.maximum(y)),
    ("clamp", |[x, y, z], _, _| x.clamp(y, z)),
    ("scalar", |[x, ..], axis, _| x * axis as i64),
    ("abs", |[x, ..], _, _| x.neg()?.abs()?.sign()),
    ("mish", |[x, ..], _, _| x.mish()),
    ("is_finite", |[x, ..], _, _| x.is_finite()),
    ("select", |[x, y, z], _, _| x.le(y)?.select(y, z)),
    ("cast", |[x, y, _], _, _| x.cast(y.dtype())),
    ("sum", |[x, ..], axis, n| x.sum([axis, n as isize])),
    ("mean", |[x, ..], axis, _| x.mean(Keep(axis))),
    ("variance", |[x, ..], axis, n| x.variance(axis, n)),
    ("min", |[x, ..], axis, _| x.min(axis)),
    ("all", |[x, ..], axis, _| x.all(axis)),
    ("argmax", |[x, ..], axis, _| x.argmax(axis)),
    ("cumsum", |[x, ..], axis, _| x.cumsum(axis)),
    ("sort", |[x, ..], axis, _| x.sort(axis)),
    ("top_k", |[x, ..], axis, n| Ok(x.top_k(n, axis)?.0)),
    ("log_softmax", |[x, ..], axis, _| x.log_softmax(axis)),
    ("layer_norm", |[x, y, _], _, _| x.layer_norm(y.shape(), Some(y), None, 0.1)),
    ("matmul", |[x, y, _], _, _| x.matmul(y)),
    ("gram", |[x, ..], _, _| x.matmul(&x.t()?)),
    ("linear", |[x, y, z], _, n| x.linear_relu(y, (n == 0).then_some(z))),
    ("reshape", |[x, ..], axis, n| x.reshape([n as isize, axis, 1])),
    ("flatten", |[x, ..], axis, n| x.flatten(n, axis)),
    ("squeeze", |[x, ..], axis, _| x.squeeze(axis)),
    ("move_axis", |[x, ..], axis, n| x.move_axis(axis, n)),
    ("broadcast_to", |[x, y, _], _, _| x.broadcast_to(y.shape())),
    ("sum_to", |[x, y, _], _, _| x.sum_to(y.shape())),
    ("slice", |[x, ..], axis, n| x.slice_step(axis, axis.., n)),
    ("at", |[x, ..], axis, n| x.at(axis, n)),
    ("pad", |[x, ..], axis, n| x.pad(vec![(n, 1); x.rank()], axis as i64)),
    ("flip", |[x, ..], axis, _| x.flip(axis)),
    ("concat", |all, axis, _| Tensor::concat(&all[..2], axis)),
    ("stack", |all, axis, n| Tensor::stack(&all[..n], axis)),
    ("split", |[x, ..], axis, n| Tensor::concat(&x.split_evenly(n, axis)?, 0)),
    ("gather", |[x, y, _], axis, _| x.gather(&y.cast(DType::U8)?, axis)),
    ("scatter", |[x, y, z], axis, _| x.scatter(&y.cast(DType::U8)?, z, axis)),
    ("take", |[x, y, _], axis, _| x.take(&y.cast(DType::I64)?.abs()?, axis)),
    ("one_hot", |[x, ..], _, n| x.one_hot(2 * n)),
    ("cond_take", |[x, y, _], _, _| Ok(x.cond_take(&y.gt(0)?)?.0)),
];

fn with_gradient(op: Op, inputs: &[Tensor; 3], axis: isize, number: usize) -> Result<Vec<Tensor>> {
    let (value, pullback) = settled(vjp(|inputs| op(inputs, axis, number), inputs))?;
    let gradients = pullback.call(&value).expect("an op that has a value has a gradient");
    Ok([&[value][..], &gradients].concat())
}

#[test]
fn any_input_gives_a_result_or_an_error() {
    let mut dice = Dice(11);
    for (name, op) in OPS {
        let mut results = 0;
        for _ in 0..400 {
            let shape =
                |dice: &mut Dice| (0..dice.below(4)).map(|_| dice.pick(&[0, 1, 1, 2, 3, 3, 5])).collect::<Vec<_>>();
            let dtype = |dice: &mut Dice| if dice.below(2) == 0 { DType::F32 } else { dice.pick(DType::ALL) };
            let (usual_shape, usual_dtype) = (shape(&mut dice), dtype(&mut dice));
            let copies = [(); 3].map(|()| {
                let shape = if dice.below(3) == 0 { shape(&mut dice) } else { usual_shape.clone() };
                let dtype = if dice.below(8) == 0 { dtype(&mut dice) } else { usual_dtype };
                dice.tensor(&shape, dtype)
            });
            let views = copies.each_ref().map(|x| scattered(x, dice.below(2) == 0).unwrap());
            let (axis, number) = (dice.below(7) as isize - 3, dice.below(4));
            let case = format!("{name} on {:?}, axis {axis}, number {number}", copies.each_ref().map(Tensor::meta));
            match (with_gradient(*op, &copies, axis, number), with_gradient(*op, &views, axis, number)) {
                (Ok(want), Ok(got)) => {
                    got.iter()
                        .zip(&want)
                        .for_each(|(got, want)| assert_eq!(difference(got, want, 1e-4, 1e-4), None, "{case}"));
                    results += 1;
                }
                (want, got) => {
                    assert_eq!(want.err().map(|e| e.to_string()), got.err().map(|e| e.to_string()), "{case}")
                }
            }
        }
        assert!(results > 3, "{name} had only {results} valid inputs");
    }
}
