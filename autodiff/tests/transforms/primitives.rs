//! Ops from another crate that leave rules out.

use sinew_autodiff::{check_grads, grad, jit, jvp, vmap};
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply_one, arity};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_testkit::{Check, assert_close, assert_error, noise, tensor};

/// Cubes its input, with only the parts that its fields say.
#[derive(Clone, Debug, Default, PartialEq)]
struct Cube {
    decomposes: bool,
    /// The factor in a hand-written vjp, which should be 3.
    slope: Option<i32>,
}

impl Primitive for Cube {
    fn name(&self) -> &'static str {
        "cube"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.clone()])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let cubes = inputs[0].pow(3)?;
        Ok(Some(vec![cubes]).filter(|_| !self.decomposes))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if self.decomposes {
            Ok(vec![(inputs[0].square()? * inputs[0])?])
        } else {
            Err(Error::unsupported("cube", "decomposition"))
        }
    }

    fn backward_kernel(
        &self,
        call: &Call<'_>,
        cotangents: &[Option<Tensor>],
        _: &[bool],
    ) -> Result<Option<Derivatives>> {
        let Some((slope, dy)) = self.slope.zip(cotangents[0].as_ref()) else { return Ok(None) };
        Ok(Some(vec![Some(((call.inputs[0].square()? * slope)? * dy)?)]))
    }
}

#[test]
fn a_decomposition_supplies_every_rule() {
    for slope in [None, Some(3)] {
        Check::new("cube", [noise(&[2, 3])], |[x]| apply_one(&Cube { decomposes: true, slope }, &[x])).run();
    }
}

#[test]
fn a_wrong_backward_kernel_is_caught() {
    let wrong = |x: &Tensor| apply_one(&Cube { decomposes: true, slope: Some(2) }, &[x]);
    assert_error(check_grads(wrong, &tensor([0.5f64, 1.0]), 1), "check_grads: the vjp gives");
}

#[test]
fn a_missing_derivative_is_an_error_that_names_the_op() -> Result<()> {
    let (x, cube) = (tensor(2.0f32), |x: &Tensor| apply_one(&Cube::default(), &[x]));
    assert_error(grad(cube)(&x), "cube: this op has no vjp rule");
    assert_error(jit(grad(cube))(&x), "cube: this op has no vjp rule");
    assert_error(jvp(cube, &x, &x), "cube: this op has no jvp rule");
    let first_only = |x: &Tensor| apply_one(&Cube { decomposes: false, slope: Some(3) }, &[x]);
    assert_close(&vmap(grad(first_only))(&tensor([1.0f32, 2.0]))?, &tensor([3.0f32, 12.0]), 0.0);
    assert_error(grad(grad(first_only))(&x), "cube: this op has no");
    Ok(())
}

#[test]
fn a_backward_kernel_never_sees_tensors_that_the_shape_rule_would_refuse() {
    let (op, two, three) = (Cube { decomposes: false, slope: Some(3) }, [noise(&[2])], [noise(&[3])]);
    let pull = |inputs: &[Tensor], outputs: &[Tensor], dy: &Tensor, wanted: &[bool]| {
        op.vjp(&Call::new(inputs, outputs), &[Some(dy.clone())], wanted)
    };
    assert!(pull(&two, &two, &two[0], &[true]).is_ok());
    assert_error(pull(&two, &three, &three[0], &[true]), "cube: argument `cotangents`: expected the outputs");
    assert_error(pull(&two, &two, &three[0], &[true]), "cube: argument `cotangents`: expected the outputs");
    assert_error(pull(&two, &two, &two[0], &[true, true]), "a `wanted` flag for each input");
    assert_error(pull(&[], &two, &two[0], &[]), "cube: argument `inputs`: expected 1 tensors");
}
