//! What a kind of layer has to say about itself.

use std::any::Any;

use crate::{Following, Init, Model, Pass, Result, Value};

/// What a layer computes. Its dimensions, settings, parameters and children live in its [`Model`], and its gradient
/// follows from the ops that [`forward`](Self::forward) calls.
///
/// ```
/// use sinew_layers::{Init, Initializer, Layer, Model, Pass, Result, Tensor, Value};
///
/// /// Multiplies each column by a learned gain.
/// struct Scale;
///
/// impl Layer for Scale {
///     fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
///         x.map_array(|x| x.mul(pass.param("gain")?))
///     }
/// }
///
/// let mut model =
///     Model::new("scale", Scale).with_dim("nI", None).with_param("gain", ["nI"], Initializer::constant(2.0));
/// let x = Tensor::new([[1.0f32, 3.0]], sinew_layers::cpu())?;
/// model.initialize(Init::new().input(&x))?;
/// assert_eq!(model.predict::<Tensor>(&x)?.to_vec::<f32>()?, [2.0, 6.0]);
/// # Ok::<(), sinew_layers::Error>(())
/// ```
pub trait Layer: Any + Send + Sync {
    /// Computes the output. Parameters, children and randomness all come from `pass`.
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value>;

    /// Works out the unset dimensions, and initializes the children. Parameters that still have no value afterwards
    /// are drawn from their initializers.
    ///
    /// By default `nI` and `nO`, where the layer has them, are the widths of the sample input and output, and each
    /// child is shown the input, and the output [if it needs it](Init::y_for).
    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.infer_widths(model)?;
        for index in 0..model.children().len() {
            init.child(model, index, init.x(), init.y_for(model.child(index)?))?;
        }
        Ok(())
    }

    /// Refuses dimensions and attributes that make no sense. It runs before initializing and after loading.
    fn check(&self, _model: &Model) -> Result<()> {
        Ok(())
    }

    /// Not public API. Like [`forward`](Self::forward), but may also do the work of the steps that come next, by taking
    /// them from `following`. The result must be what running them one by one would give.
    #[doc(hidden)]
    fn forward_fused(&self, x: &Value, pass: &Pass, _following: &mut Following) -> Result<Value> {
        self.forward(x, pass)
    }

    /// The child whose output this layer returns, rearranged at most.
    fn output_child(&self, _model: &Model) -> Option<usize> {
        None
    }

    /// The function that this layer ends in, if it leaves that out when [`Pass::wants_logits`] says so.
    fn final_activation(&self) -> Option<FinalActivation> {
        None
    }
}

/// A last step that turns logits into probabilities. Losses are safer on the logits; see [`Mode::logits`](crate::Mode).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinalActivation {
    /// Softmax over the last axis.
    Softmax,
    /// The sigmoid of each element.
    Sigmoid,
}

pub(crate) struct Function<F>(pub(crate) F);

impl<F: Fn(&Value, &Pass) -> Result<Value> + Send + Sync + 'static> Layer for Function<F> {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.0(x, pass)
    }
}
