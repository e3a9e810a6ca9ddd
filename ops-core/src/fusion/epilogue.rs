//! The steps between an op's sums and its result.

use std::fmt::{self, Debug};

use super::Activation;
use crate::Tensor;

/// What a matmul or a convolution does to its result before storing it:
/// `activation(result * scale + bias + residual)`.
///
/// The terms are tensors. A kernel holds them as slices, and an op, which only needs to know which there are, as `()`.
#[derive(PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Epilogue<'a, T: ?Sized = Tensor> {
    /// One factor per channel.
    pub scale: Option<&'a T>,
    /// One term per channel.
    pub bias: Option<&'a T>,
    /// A term with the shape of the result.
    pub residual: Option<&'a T>,
    /// The last step.
    pub activation: Activation,
}

impl<'a, T: ?Sized> Epilogue<'a, T> {
    /// Nothing.
    pub const fn new() -> Self {
        Self { scale: None, bias: None, residual: None, activation: Activation::Identity }
    }

    /// Multiplies by one number per channel, as a [folded](crate::spatial::Normalizer::fold) batch norm does.
    pub fn scale(self, scale: impl Into<Option<&'a T>>) -> Self {
        Self { scale: scale.into(), ..self }
    }

    /// Adds one number per channel.
    pub fn bias(self, bias: impl Into<Option<&'a T>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Adds a tensor that has the shape of the result.
    pub fn residual(self, residual: impl Into<Option<&'a T>>) -> Self {
        Self { residual: residual.into(), ..self }
    }

    /// Ends with a function of each element.
    pub fn activation(self, activation: impl Into<Activation>) -> Self {
        Self { activation: activation.into(), ..self }
    }

    /// Ends with a ReLU, or else with no activation.
    pub fn relu(self, relu: bool) -> Self {
        self.activation(if relu { Activation::Relu } else { Activation::Identity })
    }

    /// Whether it leaves the result as it is.
    pub fn is_empty(&self) -> bool {
        self.terms().next().is_none() && self.activation == Activation::Identity
    }

    /// The scale, the bias and the residual, as far as they are there. An op takes them in this order.
    pub fn terms(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        [self.scale, self.bias, self.residual].into_iter().flatten()
    }

    /// The same steps with other [`terms`](Self::terms).
    pub fn with_terms<'b, U: ?Sized>(&self, terms: impl IntoIterator<Item = &'b U>) -> Epilogue<'b, U> {
        let mut terms = terms.into_iter();
        let [scale, bias, residual] = [self.scale, self.bias, self.residual].map(|old| old.and_then(|_| terms.next()));
        Epilogue { scale, bias, residual, activation: self.activation }
    }

    /// The steps alone, as an op holds them.
    pub fn steps(&self) -> Epilogue<'static, ()> {
        self.with_terms([&(); 3])
    }
}

impl<T: ?Sized> Clone for Epilogue<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Epilogue<'_, T> {}

impl<T: ?Sized> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Lists the steps, as in `[bias, Relu]`.
impl<T: ?Sized> Debug for Epilogue<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for (name, term) in [("scale", self.scale), ("bias", self.bias), ("residual", self.residual)] {
            if term.is_some() {
                list.entry(&format_args!("{name}"));
            }
        }
        if self.activation != Activation::Identity {
            list.entry(&self.activation);
        }
        list.finish()
    }
}
