//! The interface of an op.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::extend::{Meta, apply};
use crate::{Error, ErrorKind, Result, Tensor};

/// One derivative per input or output of an op. `None` is zero, and costs nothing.
pub type Derivatives = Vec<Option<Tensor>>;

/// The inputs and outputs of one use of an op, as its derivative rules see them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The inputs.
    pub inputs: &'a [Tensor],
    /// The outputs.
    pub outputs: &'a [Tensor],
}

impl<'a> Call<'a> {
    /// A use of an op, for calling its rules directly.
    pub fn new(inputs: &'a [Tensor], outputs: &'a [Tensor]) -> Self {
        Self { inputs, outputs }
    }
}

/// One of the tensors of a [`Call`], by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// An input.
    Input(usize),
    /// An output.
    Output(usize),
}

/// An op: its shape rule, kernels, derivatives and batching rule. Run one with [`apply`].
///
/// Rules call ordinary ops, so transforms nest. Each has a fallback, and an op needs only [`infer`](Self::infer) and
/// [`decompose`](Self::decompose) to work on every device and under every transform. Add the others for speed:
///
/// | Needed | Tried in order |
/// |---|---|
/// | the value | [`kernel`](Self::kernel), the same op [in `f32`](Self::may_widen), the decomposition |
/// | a vjp | [`vjp`](Self::vjp), [`backward_kernel`](Self::backward_kernel), the decomposition |
/// | a jvp | [`jvp`](Self::jvp), the decomposition |
/// | a batch | [`batch`](Self::batch), the decomposition, a loop |
///
/// When all fail, the error names the op. Derive `Clone`, `Debug` and `PartialEq`: `jit` merges equal ops on equal
/// inputs, and prints them.
///
/// ```
/// use sinew_ops_core::extend::{Meta, Primitive, apply_one, arity};
/// use sinew_ops_core::{Result, Tensor};
///
/// #[derive(Clone, Debug, PartialEq)]
/// struct SumOfSquares;
///
/// impl Primitive for SumOfSquares {
///     fn name(&self) -> &'static str {
///         "sum_of_squares"
///     }
///     fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
///         let [x] = arity(self, inputs)?;
///         x.expect_float(self.name(), "x")?;
///         Ok(vec![x.with_shape([])])
///     }
///     fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
///         Ok(vec![inputs[0].square()?.sum(..)?])
///     }
/// }
///
/// let x = Tensor::new([3.0f32, 4.0], sinew_ops_cpu::cpu())?;
/// assert_eq!(apply_one(&SumOfSquares, &[&x])?.item::<f32>()?, 25.0);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub trait Primitive: DynPrimitive + Debug + Send + Sync {
    /// The name that errors show.
    fn name(&self) -> &'static str;

    /// Checks the inputs and describes the outputs. Every other method may rely on these checks.
    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>>;

    /// Computes the outputs, or returns `None` for a device or dtype that it doesn't serve.
    /// The inputs are untraced views of any layout, and some output isn't empty.
    ///
    /// Only [`apply`] reaches a kernel through a `dyn Primitive`. So if the op's type is private, its `unsafe` code can
    /// trust what [`infer`](Self::infer) has checked:
    ///
    /// ```compile_fail
    /// fn unchecked(op: &dyn sinew_ops_core::extend::Primitive) {
    ///     op.kernel(&[], &[]);
    /// }
    /// ```
    fn kernel(&self, _inputs: &[&Tensor], _outputs: &[Meta]) -> Result<Option<Vec<Tensor>>>
    where
        Self: Sized,
    {
        Ok(None)
    }

    /// Runs in place of a kernel when all outputs are empty, to report the bad values that a kernel would.
    fn check_values(&self, _inputs: &[&Tensor]) -> Result<()> {
        Ok(())
    }

    /// Computes the outputs with other ops.
    fn decompose(&self, _inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        Err(Error::unsupported(self.name(), "decomposition"))
    }

    /// Whether `f16` and `bf16` inputs that no kernel takes may be cast to `f32`, and the outputs back. This holds for
    /// backward kernels too. An op that wraps a caller's function, which expects the dtypes it was given, says no.
    fn may_widen(&self) -> bool {
        true
    }

    /// Whether the outputs are a linear function of the float inputs taken together. The op is then its own jvp.
    fn is_linear(&self) -> bool {
        false
    }

    /// Whether derivatives pass through at all. Outputs that aren't floats never have any.
    fn is_differentiable(&self) -> bool {
        true
    }

    /// The tangent of each output, given the tangent of each input. At least one is given.
    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        if !self.is_linear() {
            return Err(Error::unsupported(self.name(), "jvp rule"));
        }
        let tangent_of = |(input, tangent): (&Tensor, &Option<Tensor>)| match tangent {
            Some(tangent) => Ok(tangent.clone()),
            None if input.dtype().is_float() => input.zeros_like(),
            None => Ok(input.clone()),
        };
        let inputs = call.inputs.iter().zip(tangents).map(tangent_of).collect::<Result<Vec<_>>>()?;
        let outputs = apply(self.as_dyn(), &inputs.iter().collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(|output| output.dtype().is_float().then_some(output)).collect())
    }

    /// The gradient of each `wanted` input, given the cotangent of each output. At least one of each is there.
    /// Gradients that aren't wanted are ignored.
    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        crate::backward::fused_vjp(self.to_shared(), call, cotangents, wanted)
    }

    /// [`vjp`](Self::vjp) for a call with `f16` values, whose cotangents and gradients are `f32`.
    #[doc(hidden)]
    fn wide_vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        crate::wide_vjp::by_casting(self.as_dyn(), call, cotangents, wanted)
    }

    /// Whether an op's own [`vjp`](Self::vjp) reads the elements of `tensor` to give the `wanted` gradients.
    ///
    /// The tape keeps only what is read. In place of the others the rule gets tensors that have just a shape, a dtype
    /// and a device, and computing with one is an error. The default `vjp` reads everything.
    fn vjp_reads(&self, _tensor: Recorded, _wanted: &[bool]) -> bool {
        true
    }

    /// Computes what [`vjp`](Self::vjp) describes directly from untraced tensors, or returns `None` for a device or
    /// dtype that it doesn't serve. Derivatives of this derivative come from the decomposition.
    fn backward_kernel(
        &self,
        _call: &Call<'_>,
        _cotangents: &[Option<Tensor>],
        _wanted: &[bool],
    ) -> Result<Option<Derivatives>>
    where
        Self: Sized,
    {
        Ok(None)
    }

    /// Runs the op over a batch. Each `mapped` input has an extra first axis, and so must every output.
    fn batch(&self, _inputs: &[&Tensor], _mapped: &[bool]) -> Result<Vec<Tensor>> {
        Err(Error::unsupported(self.name(), "batching rule"))
    }
}

