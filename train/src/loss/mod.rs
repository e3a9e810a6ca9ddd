//! Losses as values that a config can name and a trainer can hold.

mod crossentropy;
mod distance;
mod targets;

use std::fmt;
use std::sync::Arc;

use sinew_layers::{FinalActivation, FromValue, Mode, Model, Value};
use sinew_ops_core::extend::Recorder;
use sinew_ops_core::{Error, Key, Result, Tensor};

pub use self::crossentropy::{Crossentropy, MissingValue};

type Function = dyn Fn(&Value, &Value) -> Result<Tensor> + Send + Sync;

/// A function from a batch's guesses and truths to one number, whose gradient follows from its ops.
///
/// ```
/// use sinew_ops_core::Tensor;
/// use sinew_train::Loss;
///
/// let absolute = Loss::from_fn(|guesses, truths| guesses.array()?.sub(truths.array()?)?.abs()?.mean(..));
/// let guesses = Tensor::new([[1.0f32], [-3.0]], sinew_ops_cpu::cpu())?;
/// let (loss, gradient): (_, Tensor) = absolute.value_and_grad(&guesses, guesses.zeros_like()?)?;
/// assert_eq!((loss.item::<f32>()?, gradient.to_vec::<f32>()?), (2.0, vec![0.5, -0.5]));
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Loss {
    function: Arc<Function>,
    /// The same loss, taken before the activation.
    of_logits: Option<(FinalActivation, Arc<Function>)>,
    /// How the truths name classes, if they do.
    pub(crate) classes: Option<Arc<Crossentropy>>,
    is_sum: bool,
}

impl Loss {
    /// Any function of the guesses and the truths that gives a scalar. It is taken to be a mean over the examples.
    pub fn from_fn(function: impl Fn(&Value, &Value) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), of_logits: None, classes: None, is_sum: false }
    }

    /// Adds a form of the same loss that takes the logits. It is used for a model that ends in `activation`, since
    /// the gradient through a probability that has underflowed is NaN.
    #[must_use]
    pub fn with_logits(
        self,
        activation: FinalActivation,
        function: impl Fn(&Value, &Value) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self { of_logits: Some((activation, Arc::new(function))), ..self }
    }

    /// Says whether the function sums over the examples, so that it is reported correctly for each one.
    #[must_use]
    pub fn with_sum(self, is_sum: bool) -> Self {
        Self { is_sum, ..self }
    }

    /// Says that the truths are class ids and the guesses score each class, so that evaluation measures accuracy.
    #[must_use]
    pub fn categorical(self) -> Self {
        Self { classes: self.classes.or_else(|| Some(Arc::default())), ..self }
    }

    /// Whether the truths are classes rather than quantities.
    pub fn is_categorical(&self) -> bool {
        self.classes.is_some()
    }

    /// The form of this loss that takes what comes before `activation`, if it has one.
    pub fn before(&self, activation: FinalActivation) -> Option<Self> {
        let (_, function) = self.of_logits.as_ref().filter(|(known, _)| *known == activation)?;
        Some(Self { function: function.clone(), of_logits: None, ..self.clone() })
    }

    /// The loss, as a scalar.
    pub fn value(&self, guesses: impl Into<Value>, truths: impl Into<Value>) -> Result<Tensor> {
        self.scalar(&guesses.into(), &truths.into())
    }

    /// The loss, and its gradient in the form of `guesses`.
    pub fn value_and_grad<G: FromValue>(
        &self,
        guesses: impl Into<Value>,
        truths: impl Into<Value>,
    ) -> Result<(Tensor, G)> {
        let (loss, gradient) = self.differentiate(&guesses.into(), &truths.into())?;
        Ok((loss, G::from_value(gradient)?))
    }

    /// Runs `model` on `x` in training mode, adds to the gradients of its parameters, and returns the loss. A final
    /// activation is left out where the loss can take logits. Dropout draws from `key`.
    pub fn backward(
        &self,
        model: &mut Model,
        x: impl Into<Value>,
        truths: impl Into<Value>,
        key: Key,
    ) -> Result<Tensor> {
        let (loss, mode) = self.for_model(model, Mode::train(key).without_input_gradient());
        let (guesses, backprop) = model.begin_update_with::<Value>(x.into(), &mode)?;
        let (value, gradient) = loss.differentiate(&guesses, &truths.into())?;
        drop(guesses);
        backprop.accumulate(gradient)?;
        Ok(value)
    }

    /// The form of the loss that suits `model`, and the mode that gives its guesses.
    pub(crate) fn for_model(&self, model: &Model, mode: Mode) -> (Self, Mode) {
        match model.final_activation().and_then(|activation| self.before(activation)) {
            Some(loss) => (loss, mode.logits()),
            None => (self.clone(), mode),
        }
    }

    /// The sum over a batch of `examples`, given the batch's loss.
    pub(crate) fn total(&self, loss: &Tensor, examples: usize) -> Result<f64> {
        let loss = loss.cast(sinew_ops_core::DType::F64)?.item::<f64>()?;
        Ok(if self.is_sum { loss } else { loss * examples as f64 })
    }

    fn scalar(&self, guesses: &Value, truths: &Value) -> Result<Tensor> {
        let loss = (self.function)(guesses, truths)?;
        if loss.rank() == 0 { Ok(loss) } else { Err(Error::argument("loss", "result", "a scalar", loss.shape())) }
    }

    fn differentiate(&self, guesses: &Value, truths: &Value) -> Result<(Tensor, Value)> {
        let mut recorder = Recorder::new("loss");
        let watched = guesses.map(|guess| Ok(recorder.watch(guess)))?;
        let (mut outputs, tape) = recorder.finish(&[self.scalar(&watched, truths)?]);
        let loss = outputs.remove(0);
        let mut gradients = tape.pull_once(&[Some(loss.ones_like()?)])?.into_iter();
        Ok((loss, guesses.map(|guess| gradients.next().flatten().map_or_else(|| guess.zeros_like(), Ok))?))
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loss").field("classes", &self.classes).field("is_sum", &self.is_sum).finish_non_exhaustive()
    }
}

/// `total`, or its mean over `count` things. The mean of nothing is 0, so an empty batch changes nothing.
fn mean_if(normalize: bool, total: Tensor, count: usize) -> Result<Tensor> {
    if normalize { total.div(count.max(1) as f64) } else { Ok(total) }
}
