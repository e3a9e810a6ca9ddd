//! What a file holds, whether or not it can run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use crate::Port;

/// What [`inspect`](crate::inspect) finds. It prints as `sinew inspect` shows it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the standard that the file follows.
    pub opset: i64,
    /// The inputs, in the graph's order.
    pub inputs: Vec<Port>,
    /// The outputs, in the graph's order.
    pub outputs: Vec<Port>,
    /// How often each op occurs, in subgraphs and called functions too.
    pub ops: BTreeMap<String, usize>,
    /// The number of elements in the stored tensors.
    pub weights: usize,
    /// Every op, attribute and dtype that keeps the file from loading.
    pub unsupported: BTreeSet<String>,
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "ONNX opset {}, {} weights", self.opset, self.weights)?;
        for (title, ports) in [("inputs", &self.inputs), ("outputs", &self.outputs)] {
            writeln!(f, "\n{title}:")?;
            ports.iter().try_for_each(|port| writeln!(f, "  {port}"))?;
        }
        writeln!(f, "\nops:")?;
        self.ops.iter().try_for_each(|(op, count)| writeln!(f, "  {count:5} {op}"))?;
        if self.unsupported.is_empty() {
            return write!(f, "\nall are supported");
        }
        write!(f, "\nnot supported:")?;
        self.unsupported.iter().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}
