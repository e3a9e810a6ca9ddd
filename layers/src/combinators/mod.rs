//! The layers that arrange other layers.

pub(crate) mod add;
mod bidirectional;
pub(crate) mod chain;
mod concatenate;
mod map_list;
pub(crate) mod noop;
mod recompute;
pub(crate) mod residual;
mod resizable;
mod siamese;
mod tuplify;
mod uniqued;
pub(crate) mod with_array;
pub(crate) mod with_cpu;
mod with_flatten;
mod with_getitem;
mod with_reshape;
mod with_sequences;

pub use self::add::add;
pub use self::bidirectional::{bidirectional, bidirectional_with};
pub use self::chain::{chain, clone};
pub use self::concatenate::concatenate;
pub use self::map_list::map_list;
pub use self::noop::{noop, noop_holding};
pub use self::recompute::recompute;
pub use self::residual::residual;
pub use self::resizable::{resizable, resizable_with, resize, resize_weights};
pub use self::siamese::siamese;
pub use self::tuplify::tuplify;
pub use self::uniqued::uniqued;
pub use self::with_array::{with_array, with_array_padded, with_array2d, with_array2d_padded};
pub use self::with_cpu::with_cpu;
pub use self::with_flatten::{with_flatten, with_flatten_v1};
pub use self::with_getitem::with_getitem;
pub use self::with_reshape::with_reshape;
pub use self::with_sequences::{with_list, with_padded, with_ragged};
use crate::{Init, Layer, Model, Result, Value};

/// Several layers: a tuple of up to twelve models and builders, or an array or vector of one type.
///
/// A combinator of your own hands them to [`Model::with_children`]. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a group of layers",
    note = "give a tuple, an array or a vector of models or builders: `chain((relu(32), softmax(None)))`"
)]
pub trait Layers: sealed::IntoModels {}

impl<T: sealed::IntoModels> Layers for T {}

mod sealed {
    pub trait IntoModels {
        fn into_models(self) -> Vec<crate::Model>;
    }
}

impl<T: Into<Model>> sealed::IntoModels for Vec<T> {
    fn into_models(self) -> Vec<Model> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Model>, const N: usize> sealed::IntoModels for [T; N] {
    fn into_models(self) -> Vec<Model> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Into<Model>, $($rest: Into<Model>),*> sealed::IntoModels for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn into_models(self) -> Vec<Model> {
                let ($first, $($rest),*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

/// A layer around one child, which has all of that child's dimensions.
fn wrapper(name: &'static str, layer: impl Layer, child: Model) -> Model {
    let mut model = Model::built_in(name, layer, &[]);
    model.dims = child.dims.clone();
    model.with_wrapped(child)
}

/// A layer around one child, which has that child's `nO` and `nI` even if they will never be set.
fn width_wrapper(name: &'static str, layer: impl Layer, child: Model) -> Model {
    let model =
        Model::built_in(name, layer, &[]).with_dim("nO", child.maybe_dim("nO")).with_dim("nI", child.maybe_dim("nI"));
    model.with_wrapped(child)
}

/// Initializes the one child of `model`, and reports its dimensions.
fn init_wrapped(model: &mut Model, init: &mut Init, x: Option<Value>, y: Option<Value>) -> Result<()> {
    init.child(model, 0, x, y)?;
    for (name, value) in model.child(0)?.dims.clone() {
        model.report_dim(&name, value);
    }
    Ok(())
}

/// The sample input as `convert` makes it. An empty list tells nothing.
fn sample(init: &Init, convert: impl FnOnce(&Value) -> Result<Value>) -> Result<Option<Value>> {
    init.x().filter(|x| !x.is_empty_list()).as_ref().map(convert).transpose()
}

/// A layer that shows one input to all its children. As in Thinc, a first child of the same kind is extended instead.
fn side_by_side<L: Layer>(name: &'static str, layer: L, mut children: Vec<Model>) -> Model {
    if children.len() < 2 {
        return children.pop().unwrap_or_else(noop);
    }
    if children[0].downcast::<L>().is_some() {
        return children.remove(0).with_dim("nO", None).with_children(children);
    }
    let mut model = Model::built_in(name, layer, &[]).with_dim("nO", None);
    if children.iter().all(|child| child.has_dim("nI")) {
        model = model.with_dim("nI", None);
    }
    model.with_children(children)
}
