//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::formulas;
use crate::elementwise::{Expr, Formula};
use crate::internal::primitives::Map;
use crate::{Error, Result, Tensor};

/// Defines each function as a variant of [`Activation`] and as a method of [`Tensor`], with one formula for both.
macro_rules! activations {
    ($($(#[$doc:meta])* $variant:ident: fn $name:ident($x:ident) = $body:expr;)*) => {
        /// A function of each element, as a value: what a layer or an [`Epilogue`](crate::fusion::Epilogue) ends in.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub enum Activation {
            /// None.
            #[default]
            Identity,
            /// [`Tensor::clipped_linear`]
            ClippedLinear {
                /// The factor on the input.
                slope: f64,
                /// What is added to that.
                offset: f64,
                /// The least output.
                min: f64,
                /// The greatest output.
                max: f64,
            },
            /// [`Tensor::hard_swish_mobilenet`] times a number, plus a number, as in PP-LCNet.
            ScaledHardSwish {
                /// The factor on the hard swish.
                scale: f64,
                /// What is added to that.
                shift: f64,
            },
            $(#[doc = concat!("[`Tensor::", stringify!($name), "`]")] $variant,)*
        }

        impl Activation {
            const PLAIN: &[Self] = &[$(Self::$variant),*];

            /// The name of its method, or `identity`.
            pub fn name(self) -> &'static str {
                match self {
                    Self::Identity => "identity",
                    Self::ClippedLinear { .. } => "clipped_linear",
                    Self::ScaledHardSwish { .. } => "scaled_hard_swish",
                    $(Self::$variant => stringify!($name),)*
                }
            }

            fn formula(self) -> Option<&'static Formula<1>> {
                match self {
                    Self::Identity | Self::ClippedLinear { .. } | Self::ScaledHardSwish { .. } => None,
                    $(Self::$variant => {
                        static FORMULA: Formula<1> = Formula::new(stringify!($name), ["x"], |[$x]| [$body]);
                        Some(&FORMULA)
                    })*
                }
            }
        }

        /// # Activations
        ///
        /// Each is one pass over memory, and so is its derivative. At a kink the derivative is 0.
        impl Tensor {$(
            $(#[$doc])*
            pub fn $name(&self) -> Result<Self> {
                Activation::$variant.apply(self)
            }
        )*}
    };
}

activations! {
    /// `max(x, 0)`
    Relu: fn relu(x) = x.relu();
    /// The hyperbolic tangent.
    Tanh: fn tanh(x) = x.tanh();
    /// `x * (x + 2.5) / 5` on `-2.5..=2.5`, and `relu` outside.
    HardSwish: fn hard_swish(x) = hard_swish(x, 2.5);
    /// `x * (x + 3) / 6` on `-3..=3`, and `relu` outside.
    HardSwishMobilenet: fn hard_swish_mobilenet(x) = hard_swish(x, 3.0);
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid: fn sigmoid(x) = x.sigmoid();
    /// `x * sigmoid(x)`, also known as SiLU.
    Swish: fn swish(x) = x * x.sigmoid();
    /// `x * tanh(softplus(x))`
    Mish: fn mish(x) = x.mish();
    /// `x` times the normal distribution function of `x`.
    Gelu: fn gelu(x) = x * ((x * -FRAC_1_SQRT_2).erfc() * 0.5);
    /// The approximation of [`gelu`](Self::gelu) by `tanh`.
    GeluApprox: fn gelu_approx(x) = {
        // The gate is 0 or 1 long before the limit, which keeps the square in the derivative finite.
        let limited = x.max(-100.0).min(100.0);
        let cubic = limited + limited * limited * limited * 0.044715;
        x * (cubic * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).sigmoid()
    };
    /// `x * (1 + x / √(1 + x²)) / 2`
    Dish: fn dish(x) = {
        // In this form nothing cancels for a negative `x`. Far out, where the square would overflow, it is 1 / 4x.
        let (far, negative) = (x.abs().gt(1e9), x.lt(0.0));
        let near = far.select(0.0, x);
        let root = (near * near + 1.0).sqrt();
        let tail = near / root * 0.5 / (root + negative.select(-near, near));
        let tail = far.select(0.25 / far.select(x, 1.0), tail);
        negative.select(tail, x - tail)
    };
}

impl Activation {
    /// The function of each element.
    pub fn apply(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::ClippedLinear { slope, offset, min, max } => x.clipped_linear(slope, offset, min, max),
            Self::ScaledHardSwish { scale, shift } => {
                static SCALED: Formula<3> =
                    Formula::new("scaled_hard_swish", ["x", "scale", "shift"], |[x, scale, shift]| {
                        [hard_swish(x, 3.0) * scale + shift]
                    });
                SCALED.apply([x.into(), scale.into(), shift.into()])
            }
            _ => self.formula().map_or_else(|| Ok(x.clone()), |formula| formula.apply([x.into()])),
        }
    }
}

impl Map {
    /// The activation that this op is, if it is one without parameters.
    pub fn activation(&self) -> Option<Activation> {
        let made = |activation: &Activation| activation.formula().is_some_and(|formula| formula.has_made(self));
        Activation::PLAIN.iter().copied().find(made)
    }
}

/// # More activations
impl Tensor {
    formulas! {
        /// `x` limited to `0..=n`.
        fn relu_k(x, n) = clip(x, x.constant(0.0), n);
        /// `max(x, low)`
        fn clip_low(x, low) = x.le(low).select(low, x);
        /// `slope * x + offset`, limited to `low..=high`.
        fn clipped_linear(x, slope, offset, low, high) = clip(slope * x + offset, low, high);
        /// `0.2 * x + 0.5`, limited to `0..=1`.
        fn hard_sigmoid(x) = clip(x * 0.2 + 0.5, x.constant(0.0), x.constant(1.0));
        /// `x` limited to `-1..=1`.
        fn hard_tanh(x) = clip(x, x.constant(-1.0), x.constant(1.0));
        /// `ln(1 + eˣ)`, without overflow.
        fn softplus(x) = x.softplus();
    }

    /// `softplus(beta * x) / beta`, or just `x` where `beta * x > threshold`.
    pub fn softplus_with(&self, beta: f64, threshold: f64) -> Result<Self> {
        static SOFTPLUS: Formula<3> = Formula::new("softplus", ["x", "beta", "threshold"], |[x, beta, threshold]| {
            [(beta * x).gt(threshold).select(x, (beta * x).softplus() / beta)]
        });
        if beta == 0.0 || !beta.is_finite() {
            return Err(Error::argument("softplus", "beta", "a finite number other than 0", beta));
        }
        SOFTPLUS.apply([self.into(), beta.into(), threshold.into()])
    }
}

fn clip<'a>(x: Expr<'a>, low: Expr<'a>, high: Expr<'a>) -> Expr<'a> {
    let raised = x.le(low).select(low, x);
    raised.ge(high).select(high, raised)
}

fn hard_swish(x: Expr<'_>, edge: f64) -> Expr<'_> {
    x.lt(-edge).select(0.0, x.gt(edge).select(x, x * (x + edge) * (0.5 / edge)))
}
