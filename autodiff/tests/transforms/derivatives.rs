//! Derivatives with known values.

use std::collections::{BTreeMap, HashMap};

use sinew_autodiff::*;
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::{Check, assert_close, noise, tensor};

type Function<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
type Derivative = fn(Function<'_>, &Tensor) -> Result<Tensor>;

const MODES: [Derivative; 2] = [|f, x| grad(f)(x), |f, x| Ok(jvp(f, x, &x.ones_like()?)?.1)];

#[test]
fn nested_derivatives_keep_their_variables_apart() {
    for (outer, inner) in MODES.iter().flat_map(|outer| MODES.map(|inner| (outer, inner))) {
        Check::new("product", [tensor(3.0f32), tensor(5.0f32)], |[x, y]| outer(&|x| x * inner(&|y| x * y, y), x))
            .gives(&[tensor(6)]);
        Check::new("sum", [tensor(2.0f32), tensor(3.0f32)], |[x, y]| {
            outer(&|x| x.square()? * inner(&|y| x + y.square(), y), x)
        })
        .gives(&[tensor(24)]);
    }
}

#[test]
fn derivatives_nest_to_any_depth() -> Result<()> {
    fn nth(order: usize, x: &Tensor) -> Result<Tensor> {
        if order == 0 { (x * 2)?.sin() } else { MODES[order % 2](&jit(|x| nth(order - 1, x)), x) }
    }
    assert_close(&nth(6, &tensor(0.3f64))?, &tensor(-64.0 * 0.6f64.sin()), 1e-12);
    Ok(())
}

struct Params {
    weights: Vec<Tensor>,
    named: BTreeMap<String, Tensor>,
    hashed: HashMap<u8, Tensor>,
    unused: Option<Tensor>,
    ids: Tensor,
    power: i32,
}
tree!(Params { weights, named, hashed, unused, ids, power });

#[test]
fn gradients_have_the_structure_of_the_argument() -> Result<()> {
    let x = tensor(3.0f32);
    let params = Params {
        weights: vec![x.clone(), x.clone()],
        named: [("bias".to_owned(), tensor([1.0f32, 2.0]))].into(),
        hashed: (0..9).map(|key| (key, x.clone())).collect(),
        unused: Some(noise(&[2])),
        ids: tensor([1, 1]),
        power: 2,
    };
    let loss = |p: &Params| {
        let picked = p.named["bias"].take(&p.ids, 0)?.sum(..)?;
        Ok(((p.weights[0].pow(p.power)? * &p.weights[1] + &picked + (&p.hashed[&4] * 7)?)?, picked))
    };
    let ((value, picked), gradient) = jit(value_and_grad_with_aux(loss))(&params)?;
    assert_eq!((value.item::<f32>()?, picked.item::<f32>()?), (52.0, 4.0));
    assert_close(&Tensor::stack(&gradient.weights, 0)?, &tensor([18.0f32, 9.0]), 0.0);
    assert_eq!(gradient.named["bias"].to_vec::<f32>()?, [0.0, 2.0]);
    assert_eq!((gradient.hashed[&4].item::<f32>()?, gradient.hashed[&5].item::<f32>()?), (7.0, 0.0));
    assert_eq!(gradient.unused.unwrap().to_vec::<f32>()?, [0.0, 0.0]);
    assert_eq!(gradient.ids.to_vec::<i32>()?, [0, 0]);
    Ok(())
}

#[test]
fn no_inputs_no_outputs_and_repeats() -> Result<()> {
    let x = tensor(2.0f32);
    assert_eq!(value_and_grad(|(): &()| x.square())(&())?.0.item::<f32>()?, 4.0);
    assert_eq!(jit(|(): &()| x.square())(&())?.item::<f32>()?, 4.0);
    assert_eq!(vjp(|_| Ok(()), &x)?.1.call(&())?.item::<f32>()?, 0.0);
    let (_, pullback) = vjp(|x: &Tensor| Ok([x.clone(), x.clone()]), &x)?;
    assert_eq!(pullback.call(&[tensor(3.0f32), tensor(4.0f32)])?.item::<f32>()?, 7.0);
    Ok(())
}

#[test]
fn an_outer_derivative_passes_through_the_extras_of_an_inner_one() -> Result<()> {
    let extra = |x: &Tensor| Ok(grad_with_aux(|y: &Tensor| Ok((y.sin()?, y.square()?)))(x)?.1);
    assert_eq!(grad(extra)(&tensor(3.0f32))?.item::<f32>()?, 6.0);
    Ok(())
}

#[test]
fn stop_gradient_holds_a_value_constant_and_lets_it_be_read() -> Result<()> {
    let function = |x: &Tensor| x * stop_gradient(x);
    for mode in MODES {
        assert_eq!(mode(&function, &tensor(3.0f32))?.item::<f32>()?, 3.0);
        assert_eq!(mode(&jit(function), &tensor(3.0f32))?.item::<f32>()?, 3.0);
        assert_eq!(mode(&|x| x * x.stop_gradient()?.item::<f32>()?, &tensor(3.0f32))?.item::<f32>()?, 3.0);
    }
    Ok(())
}

#[test]
fn jacobians_and_hessians() -> Result<()> {
    let function = |(a, x): &(Tensor, Tensor)| a.matmul(&x.square()?);
    let argument = (tensor([[1.0f32, 2.0], [3.0, 4.0], [5.0, 6.0]]), tensor([1.0f32, 3.0]));
    for (by_a, by_x) in [jacfwd(function)(&argument)?, jacrev(function)(&argument)?] {
        assert_close(&by_x, &tensor([[2.0f32, 12.0], [6.0, 24.0], [10.0, 36.0]]), 0.0);
        assert_close(&by_a.at(0, 1)?, &tensor([[0.0f32, 0.0], [1.0, 9.0], [0.0, 0.0]]), 0.0);
    }
    let curvature = hessian(|x| x.at(0, 0)?.square()? * x.at(0, 1))(&tensor([2.0f32, 5.0]))?;
    assert_close(&curvature, &tensor([[10.0f32, 4.0], [4.0, 0.0]]), 0.0);
    Ok(())
}

#[test]
fn a_custom_vjp_replaces_the_derivative_in_both_modes() -> Result<()> {
    let tripled = custom_vjp(|x: &Tensor| Ok((x.clone(), ())), |(), dy: &Tensor| dy * 3);
    for mode in MODES {
        assert_eq!(mode(&|x| tripled(x)?.square(), &tensor(2.0f32))?.item::<f32>()?, 12.0);
        assert_eq!(mode(&jit(&tripled), &tensor(2.0f32))?.item::<f32>()?, 3.0);
        assert_eq!(mode(&|x| vmap(&tripled)(&x.broadcast_to([4])?)?.sum(..), &tensor(2.0f32))?.item::<f32>()?, 12.0);
    }
    Ok(())
}

#[test]
fn custom_vjp_and_checkpoint_compose_with_everything() {
    let scaled_sine = custom_vjp(
        |[x, y]: &[Tensor; 2]| Ok(((x.sin()? * y)?, [x.clone(), y.clone()])),
        |[x, y], d: &Tensor| Ok([(d * y * x.cos()?)?, (d * x.sin())?]),
    );
    Check::new("custom_vjp", [noise(&[3]), noise(&[3])], |[x, y]| scaled_sine(&[x.clone(), y.clone()])).run();
    Check::new("checkpoint", [noise(&[2, 3]), noise(&[3, 3])], |[x, w]| {
        checkpoint(|x: &Tensor| x.matmul(w)?.tanh())(x)
    })
    .run();
}
