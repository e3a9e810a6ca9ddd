//! A layer with everything that it owns.

mod adapter;
mod attrs;
mod cast;
mod dims;
mod display;
mod freeze;
mod function;
mod lora;
mod names;
mod params;
mod place;
mod ties;
mod tree;
mod update;

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sinew_ops_core::Device;
use sinew_ops_cpu::cpu;

pub(crate) use self::cast::cast_checked;
pub use self::lora::Lora;
use self::names::Label;
pub use self::params::ShapeRule;
pub(crate) use self::params::Slot;
pub(crate) use self::place::Place;
pub(crate) use self::tree::{join, path_of};
pub use self::update::{Backprop, UpdateRule};
use crate::combinators::with_cpu::WithCpu;
use crate::layer::Function;
use crate::pass::Run;
use crate::setting::Setting;
use crate::{Attr, Error, FinalActivation, FromValue, Init, Layer, Mode, Pass, Result, Value};

pub(crate) type Name = Cow<'static, str>;
type InitFn = dyn Fn(&mut Model, &mut Init) -> Result<()> + Send + Sync;

/// A layer with its dimensions, attributes, parameters and children. A whole network is one `Model` too.
///
/// A clone is independent of the original. It is cheap, since parameters are copied only when one of the two
/// changes them.
#[derive(Clone)]
pub struct Model {
    name: Name,
    pub(crate) layer: Arc<dyn Layer>,
    pub(crate) init: Option<Arc<InitFn>>,
    pub(crate) dims: Vec<(Name, Option<usize>)>,
    pub(crate) attrs: Vec<(Name, Attr)>,
    /// The attributes that loading replaces.
    pub(crate) data_attrs: Vec<Name>,
    source: Option<Arc<str>>,
    /// The attributes that a built-in layer reads. Another layer may read any.
    pub(crate) settings: Option<&'static [Setting]>,
    /// Each leads down from this layer, by child number.
    pub(crate) refs: Vec<(Name, Option<Vec<usize>>)>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) children: Vec<Model>,
    /// One for each child. They belong to the parent, so that a child's replacement has its name.
    labels: Vec<Label>,
    /// The label that this layer asks for, until a parent takes it.
    pub(crate) label: Label,
    device: Option<Device>,
    frozen: bool,
    /// See [`recompute`](crate::recompute).
    pub(crate) recomputes: bool,
    pub(crate) dropout_seed: u64,
    lineage: Option<u64>,
}

impl Model {
    /// A layer that has nothing yet. The `with_*` methods declare the rest.
    pub fn new(name: impl Into<Cow<'static, str>>, layer: impl Layer) -> Self {
        Self {
            name: name.into(),
            layer: Arc::new(layer),
            init: None,
            dims: Vec::new(),
            attrs: Vec::new(),
            data_attrs: Vec::new(),
            source: None,
            settings: None,
            refs: Vec::new(),
            slots: Vec::new(),
            children: Vec::new(),
            labels: Vec::new(),
            label: Label::Position,
            device: None,
            frozen: false,
            recomputes: false,
            dropout_seed: 0,
            lineage: None,
        }
    }

    /// A layer that is just a [`forward`](Layer::forward) function.
    pub fn from_fn(
        name: impl Into<Cow<'static, str>>,
        forward: impl Fn(&Value, &Pass) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Function(forward))
    }

    /// A layer of this crate, which reads no attributes but `settings`.
    pub(crate) fn built_in(name: impl Into<Name>, layer: impl Layer, settings: &'static [Setting]) -> Self {
        Self { settings: Some(settings), ..Self::new(name, layer) }
    }

    /// A layer of this crate that is just a function, and reads no attributes.
    pub(crate) fn built_in_fn(
        name: &'static str,
        forward: impl Fn(&Value, &Pass) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self::built_in(name, Function(forward), &[])
    }

    /// The kind of layer, such as `"maxout"`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The layer, if it is an `L` of your own. Tell the built-in ones by their [`name`](Self::name).
    pub fn downcast<L: Layer>(&self) -> Option<&L> {
        (&*self.layer as &dyn Any).downcast_ref()
    }

    /// The output for `x`, with no dropout and nothing recorded.
    pub fn predict<Y: FromValue>(&self, x: impl Into<Value>) -> Result<Y> {
        self.predict_with(x, &Mode::predict())
    }

    /// The output for `x` in any mode. Nothing is recorded, so training a layer that keeps state, such as a batch
    /// norm, is an error.
    pub fn predict_with<Y: FromValue>(&self, x: impl Into<Value>, mode: &Mode) -> Result<Y> {
        output(Run::new(self, mode, &[]).finish_stateless(&x.into())?)
    }

    /// The layer that computes this model's output, found through chains and wrappers such as `with_array`.
    pub fn output_layer(&self) -> &Model {
        self.layer.output_child(self).and_then(|index| self.children.get(index)).map_or(self, Self::output_layer)
    }

    /// The softmax or sigmoid that the model ends in, which [`Mode::logits`] leaves out.
    pub fn final_activation(&self) -> Option<FinalActivation> {
        self.output_layer().layer.final_activation()
    }

    /// The device that the model is on: the CPU, unless it was initialized on another or moved. A new combinator
    /// is where its first such child is.
    pub fn device(&self) -> Device {
        self.placed_on().unwrap_or_else(cpu)
    }

    fn placed_on(&self) -> Option<Device> {
        self.device.or_else(|| self.children.iter().find_map(Self::placed_on))
    }

    /// Moves the parameters, their gradients and the state. After an error the model is as it was.
    pub fn to_device(&mut self, device: Device) -> Result<()> {
        let mut moved = self.clone();
        moved.move_to(device)?;
        *self = moved;
        Ok(())
    }

    fn move_to(&mut self, device: Device) -> Result<()> {
        self.device = Some(device);
        for tensor in self.slots.iter_mut().flat_map(|slot| [&mut slot.value, &mut slot.grad]).flatten() {
            *tensor = tensor.to_device(device)?;
        }
        let device = self.child_device(device);
        self.children.iter_mut().try_for_each(|child| child.move_to(device))
    }

    pub(crate) fn child_device(&self, own: Device) -> Device {
        if self.downcast::<WithCpu>().is_some() { cpu() } else { own }
    }

    #[cold]
    pub(crate) fn lacks<'a>(&self, what: &str, name: &str, known: impl Iterator<Item = &'a Name>) -> Error {
        let known = known.map(|name| &**name).collect::<Vec<_>>().join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        Error::invalid(format!("{} has no {what} `{name}`; it has {known}", self.name))
    }
}

/// A number that no other call returns. It is only ever compared, so no result depends on it.
fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn find<'a, T>(entries: &'a [(Name, T)], name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

pub(crate) fn put<T>(entries: &mut Vec<(Name, T)>, name: Name, value: T) {
    match entries.iter_mut().find(|(key, _)| *key == name) {
        Some((_, old)) => *old = value,
        None => entries.push((name, value)),
    }
}

pub(crate) fn output<Y: FromValue>(y: Value) -> Result<Y> {
    Y::from_value(y).map_err(|error| error.within("the model's output"))
}
