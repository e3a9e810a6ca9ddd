//! Lists of tensors, which exporters use inside a graph.

use sinew_layers::cpu;
use sinew_ops_core::{Error, Result, Tensor};

use super::{ANY, Op, axis_in, one, size, sizes};
use crate::attributes::{Attributes, missing};
use crate::plan::{Item, Kernel};
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("SequenceEmpty", 0, |attributes| attributes.dtype("dtype").and_then(|_| list(|_| Ok(Vec::new())))),
    ("SequenceConstruct", ANY, |_| list(|inputs| inputs.all())),
    ("SequenceLength", 1, |_| one(|inputs| Tensor::new(items(inputs)?.len() as i64, cpu()))),
    ("SequenceAt", 2, |_| one(at)),
    ("SequenceInsert", 3, |_| list(insert)),
    ("SequenceErase", 2, |_| list(erase)),
    ("SplitToSequence", 2, split),
    ("ConcatFromSequence", 1, concat),
];

fn list(kernel: impl Fn(&Inputs) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::Item(Box::new(move |inputs| Ok(Item::Sequence(kernel(inputs)?.into())))))
}

/// The sequence that is the first input.
fn items<'a>(inputs: &'a Inputs) -> Result<&'a [Tensor]> {
    match inputs.item(0)? {
        Item::Sequence(items) => Ok(items),
        Item::Tensor(_) => Err(Error::invalid("expected a sequence, got a tensor")),
    }
}

fn position(given: i64, len: usize) -> Result<usize> {
    axis_in(given, len).map_err(|_| Error::invalid(format!("position {given} lies outside the sequence")))
}

fn at(inputs: &Inputs) -> Result<Tensor> {
    let items = items(inputs)?;
    Ok(items[position(inputs.int(1)?, items.len())?].clone())
}

fn insert(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let mut items = items(inputs)?.to_vec();
    let given = inputs.int_or(2, items.len() as i64)?;
    items.insert(position(given, items.len() + usize::from(given >= 0))?, inputs.get(1)?);
    Ok(items)
}

fn erase(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let mut items = items(inputs)?.to_vec();
    items.remove(position(inputs.int_or(1, -1)?, items.len())?);
    Ok(items)
}

fn split(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 0)?;
    let keeps_axis = attributes.flag("keepdims", true)?;
    list(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        match inputs.maybe(1)? {
            Some(given) if given.rank() > 0 => x.split(sizes("split", &inputs.ints(1)?)?, axis),
            None if !keeps_axis => x.unstack(axis),
            _ => {
                let (total, part) = (x.shape()[axis], size("split", inputs.int_or(1, 1)?)?.max(1));
                (0..total).step_by(part).map(|start| x.narrow(axis, start, part.min(total - start))).collect()
            }
        }
    })
}

fn concat(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    let adds_axis = attributes.flag("new_axis", false)?;
    one(move |inputs| {
        let items = items(inputs)?;
        let device = items.iter().map(Tensor::device).find(|&device| device != cpu()).unwrap_or(cpu());
        let items = items.iter().map(|item| item.to_device(device)).collect::<Result<Vec<_>>>()?;
        let axis = axis_in(axis, items.first().map_or(1, Tensor::rank) + usize::from(adds_axis))?;
        if adds_axis { Tensor::stack(&items, axis) } else { Tensor::concat(&items, axis) }
    })
}
