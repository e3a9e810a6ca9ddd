//! Checks that several losses share.

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, apply_one, arity};
use sinew_ops_core::{DType, Error, Result, Tensor};

/// `label` in the dtype that `pred` is computed in. It must have the shape of `pred`. Integers and masks are
/// converted, and other floats are not, except that `f32` labels go with half-precision predictions.
pub(crate) fn label_for(op: &str, pred: &Tensor, label: &Tensor) -> Result<Tensor> {
    pred.meta().expect_float(op, "pred")?;
    if label.shape() != pred.shape() {
        return Err(Error::argument(
            op,
            "label",
            format_args!("the shape of `pred`, {:?}", pred.shape()),
            label.shape(),
        ));
    }
    let wide = pred.dtype().computed_in();
    let dtype = if label.dtype().is_float() && label.dtype() != wide { pred.dtype() } else { label.dtype() };
    label.meta().expect_like(op, "label", &pred.meta().with_dtype(dtype))?;
    label.cast(wide)
}

pub(crate) fn expect_not_negative(op: &str, argument: &str, value: f64) -> Result<()> {
    if value >= 0.0 && value.is_finite() {
        return Ok(());
    }
    Err(Error::argument(op, argument, "a finite number that isn't negative", value))
}

pub(crate) fn expect_fraction(op: &str, argument: &str, value: f64) -> Result<()> {
    if (0.0..=1.0).contains(&value) { Ok(()) } else { Err(Error::argument(op, argument, "a number in [0, 1]", value)) }
}

/// The index of the element at a row-major position.
pub(crate) fn index_of(position: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}

/// `x` itself, or an error if an element is outside `[0, 1]`. NaN passes, and makes the loss NaN.
pub(crate) fn probabilities(op: &'static str, argument: &'static str, x: &Tensor) -> Result<Tensor> {
    apply_one(&Probabilities { op, argument }, &[x])
}

const PROBABILITIES: &str = "probabilities in [0, 1]";

/// A transform hides the elements from its function, but a kernel always sees them.
#[derive(Clone, Debug, PartialEq)]
struct Probabilities {
    op: &'static str,
    argument: &'static str,
}

#[cfg(feature = "cuda")]
impl Probabilities {
    /// The GPU reports only the first axis of the index.
    fn check_on(&self, gpu: &'static sinew_ops_cuda::Cuda, x: &Tensor) -> Result<()> {
        use sinew_ops_cuda::toolkit::{Describe, Fault};

        fn outside(Fault { op, argument, numbers: [_, bits, index], .. }: Fault, rest: &str) -> Error {
            let wide = f64::from_bits(bits as u64);
            let value = if f64::from(wide as f32) == wide { (wide as f32).to_string() } else { wide.to_string() };
            Error::argument(op, argument, PROBABILITIES, format_args!("{value} at [{index}{rest}]"))
        }
        let describe: Describe =
            if x.rank() > 1 { |fault| outside(fault, ", …") } else { |fault| outside(fault, "") };
        gpu.expect_within(self.op, self.argument, x, 0.0..=1.0, describe)
    }
}

impl Primitive for Probabilities {
    fn name(&self) -> &'static str {
        self.op
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        arity(self, inputs).map(|[x]| vec![x.clone()])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let x = inputs[0];
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(x.device()) {
            return self.check_on(gpu, x).map(|()| Some(vec![x.clone()]));
        }
        let number = |x: Tensor| x.cast(DType::F64)?.item::<f64>();
        let inside = number(x.min(..)?)? >= 0.0 && number(x.max(..)?)? <= 1.0;
        if !inside {
            let outside = x.lt(0)?.logical_or(&x.gt(1)?)?.to_vec::<bool>()?;
            if let Some(position) = outside.iter().position(|&outside| outside) {
                let value = x.reshape([x.len()])?.at(0, position)?;
                let got = format_args!("{value} at {:?}", index_of(position, x.shape()));
                return Err(Error::argument(self.op, self.argument, PROBABILITIES, got));
            }
        }
        Ok(Some(vec![x.clone()]))
    }

    fn jvp(&self, _: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        Ok(tangents.to_vec())
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        Ok(cotangents.to_vec())
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }
}
