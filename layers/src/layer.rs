//! What a kind of layer has to say about itself.

use std::any::Any;

use crate::{Attr, Init, Model, Pass, Result, Role, Tail, Value};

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
    /// child is shown the input, and the output [if it needs it](Init::y_for). Where there is an
    /// [`output_child`](Self::output_child), no other is shown the output.
    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.infer_widths(model)?;
        let output_child = self.output_child(model);
        for index in 0..model.children().len() {
            let y = init.y_for(model.child(index)?).filter(|_| output_child.is_none_or(|last| last == index));
            init.child(model, index, init.x(), y)?;
        }
        Ok(())
    }

    /// Refuses dimensions and attributes that make no sense. It runs before initializing and after loading.
    fn check(&self, _model: &Model) -> Result<()> {
        Ok(())
    }

    /// Whether the output is as wide as the input, whatever that is. Only then can the layer before this one take its
    /// width from the sample output.
    ///
    /// By default that holds unless the layer has an `nO` of its own, or a child that changes the width.
    fn keeps_width(&self, model: &Model) -> bool {
        let has_own_width = model.has_dim("nO") && self.output_child(model).is_none();
        !has_own_width && model.children().iter().all(Model::keeps_width)
    }

    /// A setting that the layer holds itself and not as an attribute, with its name. sinew's files record it, so that
    /// they don't load into a layer that was built with another.
    fn built_with(&self) -> Option<(&'static str, Attr)> {
        None
    }

    /// Whether the layer would misread the `[steps, slots, …]` of a padded batch, or let its padding reach other rows.
    /// [`with_array`](crate::with_array) gives such a layer the real rows alone.
    fn needs_plain_rows(&self) -> bool {
        false
    }

    /// Whether the layer can be given a [`Quantized`](crate::Quantized) array. Others get its floats.
    fn takes_quantized(&self) -> bool {
        false
    }

    /// Whether [`Lora`](crate::Lora) may adapt the layer. It then has a weight `W` of `[nO, nI]`, and adds
    /// [`Pass::adapter_output`] to its result.
    fn takes_adapter(&self) -> bool {
        false
    }

    /// The layer with its weight in floats, so that an adapter can be [merged](Model::merge_adapters) into it.
    fn dequantized(&self, model: &Model) -> Result<Model> {
        Ok(model.clone())
    }

    /// The part that the layer can play in a fused kernel. A layer that says it is an activation is replaced by that
    /// function where it fuses.
    fn role(&self, _model: &Model) -> Role {
        Role::Other
    }

    /// [`forward`](Self::forward), and then the steps that fuse with the layer's [`role`](Self::role).
    fn forward_with(&self, x: &Value, pass: &Pass, tail: Tail) -> Result<Value> {
        tail.finish(self.forward(x, pass)?)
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
