//! Printing a model as a tree.

use std::fmt;

use super::{Label, Model};

/// One line for each layer, with its name if it was given one, the dimensions that are set and the number of its own
/// parameters.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tree(f, 0)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tree(f, 0)
    }
}

impl Model {
    fn write_tree(&self, f: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        f.write_str(&self.name)?;
        for (name, value) in self.dims().filter_map(|(name, value)| Some((name, value?))) {
            write!(f, " {name}={value}")?;
        }
        match self.slots.iter().flat_map(|slot| &slot.value).map(|value| value.len()).sum::<usize>() {
            0 => {}
            count => write!(f, " ({count} parameters{})", if self.frozen { ", frozen" } else { "" })?,
        }
        self.children.iter().zip(&self.labels).try_for_each(|(child, label)| {
            write!(f, "\n{}", "  ".repeat(depth + 1))?;
            if let Label::Named(name) = label
                && *name != child.name
            {
                write!(f, "{name}: ")?;
            }
            child.write_tree(f, depth + 1)
        })
    }
}
