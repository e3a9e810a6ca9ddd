//! One layer's view of a forward pass.

mod autocast;
mod decoding;
mod recompute;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::{fmt, ptr};

use sinew_ops_core::{Device, Key, Lengths, Ragged, Tensor};

use self::decoding::Lent;
use crate::init::derive_seed;
use crate::model::{Place, Slot};
use crate::{Context, Error, FromAttr, Mode, Model, Result, Value};

/// What all the layers of one forward pass share.
pub(crate) struct Run<'a> {
    model: &'a Model,
    mode: &'a Mode,
    /// Empty, or an entry for each slot of the model, depth first, that may stand in for its value.
    substitutes: &'a [Option<Tensor>],
    cache: Option<&'a Lent>,
    logits_from: Option<&'a Model>,
    keys_taken: Cell<u64>,
    new_state: RefCell<Vec<(usize, Tensor)>>,
    /// Whether the caller has no way to receive `new_state`.
    is_stateless: bool,
    /// Whether this is a run on a sample, of whose output only the form is wanted.
    is_sample: bool,
    /// The innermost layer that failed. It is only ever compared.
    failed: Cell<*const Model>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(model: &'a Model, mode: &'a Mode, substitutes: &'a [Option<Tensor>]) -> Self {
        let logits_from = mode.logits.then(|| model.output_layer());
        Self {
            model,
            mode,
            substitutes,
            cache: None,
            logits_from,
            keys_taken: Cell::new(0),
            new_state: RefCell::default(),
            is_stateless: false,
            is_sample: false,
            failed: Cell::new(ptr::null()),
        }
    }

    /// A run that tells the next layer what to expect.
    pub(crate) fn on_sample(model: &'a Model, mode: &'a Mode) -> Self {
        Self { is_sample: true, ..Self::new(model, mode, &[]) }
    }

    /// A run of the same kind that takes its keys where this one has left off.
    fn part<'b>(&self, model: &'b Model, mode: &'b Mode, substitutes: &'b [Option<Tensor>]) -> Run<'b> {
        let keys_taken = self.keys_taken.clone();
        Run { keys_taken, is_stateless: self.is_stateless, ..Run::new(model, mode, substitutes) }
    }

    pub(crate) fn root(&self) -> Pass<'_> {
        let context = &self.mode.context;
        Pass { model: self.model, run: self, first_slot: 0, number: 0, context, lengths: context.lengths.as_ref() }
    }

    /// The output, and the new values of the state by slot. An error names the layer that it came from.
    pub(crate) fn finish(self, x: &Value) -> Result<(Value, Vec<(usize, Tensor)>)> {
        if self.mode.logits && self.model.final_activation().is_none() {
            let last = self.model.output_layer().name();
            return Err(Error::invalid(format!("the model has no logits: it ends in {last}, not softmax or sigmoid")));
        }
        match self.forward(x) {
            Ok(y) => Ok((y, self.new_state.into_inner())),
            Err(error) => Err(self.model.locate(&self.failed_in(), error)),
        }
    }

    fn forward(&self, x: &Value) -> Result<Value> {
        match self.mode.compute_dtype {
            Some(dtype) => self.forward_in(dtype, x),
            None => self.root().forward(x),
        }
    }

    /// The output alone. It is an error if training updates state, which would be lost.
    pub(crate) fn finish_stateless(self, x: &Value) -> Result<Value> {
        Ok(Self { is_stateless: true, ..self }.finish(x)?.0)
    }

    fn value(&self, id: usize, slot: &'a Slot) -> Result<&'a Tensor> {
        match self.substitutes.get(id) {
            Some(Some(substitute)) => Ok(substitute),
            _ => slot.value(),
        }
    }

    pub(crate) fn failed_in(&self) -> Vec<usize> {
        self.model.route_to(self.failed.get()).unwrap_or_default()
    }
}

/// Everything that reaches a layer's [`forward`](crate::Layer::forward) besides its input: parameters, settings,
/// children, the mode, randomness, running statistics, the context and the cache.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    model: &'a Model,
    run: &'a Run<'a>,
    /// Where this layer's slots start among the substitutes, if there are any.
    first_slot: usize,
    /// Tells this layer's entries in the cache from others', if there is one. It follows from the layer's path.
    number: u64,
    context: &'a Context,
    /// The sequences that the rows of the layer's input form, if a layer further out has joined them.
    lengths: Option<&'a Lengths>,
}

