//! Losses as values that a config can name and a trainer can hold.

mod count;
mod crossentropy;
mod distance;
mod scaled;
mod targets;
mod weights;
mod yardstick;

use std::fmt;
use std::sync::Arc;

use sinew_layers::{FinalActivation, FromValue, Mode, Model, Value};
use sinew_ops_core::internal::Recorder;
use sinew_ops_core::{DType, Error, Key, Result, Tensor};

use self::count::Over;
pub(crate) use self::count::Tally;
pub use self::crossentropy::{CategoricalCrossentropy, MissingValue};
pub use self::distance::{CosineDistance, L2Distance};
use crate::gradients::trains_in_f16;

type Function = dyn Fn(&Value, &Value) -> Result<Tensor> + Send + Sync;
type Count = dyn Fn(&Value, &Value) -> Result<usize> + Send + Sync;

/// A function from a batch's guesses and truths to one number, whose gradient follows from its ops.
///
/// ```
/// use sinew_train::{Loss, Tensor};
///
/// let absolute = Loss::from_fn(|guesses, truths| guesses.array()?.sub(truths.array()?)?.abs()?.mean(..));
/// let guesses = Tensor::new([[1.0f32], [-3.0]], sinew_train::cpu())?;
/// let (loss, gradient): (_, Tensor) = absolute.value_and_grad(&guesses, guesses.zeros_like()?)?;
/// assert_eq!((loss.item::<f32>()?, gradient.to_vec::<f32>()?), (2.0, vec![0.5, -0.5]));
/// # Ok::<(), sinew_train::Error>(())
/// ```
#[derive(Clone)]
pub struct Loss {
    function: Arc<Function>,
    /// The same loss, taken before the activation.
    of_logits: Option<(FinalActivation, Arc<Function>)>,
    /// How the truths name classes, if they do.
    pub(crate) classes: Option<Arc<CategoricalCrossentropy>>,
    pub(crate) is_sum: bool,
    count: Option<Arc<Count>>,
    /// Without a count, what it is reported as a mean over.
    seems_over: Over,
    /// What its gradient is multiplied by, so that small ones survive in `f16`.
    pub(crate) gradient_scale: f64,
    /// What the model's products are computed in, in training.
    pub(crate) compute_dtype: DType,
    /// Whether the function itself brings the truths to the device of the guesses.
    moves_truths: bool,
    /// Which loss this is, with its settings, if it is built in.
    name: Option<Arc<str>>,
}

