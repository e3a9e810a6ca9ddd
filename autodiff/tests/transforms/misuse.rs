//! Mistakes get errors that say what to do.

use std::cell::RefCell;

use sinew_autodiff::{check_grads, custom_vjp, grad, jit, jvp, vjp, vmap, vmap_axes};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{assert_error, noise, tensor};

type Function<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
type Transform = fn(Function<'_>, &Tensor) -> Result<Tensor>;

const TRANSFORMS: [(&str, Transform); 4] = [
    ("grad", |f, x| grad(|x| f(x)?.sum(..))(x)),
    ("jvp", |f, x| Ok(jvp(f, x, x)?.1)),
    ("vmap", |f, x| vmap(f)(x)),
    ("jit", |f, x| jit(f)(x)),
];

#[test]
fn a_traced_value_cannot_be_read() {
    for (name, transform) in TRANSFORMS {
        let read = |x: &Tensor| x * x.to_vec::<f32>()?[0];
        assert_error(
            transform(&read, &noise(&[2, 2])),
            &format!("{name}: the elements of a traced value cannot be read; return it"),
        );
    }
}

#[test]
fn a_tracer_is_useless_after_its_transform() {
    for (name, transform) in TRANSFORMS {
        let escaped = RefCell::new(None);
        transform(&|x| Ok(escaped.borrow_mut().insert(x.clone()).clone()), &noise(&[2, 2])).unwrap();
        let escaped = escaped.into_inner().unwrap();
        assert_error(
            escaped.sin(),
            &format!("{name}: `sin` got a traced value whose transform has ended; return the value"),
        );
        assert_error(escaped.to_vec::<f32>(), "whose transform has ended");
        for (_, later) in TRANSFORMS {
            assert_error(later(&|x| x * &escaped, &noise(&[2, 2])), "whose transform has ended");
        }
    }
}

#[test]
fn a_shape_cannot_depend_on_elements_under_jit_or_vmap() {
    for (name, transform) in TRANSFORMS {
        let result = transform(&|x| Ok(x.cond_take(&x.gt(0)?)?.0), &noise(&[2, 3]));
        match name {
            "grad" | "jvp" => drop(result.unwrap()),
            _ => {
                assert_error(result, &format!("{name}: the shape of the result of `cond_take` depends on the elements"))
            }
        }
    }
}

#[test]
fn derivatives_must_fit_their_values() {
    let (x, pair) = (noise(&[2]), vec![noise(&[2]); 2]);
    assert_error(grad(Tensor::sin)(&x), "expected a scalar float result, got f32[2]; reduce it with `sum`");
    assert_error(grad(|x: &Tensor| x.argmax(..))(&x), "expected a scalar float result, got i64[]");
    assert_error(jvp(Tensor::sin, &x, &noise(&[3])), "jvp: argument `tangent[0]`: expected f32[2], got f32[3]");
    assert_error(jvp(Tensor::sin, &x, &x.cast(DType::F64).unwrap()), "expected f32[2], got f64[2]");
    assert_error(jvp(|xs| xs[0].sin(), &pair, &vec![x.clone()]), "jvp: argument `tangent`: expected 2 tensors, got 1");
    let sides = [(Some(x.clone()), None), (None, Some(x.clone()))];
    assert_error(jvp(|_| Ok(()), &sides[0], &sides[1]), "expected the structure of the value that it belongs to");
    assert_error(vjp(Tensor::sin, &x).unwrap().1.call(&noise(&[])), "`cotangents[0]`: expected f32[2], got f32[]");
}

#[test]
fn mapped_axes_must_exist_and_agree() {
    let (add, argument) = (|(x, y): &(Tensor, Tensor)| x + y, (noise(&[2]), noise(&[3])));
    assert_error(vmap(add)(&argument), "at least one mapped axis, all of one size, got sizes [2, 3]");
    assert_error(vmap_axes(add, [None, None], 0)(&argument), "got sizes []");
    assert_error(vmap_axes(add, [Some(0)], 0)(&argument), "`in_axes`: expected 2 entries");
    assert_error(vmap_axes(add, 1, 0)(&argument), "vmap: argument `axis`: expected an axis in -1..1, got 1");
    assert_error(vmap_axes(add, [Some(0), None], [None])(&argument), "depends on a mapped argument");
}

#[test]
fn a_custom_vjp_cannot_lose_a_derivative() {
    let capturing = |w: &Tensor| custom_vjp(|x: &Tensor| Ok(((x * w)?, ())), |(), dy: &Tensor| Ok(dy.clone()))(w);
    assert_error(grad(capturing)(&tensor(2.0f32)), "captures a traced value, whose derivative would be lost");
    let misshapen = custom_vjp(|x: &Tensor| Ok((x.sum(..)?, ())), |(), dy: &Tensor| Ok(dy.clone()));
    assert_error(grad(misshapen)(&noise(&[3])), "custom_vjp: argument `gradient`: expected f32[3], got f32[]");
}

#[test]
fn check_grads_finds_a_wrong_derivative_at_its_order() {
    let x = tensor([0.5f64, 1.0]);
    let sine = |rule: fn(&Tensor) -> Result<Tensor>| {
        custom_vjp(|x: &Tensor| Ok((x.sin()?, x.clone())), move |x, dy: &Tensor| dy * rule(x))
    };
    check_grads(sine(Tensor::cos), &x, 3).unwrap();
    check_grads(sine(Tensor::cos), &x.cast(DType::F32).unwrap(), 2).unwrap();
    assert_error(check_grads(sine(|x| x.cos()? * 1.001), &x, 1), "check_grads: the jvp gives");
    let shallow = sine(|x| x.cos()?.stop_gradient());
    check_grads(&shallow, &x, 1).unwrap();
    assert_error(check_grads(&shallow, &x, 2), "the jvp of the jvp gives");
}
