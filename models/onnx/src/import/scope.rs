//! What names mean at one place in a file.

use std::collections::HashMap;

use sinew_ops_core::{Error, Result};

use crate::plan::Id;
use crate::proto::{self, Attribute};

pub(super) struct Scope<'a, 'outer> {
    /// `None` is an input that the caller of a function left out.
    names: HashMap<&'a str, Option<Id>>,
    outer: Option<&'outer Scope<'a, 'outer>>,
    /// The attributes of the call, inside a function.
    pub(super) arguments: Vec<(&'a str, &'a Attribute)>,
    pub(super) opset: i64,
    /// How many subgraphs and calls lead here.
    pub(super) depth: usize,
}

impl<'a, 'outer> Scope<'a, 'outer> {
    /// That of the main graph or of a function, which sees no other names.
    pub(super) fn new(opset: i64, depth: usize) -> Self {
        Self { names: HashMap::new(), outer: None, arguments: Vec::new(), opset, depth }
    }

    /// That of a subgraph.
    pub(super) fn inside(outer: &'outer Scope<'a, 'outer>) -> Self {
        Self { outer: Some(outer), arguments: outer.arguments.clone(), ..Self::new(outer.opset, outer.depth + 1) }
    }

    pub(super) fn has_own(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub(super) fn define(&mut self, name: &'a str, id: Option<Id>) -> Result<()> {
        if !name.is_empty() && self.names.insert(name, id).is_some() {
            return Err(Error::invalid(format!("the value {name:?} is defined twice")));
        }
        Ok(())
    }

    /// The value of an input. An empty name leaves an optional one out.
    pub(super) fn input(&self, name: &str) -> Result<Option<Id>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&id), _) => Ok(id),
            (None, Some(outer)) => outer.input(name),
            (None, None) => Err(Error::invalid(format!(
                "the value {name:?} is used before anything defines it: the graph is cyclic, unsorted or incomplete"
            ))),
        }
    }

    pub(super) fn output(&self, name: &str) -> Result<Id> {
        self.input(name)?.ok_or_else(|| Error::invalid(format!("the output {name:?} has no value")))
    }

    /// The node's attributes, with those that refer to a call's replaced.
    pub(super) fn attributes(&self, node: &'a proto::Node) -> Vec<(&'a str, &'a Attribute)> {
        let resolve = |attribute: &'a Attribute| match &*attribute.ref_attr_name {
            "" => Some(attribute),
            wanted => self.arguments.iter().find(|(name, _)| *name == wanted).map(|&(_, given)| given),
        };
        node.attribute.iter().filter_map(|attribute| Some((&*attribute.name, resolve(attribute)?))).collect()
    }
}
