//! Parameters, their gradients, and state.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use sinew_ops_core::Tensor;

use super::{Model, Name};
use crate::{Error, Init, Initializer, Result};

/// The place of one parameter or piece of state.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) name: Name,
    shape: ShapeRule,
    pub(crate) initializer: Initializer,
    pub(crate) trainable: bool,
    pub(crate) value: Option<Tensor>,
    pub(crate) grad: Option<Tensor>,
    pub(super) frozen: bool,
    /// The token of the [tie](super::ties) through which it reads another's value.
    pub(crate) alias_of: Option<u64>,
    /// The tokens of the ties through which others read its value.
    pub(super) owns: Vec<u64>,
    /// See [`Model::parameter_keys`].
    pub(super) key: Option<u64>,
}

/// How a parameter's shape follows from its layer's dimensions. An array of their names converts into one.
#[derive(Clone)]
pub struct ShapeRule(Rule);

#[derive(Clone)]
enum Rule {
    Dims(Arc<[&'static str]>),
    Computed(Arc<ShapeFn>),
}

type ShapeFn = dyn Fn(&Model) -> Result<Vec<usize>> + Send + Sync;

impl ShapeRule {
    /// A shape that takes some arithmetic.
    pub fn from_fn(shape: impl Fn(&Model) -> Result<Vec<usize>> + Send + Sync + 'static) -> Self {
        Self(Rule::Computed(Arc::new(shape)))
    }
}

impl<const N: usize> From<[&'static str; N]> for ShapeRule {
    fn from(dims: [&'static str; N]) -> Self {
        Self(Rule::Dims(Arc::new(dims)))
    }
}

impl Slot {
    pub(crate) fn value(&self) -> Result<&Tensor> {
        self.value.as_ref().ok_or_else(|| match self.alias_of {
            Some(_) => self.tied_elsewhere(),
            None => Error::invalid(format!("`{}` has no value yet: initialize or load the model first", self.name)),
        })
    }

    #[cold]
    pub(super) fn tied_elsewhere(&self) -> Error {
        Error::invalid(format!(
            "`{}` is tied to another parameter: use a model that holds both, or `untie` it",
            self.name
        ))
    }

    /// Whatever value it gets next is a new parameter to an optimizer.
    pub(super) fn forget(&mut self) {
        self.value = None;
        self.grad = None;
        self.key = None;
    }

    fn is_trained(&self) -> bool {
        self.trainable && !self.frozen
    }
}

/// # Parameters
///
/// These methods are about one layer; [`at`](Self::at) reaches the others. State, such as running statistics, is
/// read, set and saved like a parameter, but is never trained.
impl Model {
    /// Declares a parameter.
    #[must_use]
    pub fn with_param(
        self,
        name: impl Into<Cow<'static, str>>,
        shape: impl Into<ShapeRule>,
        initializer: Initializer,
    ) -> Self {
        self.with_slot(name.into(), shape.into(), initializer, true)
    }

    /// Declares a piece of state. It may have any dtype.
    #[must_use]
    pub fn with_state(
        self,
        name: impl Into<Cow<'static, str>>,
        shape: impl Into<ShapeRule>,
        initializer: Initializer,
    ) -> Self {
        self.with_slot(name.into(), shape.into(), initializer, false)
    }

    fn with_slot(mut self, name: Name, shape: ShapeRule, initializer: Initializer, trainable: bool) -> Self {
        self.slots.retain(|slot| slot.name != name);
        self.slots.push(Slot {
            name,
            shape,
            initializer,
            trainable,
            value: None,
            grad: None,
            frozen: self.frozen,
            alias_of: None,
            owns: Vec::new(),
            key: None,
        });
        self
    }

    /// The names of the parameters and the state.
    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().map(|slot| &*slot.name)
    }

    /// A parameter's value.
    pub fn param(&self, name: &str) -> Result<&Tensor> {
        self.slots[self.slot_index(name)?].value()
    }

    /// The shape that the layer's dimensions give a parameter.
    pub fn param_shape(&self, name: &str) -> Result<Vec<usize>> {
        match &self.slots[self.slot_index(name)?].shape.0 {
            Rule::Dims(dims) => dims.iter().map(|dim| self.dim(dim)).collect(),
            Rule::Computed(shape) => shape(self),
        }
    }

    /// Sets a parameter, and any unset dimension that is one of its axes. A value that doesn't fit is an error.
    pub fn set_param(&mut self, name: &str, value: Tensor) -> Result<()> {
        let index = self.slot_index(name)?;
        if self.slots[index].alias_of.is_some() {
            return Err(Error::invalid(format!(
                "`{name}` is tied to another parameter, so it takes no value of its own"
            )));
        }
        if self.slots[index].trainable {
            value.meta().expect_float(self.name(), name)?;
        }
        let dims = match &self.slots[index].shape.0 {
            Rule::Dims(dims) if dims.len() == value.rank() => dims.clone(),
            _ => Arc::default(),
        };
        let size = |(dim, &given)| self.maybe_dim(dim).unwrap_or(given);
        let shape: Vec<_> = match &*dims {
            [] => self.param_shape(name)?,
            dims => dims.iter().copied().zip(value.shape()).map(size).collect(),
        };
        if value.shape() != shape {
            return Err(Error::argument(self.name(), name, format_args!("shape {shape:?}"), value.shape()));
        }
        self.slots[index].value = Some(value.to_device(self.device())?);
        dims.iter().zip(shape).try_for_each(|(dim, size)| self.set_dim(dim, size))
    }

    /// Changes how a parameter is drawn.
    pub fn set_initializer(&mut self, name: &str, initializer: Initializer) -> Result<()> {
        let index = self.slot_index(name)?;
        self.slots[index].initializer = initializer;
        Ok(())
    }

    /// The sum of a parameter's gradients since the last update, or `None` if there has been none. For an `f16`
    /// parameter, a loss leaves it in `f32`.
    pub fn grad(&self, name: &str) -> Result<Option<&Tensor>> {
        Ok(self.slots[self.slot_index(name)?].grad.as_ref())
    }

    /// Replaces a parameter's gradient. That of a half-precision one may be `f32`.
    pub fn set_grad(&mut self, name: &str, gradient: Tensor) -> Result<()> {
        let index = self.slot_index(name)?;
        let like = self.slots[index].value()?.meta();
        if *gradient.meta() != like.with_dtype(like.dtype.computed_in()) {
            gradient.meta().expect_like("set_grad", name, like)?;
        }
        self.slots[index].grad = Some(gradient);
        Ok(())
    }

    /// The number of elements in the parameters and state of this layer and all inside it.
    pub fn param_count(&self) -> usize {
        let own: usize = self.slots.iter().flat_map(|slot| &slot.value).map(Tensor::len).sum();
        own + self.children.iter().map(Self::param_count).sum::<usize>()
    }

    /// Whether every parameter of this layer and all inside it has a value.
    pub fn is_initialized(&self) -> bool {
        let is_set = |slot: &Slot| slot.value.is_some() || slot.alias_of.is_some();
        self.slots.iter().all(is_set) && self.children.iter().all(Self::is_initialized)
    }

    /// Forgets the parameters of this layer and all inside it, so that `initialize` draws new ones.
    pub fn reset(&mut self) {
        self.lineage = None;
        self.slots_mut().into_iter().for_each(|(slot, _)| slot.forget());
    }

    /// An error unless each parameter that has a value has the shape that its rule gives.
    pub(super) fn expect_shapes(&self) -> Result<()> {
        for (name, value) in self.slots.iter().filter_map(|slot| Some((&slot.name, slot.value.as_ref()?))) {
            let shape = self.param_shape(name)?;
            if value.shape() != shape {
                return Err(Error::invalid(format!(
                    "`{name}` would need shape {shape:?}, but has {:?}",
                    value.shape()
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn draw_missing(&mut self, init: &mut Init) -> Result<()> {
        for index in 0..self.slots.len() {
            if let Slot { name, initializer, value: None, alias_of: None, .. } = self.slots[index].clone() {
                let value = init.draw(&initializer, &self.param_shape(&name)?)?;
                self.set_param(&name, value)?;
            }
        }
        Ok(())
    }

    pub(crate) fn slot_index(&self, name: &str) -> Result<usize> {
        let names = || self.slots.iter().map(|slot| &slot.name);
        names().position(|known| known == name).ok_or_else(|| self.lacks("parameter", name, names()))
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.slots.len() + self.children.iter().map(Self::slot_count).sum::<usize>()
    }

    /// Every slot in the model, depth first, and whether it is trained.
    pub(crate) fn all_slots(&self) -> Vec<(&Slot, bool)> {
        fn list<'a>(model: &'a Model, all: &mut Vec<(&'a Slot, bool)>) {
            all.extend(model.slots.iter().map(|slot| (slot, slot.is_trained())));
            model.children.iter().for_each(|child| list(child, all));
        }
        let frozen_owners = self.frozen_owners();
        let mut all = Vec::with_capacity(self.slot_count());
        list(self, &mut all);
        frozen_owners.into_iter().for_each(|id| all[id].1 = false);
        all
    }

    /// As [`all_slots`](Self::all_slots).
    pub(crate) fn slots_mut(&mut self) -> Vec<(&mut Slot, bool)> {
        fn list<'a>(Model { slots, children, .. }: &'a mut Model, all: &mut Vec<(&'a mut Slot, bool)>) {
            for slot in slots {
                let trained = slot.is_trained();
                all.push((slot, trained));
            }
            children.iter_mut().for_each(|child| list(child, all));
        }
        let frozen_owners = self.frozen_owners();
        let mut all = Vec::with_capacity(self.slot_count());
        list(self, &mut all);
        frozen_owners.into_iter().for_each(|id| all[id].1 = false);
        all
    }
}

impl fmt::Debug for ShapeRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Rule::Dims(dims) => write!(f, "ShapeRule({dims:?})"),
            Rule::Computed(_) => f.write_str("ShapeRule(a function)"),
        }
    }
}
