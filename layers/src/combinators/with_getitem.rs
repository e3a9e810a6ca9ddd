//! A layer over one item of a tuple.

use super::sample;
use super::tuplify::item;
use crate::setting::Setting;
use crate::{Init, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<usize>("idx")];

struct WithGetItem;

fn items(x: &Value, index: usize) -> Result<&[Value]> {
    match x {
        Value::Tuple(items) if index < items.len() => Ok(items),
        _ => Err(x.mismatch(format_args!("a tuple that has item {index}"))),
    }
}

impl Layer for WithGetItem {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let index = pass.attr("idx")?;
        let mut items = items(x, index)?.to_vec();
        items[index] = pass.child(0)?.forward(&items[index])?;
        Ok(Value::Tuple(items))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let index = model.attr("idx")?;
        init.child(model, 0, sample(init, |x| Ok(items(x, index)?[index].clone()))?, item(init.y(), index))
    }
}

/// Runs a layer on one item of a tuple, and leaves the others as they are.
pub fn with_getitem(index: usize, layer: impl Into<Model>) -> Model {
    Model::built_in("with_getitem", WithGetItem, SETTINGS).with_attr("idx", index).with_wrapped(layer)
}
