//! The names of children, and the paths of parameters that follow from them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use sinew_ops_core::Tensor;

use super::attrs::Refused;
use super::{Model, Name, Place, join};
use crate::Result;

/// What a child adds to a named path.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Label {
    #[default]
    Position,
    Named(Name),
    /// Nothing: its parameters and children count as its parent's.
    Inline,
}

/// # Names
///
/// A child goes by its position unless it is [`named`](Self::named). A parameter's *named path* is the names that lead
/// to it, such as `"encoder.hidden.W"`. Wrappers, such as `residual` or a dense layer's `dropout`, are left out of it.
///
/// Every path has one meaning. So a child keeps its position if a sibling before it has its name, and a wrapper is
/// not left out if the layer inside has children that go by position.
impl Model {
    /// Gives this layer its name in the model that it is put into. Replacing it there keeps the name.
    ///
    /// A name that [cannot be part of a path](Self::is_valid_name) is an error once the layer is initialized or run.
    #[must_use]
    pub fn named(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        let name = name.into();
        if Self::is_valid_name(&name) {
            self.label = Label::Named(name);
        } else {
            let message = format!("{name:?} cannot name a layer: it is empty, is a number or has a dot");
            self.layer = Arc::new(Refused(message));
        }
        self
    }

    /// Whether `name` can be part of a path: it is not empty, is no number and has no dot.
    pub fn is_valid_name(name: &str) -> bool {
        !name.is_empty() && !name.contains('.') && name.parse::<usize>().is_err()
    }

    /// Leaves this layer out of named paths, so that what it holds counts as its parent's.
    #[must_use]
    pub fn inline(self) -> Self {
        Self { label: Label::Inline, ..self }
    }

    /// Adds a child that this layer only wraps. The wrapper takes its name, so its named paths stay as they are.
    #[must_use]
    pub fn with_wrapped(mut self, child: impl Into<Model>) -> Self {
        let mut child = child.into();
        self.label = mem::replace(&mut child.label, Label::Inline);
        self.with_child(child)
    }

    /// Every parameter and piece of state that has a value, with its named path, depth first. A
    /// [tied](Self::tie) one is listed once.
    ///
    /// ```
    /// use sinew_layers::{Init, chain, linear, relu};
    ///
    /// let hidden = relu(8).inputs(4).dropout(0.2).named("hidden");
    /// let mut model = chain((hidden, linear(2).inputs(8)));
    /// model.initialize(Init::new())?;
    /// assert!(model.named_parameters().map(|(path, _)| path).eq(["hidden.W", "hidden.b", "1.W", "1.b"]));
    /// # Ok::<(), sinew_layers::Error>(())
    /// ```
    pub fn named_parameters(&self) -> impl Iterator<Item = (String, &Tensor)> {
        let places = self.named_places().into_iter();
        places.filter_map(|(path, place)| Some((path, self.slot_at(&place).value.as_ref()?)))
    }

    /// The parameter or piece of state at a path, such as `"hidden.W"` or `"0.0.W"`.
    pub fn param_at(&self, path: &str) -> Result<&Tensor> {
        self.slot_at(&self.holder(self.place(path)?)?).value()
    }

    pub(crate) fn named_places(&self) -> Vec<(String, Place)> {
        let mut places = Vec::new();
        let mut add_slots = |path: &str, route: &[usize], layer: &Model| {
            for (index, slot) in layer.slots.iter().enumerate() {
                places.push((join(path, &slot.name), Place { route: route.to_vec(), slot: index }));
            }
        };
        self.visit_named("", &[], &mut add_slots);
        places
    }

    /// The named path and the route of each layer that has such a path, depth first.
    pub(crate) fn named_routes(&self) -> Vec<(String, Vec<usize>)> {
        let mut routes = Vec::new();
        self.visit_named("", &[], &mut |path, route, _| routes.push((path.to_owned(), route.to_vec())));
        routes.retain(|(path, _)| !path.is_empty());
        routes
    }

    fn visit_named(&self, path: &str, route: &[usize], visit: &mut impl FnMut(&str, &[usize], &Model)) {
        visit(path, route, self);
        for (index, label) in self.scope().labels.iter().enumerate() {
            let path = match label {
                Label::Position => join(path, index),
                Label::Named(name) => join(path, name),
                Label::Inline => path.to_owned(),
            };
            self.children[index].visit_named(&path, &[route, &[index]].concat(), visit);
        }
    }

    pub(crate) fn place(&self, path: &str) -> Result<Place> {
        let (layer_path, name) = path.rsplit_once('.').unwrap_or(("", path));
        let mut route = self.route(layer_path)?;
        route.extend(self.follow(&route).route_to_param(name));
        let slot = self.follow(&route).slot_index(name).map_err(|error| self.locate(&route, error))?;
        Ok(Place { route, slot })
    }

    /// The position of the child of this name.
    pub(crate) fn child_index(&self, name: &str) -> Option<usize> {
        self.labels.iter().position(|label| matches!(label, Label::Named(own) if own == name))
    }

    /// The way to the inline layer that has this parameter. It is empty if this layer has it, or none does.
    fn route_to_param(&self, name: &str) -> Vec<usize> {
        self.find_inline(&|layer| layer.param_names().any(|own| own == name).then(Vec::new)).unwrap_or_default()
    }

    /// The way to the layer of this name, which may lie inside inline children.
    pub(super) fn route_to_name(&self, name: &str) -> Option<Vec<usize>> {
        self.find_inline(&|layer| layer.child_index(name).map(|index| vec![index]))
    }

    /// The names that can follow this layer's in a path.
    pub(crate) fn child_names(&self) -> Vec<&Name> {
        let mut names = Vec::from_iter(self.scope().names);
        names.retain(|name| self.route_to_name(name).is_some());
        names.sort();
        names
    }

    /// The first route that `find` gives, from this layer or from an inline one inside it.
    fn find_inline(&self, find: &dyn Fn(&Model) -> Option<Vec<usize>>) -> Option<Vec<usize>> {
        find(self).or_else(|| {
            let mut inline = self.scope().labels.into_iter().enumerate().filter(|(_, label)| *label == Label::Inline);
            inline.find_map(|(index, _)| Some([vec![index], self.children[index].find_inline(find)?].concat()))
        })
    }

    fn scope(&self) -> Scope<'_> {
        let mut scope = Scope { labels: self.labels.clone(), names: HashSet::new() };
        for (index, label) in self.labels.iter().enumerate() {
            if matches!(label, Label::Named(name) if !scope.names.insert(name)) {
                scope.labels[index] = Label::Position;
            }
        }
        scope.names.extend(self.slots.iter().map(|slot| &slot.name));
        for (index, _) in self.labels.iter().enumerate().filter(|(_, label)| **label == Label::Inline) {
            let inner = self.children[index].scope();
            if inner.labels.contains(&Label::Position) || !inner.names.is_disjoint(&scope.names) {
                scope.labels[index] = Label::Position;
            } else {
                scope.names.extend(inner.names);
            }
        }
        scope
    }
}

/// What one layer's path can be followed by.
struct Scope<'a> {
    /// The children's labels, with a position for each that would be ambiguous.
    labels: Vec<Label>,
    /// The names of parameters and children, with those of inline children.
    names: HashSet<&'a Name>,
}
