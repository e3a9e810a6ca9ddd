//! Running nodes in turn.

use std::cell::Cell;

use sinew_layers::cpu;
use sinew_ops_core::{DType, Device, Error, Key, Result, Tensor};

use crate::plan::{Block, Id, Item, Kernel, Node};

/// The values of one run.
pub(crate) struct Frame<'a> {
    /// The constants, the parameters and what follows from them alone.
    fixed: &'a [Option<Item>],
    pub(crate) computed: Vec<Option<Item>>,
    device: Device,
    /// Where random numbers come from in training.
    pub(crate) key: Option<Key>,
    draws: Cell<u64>,
}

impl<'a> Frame<'a> {
    /// A frame that can compute the values below `count`.
    pub(crate) fn new(fixed: &'a [Option<Item>], count: usize, device: Device) -> Self {
        Self { fixed, computed: vec![None; count], device, key: None, draws: Cell::new(0) }
    }

    pub(crate) fn get(&self, id: Id) -> Result<&Item> {
        let computed = self.computed.get(id).and_then(Option::as_ref);
        computed.or_else(|| self.fixed.get(id)?.as_ref()).ok_or_else(|| Error::invalid("a value was not computed"))
    }

    pub(crate) fn run(&mut self, block: &Block, inputs: Vec<Item>) -> Result<Vec<Item>> {
        if inputs.len() != block.inputs.len() {
            let problem = format!("a subgraph takes {} inputs, but gets {}", block.inputs.len(), inputs.len());
            return Err(Error::invalid(problem));
        }
        self.store(&block.inputs, inputs);
        for node in &block.nodes {
            let outputs = self.evaluate(node).map_err(|error| error.within(&node.label))?;
            self.store(&node.outputs, outputs);
            for &id in &node.expired {
                self.computed[id] = None;
            }
        }
        block.outputs.iter().map(|&id| self.get(id).cloned()).collect()
    }

    fn store(&mut self, ids: &[Id], items: Vec<Item>) {
        for (&id, item) in ids.iter().zip(items) {
            self.computed[id] = Some(item);
        }
    }

    pub(crate) fn evaluate(&mut self, node: &Node) -> Result<Vec<Item>> {
        let outputs = match &node.kernel {
            Kernel::One(kernel) => vec![Item::Tensor(kernel(&self.inputs(node))?)],
            Kernel::Many(kernel) => kernel(&self.inputs(node))?.into_iter().map(Item::Tensor).collect(),
            Kernel::Item(kernel) => vec![kernel(&self.inputs(node))?],
            Kernel::Control(control) => control.run(node, self)?,
        };
        if outputs.len() < node.outputs.len() {
            return Err(Error::invalid(format!("expected {} outputs, got {}", node.outputs.len(), outputs.len())));
        }
        Ok(outputs)
    }

    pub(crate) fn inputs<'b>(&'b self, node: &'b Node) -> Inputs<'b> {
        Inputs { frame: self, ids: &node.inputs }
    }
}

/// The inputs of a node, by position.
///
/// Shapes, and what is computed from them alone, stay on the host. Where one meets data, it is moved to the device.
pub(crate) struct Inputs<'a> {
    frame: &'a Frame<'a>,
    ids: &'a [Option<Id>],
}

impl Inputs<'_> {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn has(&self, position: usize) -> bool {
        matches!(self.ids.get(position), Some(Some(_)))
    }

    pub(crate) fn item(&self, position: usize) -> Result<&Item> {
        match self.ids.get(position) {
            Some(&Some(id)) => self.frame.get(id),
            _ => Err(Error::invalid(format!("input {position} is missing"))),
        }
    }

    /// The device that the node computes on.
    pub(crate) fn device(&self) -> Device {
        let device = self.frame.device;
        let is_there = |position| matches!(self.item(position), Ok(Item::Tensor(x)) if x.device() == device);
        if device == cpu() || (0..self.len()).any(is_there) { device } else { cpu() }
    }

    pub(crate) fn get(&self, position: usize) -> Result<Tensor> {
        let tensor = self.item(position)?.tensor()?;
        if tensor.device() == self.frame.device { Ok(tensor.clone()) } else { tensor.to_device(self.device()) }
    }

    pub(crate) fn maybe(&self, position: usize) -> Result<Option<Tensor>> {
        if self.has(position) { self.get(position).map(Some) } else { Ok(None) }
    }

    pub(crate) fn all(&self) -> Result<Vec<Tensor>> {
        (0..self.len()).map(|position| self.get(position)).collect()
    }

    /// The elements of an input that decides a shape.
    pub(crate) fn ints(&self, position: usize) -> Result<Vec<i64>> {
        self.item(position)?.tensor()?.concrete("onnx")?.cast(DType::I64)?.to_vec()
    }

    pub(crate) fn maybe_ints(&self, position: usize) -> Result<Option<Vec<i64>>> {
        if self.has(position) { self.ints(position).map(Some) } else { Ok(None) }
    }

    /// A list that was an attribute before it became an input.
    pub(crate) fn ints_or(&self, position: usize, attribute: &Option<Vec<i64>>) -> Result<Option<Vec<i64>>> {
        Ok(self.maybe_ints(position)?.or_else(|| attribute.clone()))
    }

    pub(crate) fn int(&self, position: usize) -> Result<i64> {
        self.item(position)?.tensor()?.concrete("onnx")?.cast(DType::I64)?.item()
    }

    pub(crate) fn int_or(&self, position: usize, default: i64) -> Result<i64> {
        if self.has(position) { self.int(position) } else { Ok(default) }
    }

    /// The elements of an input that is a setting. An absent one has none.
    pub(crate) fn floats(&self, position: usize) -> Result<Vec<f64>> {
        if !self.has(position) {
            return Ok(Vec::new());
        }
        self.item(position)?.tensor()?.concrete("onnx")?.cast(DType::F64)?.to_vec()
    }

    /// A key that no other draw of this run gets. Outside training it follows from `seed`.
    pub(crate) fn key(&self, seed: u64) -> Result<Key> {
        let draw = self.frame.draws.replace(self.frame.draws.get() + 1);
        match &self.frame.key {
            Some(key) => key.fold_in(draw),
            None => Key::new(seed, self.frame.device)?.fold_in(draw),
        }
    }
}