/// What every [`Primitive`] that is `Clone` and `PartialEq` gets, so that transforms can keep and compare it.
#[diagnostic::on_unimplemented(message = "the primitive `{Self}` must be `Clone` and `PartialEq`")]
pub trait DynPrimitive: Any + sealed::Kernels {
    /// The op as a trait object.
    fn as_dyn(&self) -> &dyn Primitive;

    /// A copy that a trace can keep.
    fn to_shared(&self) -> Arc<dyn Primitive>;

    /// Whether `other` is the same op with the same parameters.
    fn equals(&self, other: &dyn Primitive) -> bool;
}

mod sealed {
    use super::{Derivatives, Primitive, Result, Tensor};
    use crate::internal::{Validated, ValidatedVjp};

    /// The way from a `dyn Primitive` to its kernels.
    #[diagnostic::on_unimplemented(message = "the primitive `{Self}` must be `Clone` and `PartialEq`")]
    pub trait Kernels {
        fn run_kernel(&self, call: &Validated<'_>) -> Result<Option<Vec<Tensor>>>;
        fn run_backward_kernel(&self, vjp: &ValidatedVjp<'_>) -> Result<Option<Derivatives>>;
    }

    impl<P: Primitive + Clone + PartialEq> Kernels for P {
        fn run_kernel(&self, call: &Validated<'_>) -> Result<Option<Vec<Tensor>>> {
            self.kernel(call.inputs, call.outputs)
        }

        fn run_backward_kernel(&self, vjp: &ValidatedVjp<'_>) -> Result<Option<Derivatives>> {
            self.backward_kernel(&vjp.call, vjp.cotangents, vjp.wanted)
        }
    }
}

impl<P: Primitive + Clone + PartialEq> DynPrimitive for P {
    fn as_dyn(&self) -> &dyn Primitive {
        self
    }

    fn to_shared(&self) -> Arc<dyn Primitive> {
        Arc::new(self.clone())
    }

    fn equals(&self, other: &dyn Primitive) -> bool {
        other.downcast::<P>() == Some(self)
    }
}

impl dyn Primitive {
    /// The op, if it is a `P`.
    #[inline]
    pub fn downcast<P: Primitive>(&self) -> Option<&P> {
        (self as &dyn Any).downcast_ref()
    }
}

impl Error {
    /// `op` lacks a rule. A rule may return this for a case that it leaves to the fallback.
    #[cold]
    pub fn unsupported(op: &'static str, missing: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported { op, missing: missing.into() })
    }

    /// Whether this says that `op` itself lacks a rule, so that a fallback should be tried.
    pub fn is_unsupported(&self, op: &dyn Primitive) -> bool {
        matches!(self.kind(), ErrorKind::Unsupported { op: name, .. } if *name == op.name())
    }
}

/// The inputs as an array, or an error if `op` got another number of them.
pub fn arity<T: Copy, const N: usize>(op: &dyn Primitive, inputs: &[T]) -> Result<[T; N]> {
    inputs.try_into().map_err(|_| Error::argument(op.name(), "inputs", format_args!("{N} tensors"), inputs.len()))
}

/// For a batching rule: gives every input the batch axis, by broadcasting those that lack it.
pub fn map_all(inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
    let pairs = || inputs.iter().zip(mapped);
    let size = pairs().find_map(|(input, &mapped)| input.shape().first().filter(|_| mapped)).copied().unwrap_or(1);
    pairs()
        .map(|(&x, &mapped)| if mapped { Ok(x.clone()) } else { x.broadcast_to(x.meta().shape.insert(0, size)) })
        .collect()
}
