//! `check_primitive` finds each kind of flaw in an op.

use sinew_autodiff::check_primitive;
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, arity};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_testkit::{assert_error, noise};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    Value,
    IgnoresStrides,
    RefusesViews,
    MixesExamples,
    ExpectsAllMapped,
    Vjp,
    Jvp,
}

/// Multiplies two tensors, with every rule written out.
#[derive(Clone, Debug, PartialEq)]
struct Product {
    flaw: Option<Flaw>,
    decomposes: bool,
}

impl Product {
    fn spoiled_by(&self, flaw: Flaw, right: Tensor) -> Result<Tensor> {
        if self.flaw == Some(flaw) { right * 1.1 } else { Ok(right) }
    }
}

impl Primitive for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [a, b] = arity(self, inputs)?;
        b.expect_like(self.name(), "b", a).map(|()| vec![a.clone()])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let (product, has_gaps) = ((inputs[0] * inputs[1])?, inputs[0].strides()?.last() == Some(&2));
        Ok(Some(vec![match self.flaw {
            Some(Flaw::RefusesViews) if has_gaps => return Err(Error::invalid("not contiguous")),
            _ if has_gaps => self.spoiled_by(Flaw::IgnoresStrides, product)?,
            _ => self.spoiled_by(Flaw::Value, product)?,
        }]))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if self.decomposes { Ok(vec![(inputs[0] * inputs[1])?]) } else { Err(Error::unsupported("product", "rule")) }
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let mut total = call.outputs[0].zeros_like()?;
        for (tangent, other) in tangents.iter().zip(call.inputs.iter().rev()) {
            total = tangent.as_ref().map_or(Ok(total.clone()), |tangent| total + tangent * other)?;
        }
        Ok(vec![Some(self.spoiled_by(Flaw::Jvp, total)?)])
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let [Some(dy)] = cotangents else { return Ok(vec![None; 2]) };
        call.inputs.iter().rev().map(|other| self.spoiled_by(Flaw::Vjp, (dy * other)?).map(Some)).collect()
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        match self.flaw {
            Some(Flaw::MixesExamples) => Ok(vec![(inputs[0] * inputs[1])?.flip(0)?]),
            Some(Flaw::ExpectsAllMapped) if mapped != [true, true] => apply(self, inputs),
            _ => Ok(vec![(inputs[0] * inputs[1])?]),
        }
    }
}

#[test]
fn a_right_op_passes_in_every_dtype() -> Result<()> {
    for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16, DType::I32] {
        for shape in [&[3, 5][..], &[], &[0, 2]] {
            let x = (noise(shape) * 4)?.cast(dtype)?;
            check_primitive(&Product { flaw: None, decomposes: true }, &[&x, &(&x + 1)?])?;
        }
    }
    check_primitive(&Product { flaw: None, decomposes: false }, &[&noise(&[4]), &noise(&[4]).exp()?])
}

#[test]
fn each_flaw_is_named() -> Result<()> {
    let cases = [
        // flaw, whether there is a decomposition, message
        (Flaw::Value, true, "product: the kernel gives "),
        (Flaw::Value, true, " at element 0 of tensor 0, but the decomposition gives "),
        (Flaw::IgnoresStrides, false, "product: the kernel on views gives "),
        (Flaw::RefusesViews, true, "product on views: not contiguous"),
        (Flaw::MixesExamples, true, "product: the batching rule, with [true, false] mapped, gives "),
        (Flaw::ExpectsAllMapped, true, "product: argument `b`"),
        (Flaw::Vjp, true, "product: the vjp gives "),
        (Flaw::Jvp, true, "product: the jvp gives "),
        (Flaw::Vjp, false, "product: check_grads: the vjp gives "),
        (Flaw::Jvp, false, "product: check_grads: the jvp gives "),
    ];
    let a = noise(&[3, 5]).cast(DType::F64)?.exp()?;
    for (flaw, decomposes, message) in cases {
        assert_error(check_primitive(&Product { flaw: Some(flaw), decomposes }, &[&a, &(&a + 1)?]), message);
    }
    Ok(())
}
