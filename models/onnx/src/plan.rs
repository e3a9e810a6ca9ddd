//! A graph in the form that runs: numbered values, and nodes whose attributes have been read.

use std::sync::Arc;

use sinew_ops_core::{Error, Result, Tensor};

use crate::Port;
use crate::ops::control::Control;
use crate::passes::Meaning;
use crate::run::Inputs;

/// The number of a value. All subgraphs share one numbering, so they read outer values as they read their own.
pub(crate) type Id = usize;

/// What a value holds.
#[derive(Clone)]
pub(crate) enum Item {
    Tensor(Tensor),
    Sequence(Arc<[Tensor]>),
}

impl Item {
    pub(crate) fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Sequence(_) => Err(Error::invalid("expected a tensor, got a sequence")),
        }
    }
}

type Function<T> = Box<dyn Fn(&Inputs) -> Result<T> + Send + Sync>;

/// What computes a node's outputs.
pub(crate) enum Kernel {
    One(Function<Tensor>),
    Many(Function<Vec<Tensor>>),
    Item(Function<Item>),
    Control(Box<Control>),
}

pub(crate) struct Node {
    /// The op and the node's name, for errors.
    pub(crate) label: String,
    pub(crate) kernel: Kernel,
    /// What the passes know about the op.
    pub(crate) meaning: Meaning,
    pub(crate) inputs: Vec<Option<Id>>,
    pub(crate) outputs: Vec<Id>,
    /// The subgraphs of a control op.
    pub(crate) blocks: Vec<Block>,
    /// The values that nothing needs after this node. Their memory serves the next ones.
    pub(crate) expired: Vec<Id>,
}

impl Node {
    pub(crate) fn new(label: String, kernel: Kernel, inputs: Vec<Option<Id>>, outputs: Vec<Id>) -> Self {
        Self { label, kernel, meaning: Meaning::Other, inputs, outputs, blocks: Vec::new(), expired: Vec::new() }
    }

    /// Its inputs, and every value that its subgraphs read.
    pub(crate) fn reads(&self) -> Vec<Id> {
        let mut reads: Vec<Id> = self.inputs.iter().flatten().copied().collect();
        for block in &self.blocks {
            reads.extend(block.nodes.iter().flat_map(Self::reads));
            reads.extend(&block.outputs);
        }
        reads
    }
}

/// A graph or a subgraph.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) inputs: Vec<Id>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<Id>,
    /// What the file declares about the outputs.
    pub(crate) ports: Vec<Port>,
}

pub(crate) struct Plan {
    pub(crate) value_count: usize,
    pub(crate) constants: Vec<(Id, Tensor)>,
    /// The name of each parameter in the model.
    pub(crate) parameters: Vec<(Id, String)>,
    /// The nodes that read only constants and parameters, and so run only when a parameter has changed.
    pub(crate) prelude: Block,
    pub(crate) main: Block,
}