impl Loss {
    /// Any function of the guesses and the truths that gives a scalar. It is taken to be a mean, and
    /// [`with_count`](Self::with_count) says over what.
    pub fn from_fn(function: impl Fn(&Value, &Value) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self {
            function: Arc::new(function),
            of_logits: None,
            classes: None,
            is_sum: false,
            count: None,
            seems_over: Over::Elements,
            gradient_scale: 1.0,
            compute_dtype: DType::F32,
            moves_truths: false,
            name: None,
        }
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

    /// Says what the function's mean divides by, given the guesses and the truths: the number of words that have a
    /// label, for one. Batches are weighted by that in reported losses, and so are the shares of [ranks](crate::Ranks).
    ///
    /// Without it, reports measure each batch's weight, by differentiating the loss once more. Ranks then exchange their
    /// guesses and truths to take the loss of the whole batch, and it is an error unless those are arrays of rows.
    #[must_use]
    pub fn with_count(self, count: impl Fn(&Value, &Value) -> Result<usize> + Send + Sync + 'static) -> Self {
        Self { count: Some(Arc::new(count)), ..self }
    }

    /// Says that the truths are class ids and the guesses score each class, so that evaluation measures accuracy.
    #[must_use]
    pub fn categorical(self) -> Self {
        // Nothing says which of three axes the function takes for the classes.
        let mut of_rows = CategoricalCrossentropy::new();
        of_rows.takes_steps = false;
        Self { classes: self.classes.or_else(|| Some(Arc::new(of_rows))), ..self }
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
    ///
    /// For a model in `f16` the loss is scaled, so that small gradients survive, and they are left in `f32`.
    pub fn backward(
        &self,
        model: &mut Model,
        x: impl Into<Value>,
        truths: impl Into<Value>,
        key: Key,
    ) -> Result<Tensor> {
        if trains_in_f16(model) {
            return self.backward_scaled(model, &x.into(), &truths.into(), key);
        }
        self.backward_then(model, x.into(), &truths.into(), key, |value, _| Ok(value))
    }

    /// As [`backward`](Self::backward), but gives what `finish` makes of the loss and the guesses.
    pub(crate) fn backward_then<T>(
        &self,
        model: &mut Model,
        x: Value,
        truths: &Value,
        key: Key,
        finish: impl FnOnce(Tensor, &Value) -> Result<T>,
    ) -> Result<T> {
        let (loss, mode) = self.for_training(model, key);
        let (guesses, backprop) = model.begin_update_with::<Value>(x, &mode)?;
        let (value, gradient) = loss.differentiate(&guesses, truths)?;
        let result = finish(value, &guesses)?;
        drop(guesses);
        backprop.accumulate(gradient)?;
        Ok(result)
    }

    pub(crate) fn for_training(&self, model: &Model, key: Key) -> (Self, Mode) {
        let mode = Mode::train(key).without_input_gradient().with_compute_dtype(self.compute_dtype);
        self.for_model(model, mode.with_scaled_loss(self.gradient_scale != 1.0))
    }

    /// The form of the loss that suits `model`, and the mode that gives its guesses.
    pub(crate) fn for_model(&self, model: &Model, mode: Mode) -> (Self, Mode) {
        match model.final_activation().and_then(|activation| self.before(activation)) {
            Some(loss) => (loss, mode.logits()),
            None => (self.clone(), mode),
        }
    }

    pub(crate) fn describe(&self) -> String {
        let name = self.name.as_deref().unwrap_or("a function");
        format!("the {} of {name}", if self.is_sum { "sum" } else { "mean" })
    }

    /// Whether [`describe`](Self::describe) tells it from every other loss.
    pub(crate) fn is_named(&self) -> bool {
        self.name.is_some()
    }

    fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// A sum over a batch soon overflows `f16`, so the function gets half-precision values as `f32`.
    fn scalar(&self, guesses: &Value, truths: &Value) -> Result<Tensor> {
        if [guesses, truths].iter().flat_map(|value| value.tensors()).any(|x| x.dtype().is_half()) {
            return self.scalar(&guesses.map(Tensor::widen)?, &truths.map(Tensor::widen)?);
        }
        let device = guesses.tensors().first().map(|guess| guess.device()).filter(|_| !self.moves_truths);
        let moved = device.map(|device| truths.to_device(device)).transpose()?;
        let loss = (self.function)(guesses, moved.as_ref().unwrap_or(truths))?;
        if loss.rank() == 0 { Ok(loss) } else { Err(Error::argument("loss", "result", "a scalar", loss.shape())) }
    }

    fn differentiate(&self, guesses: &Value, truths: &Value) -> Result<(Tensor, Value)> {
        let mut recorder = Recorder::new("loss");
        let watched = guesses.map(|guess| Ok(recorder.watch(guess)))?;
        let (mut outputs, tape) = recorder.finish(&[self.scalar(&watched, truths)?]);
        let loss = outputs.remove(0);
        let mut gradients = tape.pull_once(&[Some(loss.full_like(self.gradient_scale)?)])?.into_iter();
        Ok((loss, guesses.map(|guess| gradients.next().flatten().map_or_else(|| guess.zeros_like(), Ok))?))
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loss({})", self.describe())
    }
}

pub(crate) fn as_number(loss: &Tensor) -> Result<f64> {
    loss.cast(DType::F64)?.item()
}

/// `total`, or its mean over `count` things. The mean of nothing is 0, so an empty batch changes nothing.
fn mean_if(normalize: bool, total: Tensor, count: usize) -> Result<Tensor> {
    if normalize { total.div(count.max(1) as f64) } else { Ok(total) }
}
