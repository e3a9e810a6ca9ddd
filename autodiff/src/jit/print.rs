//! A graph as text.

use std::collections::HashMap;
use std::fmt::{self, Debug, Display, Formatter};

use sinew_ops_core::internal::primitives::{Map, MapReduce};

use super::graph::{Graph, Value};

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Optimizing leaves gaps in the numbers, so values are numbered afresh in the order of their definitions.
        let constants = self.constants.iter().map(|(value, _)| value);
        let defined = self.inputs.iter().chain(constants).chain(self.nodes.iter().flat_map(|node| &node.outputs));
        let numbers: HashMap<Value, usize> = defined.copied().zip(0..).collect();
        let list = |values: &[Value], item: &dyn Fn(Value) -> String| {
            values.iter().map(|&value| item(value)).collect::<Vec<_>>().join(", ")
        };
        let name = |value: Value| format!("v{}", numbers[&value]);
        let typed = |value: Value| format!("{}: {}", name(value), self.metas[value]);

        writeln!(f, "fn({}) {{", list(&self.inputs, &typed))?;
        for (value, _) in &self.constants {
            writeln!(f, "    const {}", typed(*value))?;
        }
        for node in &self.nodes {
            write!(f, "    {} = ", list(&node.outputs, &typed))?;
            let inputs = || node.inputs.iter().map(|&input| name(input));
            if let Some(map) = node.op.downcast::<Map>() {
                write_map(f, map, inputs())?;
            } else if let Some(MapReduce { map, reduce }) = node.op.downcast() {
                write!(f, "{reduce:?} of ")?;
                write_map(f, map, inputs())?;
            } else {
                writeln!(f, "{:?} of {}", node.op, list(&node.inputs, &name))?;
            }
        }
        write!(f, "    return {}\n}}", list(&self.outputs, &name))
    }
}

fn write_map(f: &mut Formatter<'_>, map: &Map, mut tensors: impl Iterator<Item = String>) -> fmt::Result {
    let operands = map.scalars().filter_map(|scalar| scalar.map(|value| value.to_string()).or_else(|| tensors.next()));
    let bindings: Vec<_> = operands.enumerate().map(|(position, operand)| format!("x{position} = {operand}")).collect();
    writeln!(f, "map({}) {{", bindings.join(", "))?;
    map.program().to_string().lines().try_for_each(|line| writeln!(f, "        {line}"))?;
    writeln!(f, "    }}")
}

impl Debug for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