impl<'a> Pass<'a> {
    /// Not public API: the parameters stored here are not the ones that a transform sees, so a layer that computed with
    /// them would silently never train. `sinew-quant` reads its layers' settings through it.
    #[doc(hidden)]
    pub fn model(&self) -> &'a Model {
        self.model
    }

    /// The layer's [name](Model::name).
    pub fn name(&self) -> &'a str {
        self.model.name()
    }

    /// A parameter or a piece of state, as it was when the pass began.
    pub fn param(&self, name: &str) -> Result<&'a Tensor> {
        let index = self.model.slot_index(name)?;
        let slot = &self.model.slots[index];
        if slot.alias_of.is_none() {
            return self.run.value(self.first_slot + index, slot);
        }
        let root = self.run.model;
        let owner = root.holder(Place { route: self.route(), slot: index })?;
        self.run.value(root.slot_id(&owner), root.slot_at(&owner))
    }

    /// A parameter that the layer may have been built without, such as a bias.
    pub fn maybe_param(&self, name: &str) -> Result<Option<&'a Tensor>> {
        self.model.slots.iter().any(|slot| slot.name == name).then(|| self.param(name)).transpose()
    }

    /// The child numbers that lead to this layer from the model that is run.
    fn route(&self) -> Vec<usize> {
        self.run.model.route_to(self.model).expect("a pass is of a layer in the model that is run")
    }

    /// A piece of state, with any [update](Self::set_state) from earlier in this pass.
    pub fn state(&self, name: &str) -> Result<Tensor> {
        let slot = self.first_slot + self.model.slot_index(name)?;
        let updated = self.run.new_state.borrow().iter().rfind(|(at, _)| *at == slot).map(|(_, value)| value.clone());
        updated.map_or_else(|| self.param(name).cloned(), Ok)
    }

    /// Gives a piece of state a new value. `begin_update` stores it, and `apply_with_state` returns it. Training in any
    /// other way would lose it, and is an error. A [frozen](Model::freeze) layer keeps the old one.
    pub fn set_state(&self, name: &str, value: Tensor) -> Result<()> {
        let index = self.model.slot_index(name)?;
        if self.model.slots[index].trainable {
            return Err(Error::invalid(format!("`{name}` is a trainable parameter, not state")));
        }
        value.meta().expect_like("set_state", name, self.param(name)?.meta())?;
        if self.run.is_stateless && self.is_training() {
            return Err(Error::invalid(format!(
                "training updates the state `{name}`, which this call would drop: \
                 use `apply_with_state` or `begin_update`, or freeze the layer"
            )));
        }
        if !self.run.substitutes.is_empty() && !self.model.keeps(&self.model.slots[index]) {
            self.run.new_state.borrow_mut().push((self.first_slot + index, value.stop_gradient()?));
        }
        Ok(())
    }

    /// A dimension of the layer.
    pub fn dim(&self, name: &str) -> Result<usize> {
        self.model.dim(name)
    }

    /// An attribute of the layer.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.model.attr(name)
    }

    /// The device that the layer is on.
    pub fn device(&self) -> Device {
        self.model.device()
    }

    /// Whether the layer is being trained. A [frozen](Model::freeze) one never is.
    pub fn is_training(&self) -> bool {
        self.has_key() && !self.model.is_frozen()
    }

    pub(crate) fn has_key(&self) -> bool {
        self.run.mode.key.is_some()
    }

    /// Whether the layer should leave out its [final activation](crate::Layer::final_activation).
    pub fn wants_logits(&self) -> bool {
        self.run.logits_from.is_some_and(|last| ptr::eq(last, self.model))
    }

    /// A key that no other call returns. Only training has keys.
    pub fn key(&self) -> Result<Key> {
        let Some(key) = &self.run.mode.key else {
            return Err(Error::invalid("there is no random key in prediction; ask `Pass::is_training` first"));
        };
        let key = key.fold_in(self.run.keys_taken.replace(self.run.keys_taken.get() + 1))?;
        key.as_tensor().to_device(self.device()).map(Key::from_tensor)
    }

    /// `x` with dropout at `rate` in training, and `x` itself otherwise.
    pub fn dropout(&self, x: &Tensor, rate: f64) -> Result<Tensor> {
        if rate != 0.0 && self.is_training() { x.dropout(rate, &self.key()?) } else { Ok(x.clone()) }
    }

    /// The sequences that `rows` holds end to end, if the layer is inside one that joins them, such as
    /// [`with_array`](crate::with_array). A layer that mixes rows must keep these apart.
    pub fn sequences(&self, rows: &Tensor) -> Result<Option<Ragged>> {
        let Some(lengths) = self.lengths else { return Ok(None) };
        let changed = |error: Error| error.within("the rows are no longer those of the sequences that were joined");
        Ragged::from_parts(rows.clone(), lengths.clone()).map(Some).map_err(changed)
    }

    /// This pass, for an input whose rows form sequences of these lengths.
    pub(crate) fn over<'b>(&self, lengths: Option<&'b Lengths>) -> Pass<'b>
    where
        'a: 'b,
    {
        Pass { lengths, ..*self }
    }

    pub(crate) fn lengths(&self) -> Option<&'a Lengths> {
        self.lengths
    }

    /// Whether only the form of the output is wanted, to initialize the next layer.
    pub fn is_sample(&self) -> bool {
        self.run.is_sample
    }

    /// The passes of the layer's children.
    pub fn children(&self) -> impl ExactSizeIterator<Item = Pass<'a>> + use<'a> {
        let parent = *self;
        let run = self.run;
        let mut next_slot = self.first_slot + self.model.slots.len();
        self.model.children().iter().enumerate().map(move |(index, model)| {
            let first_slot = next_slot;
            if !run.substitutes.is_empty() {
                next_slot += model.slot_count();
            }
            let number = if run.cache.is_some() { derive_seed(parent.number, index as u64) } else { 0 };
            Pass { model, first_slot, number, ..parent }
        })
    }

    /// The pass of one child.
    pub fn child(&self, index: usize) -> Result<Pass<'a>> {
        self.children().nth(index).ok_or_else(|| self.model.no_child(index))
    }

    /// The pass of the child that was [named](Model::named) so.
    pub fn child_named(&self, name: &str) -> Result<Pass<'a>> {
        let unknown = || self.model.lacks("child", name, self.model.child_names().into_iter());
        self.child(self.model.child_index(name).ok_or_else(unknown)?)
    }

    /// Runs the children of these names, each on the output of the one before.
    pub fn run<const N: usize>(&self, names: [&str; N], x: &Value) -> Result<Value> {
        let mut value = Cow::Borrowed(x);
        for name in names {
            value = Cow::Owned(self.child_named(name)?.forward(&value)?);
        }
        Ok(value.into_owned())
    }

    /// Runs the layer. A combinator calls this on its children's passes.
    pub fn forward(&self, x: &Value) -> Result<Value> {
        if self.recomputes() {
            return self.blame(self.forward_to_recompute(x));
        }
        self.blame(self.model.layer.forward(x, self).and_then(Value::dequantized))
    }

    /// Puts this layer's path on an error that no layer inside it caused. A layer that does the work of
    /// another in its [`Tail`](crate::Tail) reports that one's errors this way.
    pub(crate) fn blame<T>(&self, result: Result<T>) -> Result<T> {
        let failed = &self.run.failed;
        if result.is_ok() {
            failed.set(ptr::null());
        } else if failed.get().is_null() {
            failed.set(self.model);
        }
        result
    }
}

/// # Context
impl<'a> Pass<'a> {
    /// What the caller, or a layer further out, has given beside the input.
    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// This pass with another context, for running children in. Gradients flow through it as through an input.
    pub fn with_context<'b>(&self, context: &'b Context) -> Pass<'b>
    where
        'a: 'b,
    {
        Pass { context, lengths: context.lengths.as_ref().or(self.lengths), ..*self }
    }
}

impl fmt::Debug for Pass<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("layer", &self.model.name()).field("mode", self.run.mode).finish_non_exhaustive()
    }
}
