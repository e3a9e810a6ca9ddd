//! Children, paths and references.

use std::borrow::Cow;
use std::{mem, ptr};

use super::{Model, find, put};
use crate::{Error, Layers, Result};

/// # The tree
///
/// A path is child numbers or [names](Self#names) joined by dots: `"1.0"` is the first child of the second child, and
/// `""` is the model itself. The name of a reference can stand for several of them.
impl Model {
    /// Adds a child.
    #[must_use]
    pub fn with_child(mut self, child: impl Into<Model>) -> Self {
        let mut child = child.into();
        self.labels.push(mem::take(&mut child.label));
        self.children.push(child);
        self
    }

    /// Adds several children.
    #[must_use]
    pub fn with_children(self, children: impl Layers) -> Self {
        children.into_models().into_iter().fold(self, Self::with_child)
    }

    /// The layers directly inside this one.
    pub fn children(&self) -> &[Model] {
        &self.children
    }

    /// The layers directly inside this one, for changing them.
    pub fn children_mut(&mut self) -> &mut [Model] {
        &mut self.children
    }

    /// One child.
    pub fn child(&self, index: usize) -> Result<&Model> {
        self.children.get(index).ok_or_else(|| self.no_child(index))
    }

    pub(crate) fn child_mut(&mut self, index: usize) -> Result<&mut Model> {
        self.child(index)?;
        Ok(&mut self.children[index])
    }

    /// The layer at a path.
    pub fn at(&self, path: &str) -> Result<&Model> {
        Ok(self.follow(&self.route(path)?))
    }

    /// The layer at a path, for changing it.
    pub fn at_mut(&mut self, path: &str) -> Result<&mut Model> {
        let route = self.route(path)?;
        Ok(self.follow_mut(&route))
    }

    /// Puts `new` at a path, and returns the layer that was there. Combinators above it that reported its widths
    /// report the new ones. A parameter that was [tied](Self::tie) to one that leaves keeps the value.
    pub fn replace(&mut self, path: &str, new: impl Into<Model>) -> Result<Model> {
        let (route, mut new) = (self.route(path)?, new.into());
        new.to_device(self.follow(&route).device())?;
        let before = (!self.ties().is_empty()).then(|| self.clone());
        for dim in ["nI", "nO"] {
            let old = self.follow(&route).maybe_dim(dim);
            for depth in (0..route.len()).rev() {
                let above = self.follow_mut(&route[..depth]);
                let reports = match dim {
                    "nO" => above.layer.output_child(above) == Some(route[depth]),
                    _ => route[depth] == 0,
                };
                if !reports || !above.slots.is_empty() || above.maybe_dim(dim) != old {
                    break;
                }
                above.overwrite_dim(dim, new.maybe_dim(dim));
            }
        }
        let mut old = mem::replace(self.follow_mut(&route), new);
        if let Some(before) = before {
            self.inherit_from(&before, &[])?;
            old.inherit_from(&before, &route)?;
        }
        Ok(old)
    }

    /// Every layer with its path of child numbers, depth first, a parent before its children.
    pub fn walk(&self) -> impl Iterator<Item = (String, &Model)> {
        let mut stack = vec![(String::new(), self)];
        std::iter::from_fn(move || {
            let (path, model) = stack.pop()?;
            stack.extend(model.children.iter().enumerate().rev().map(|(index, child)| (join(&path, index), child)));
            Some((path, model))
        })
    }

    /// Gives the layer at `path` a name that paths can use. `None` declares a reference that leads nowhere yet.
    pub fn set_ref<'p>(&mut self, name: impl Into<Cow<'static, str>>, path: impl Into<Option<&'p str>>) -> Result<()> {
        let route = path.into().map(|path| self.route(path)).transpose()?;
        put(&mut self.refs, name.into(), route);
        Ok(())
    }

    /// Each reference, with its path if it is set.
    pub fn refs(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.refs.iter().map(|(name, route)| (&**name, route.as_deref().map(path_of)))
    }

    pub(crate) fn route(&self, path: &str) -> Result<Vec<usize>> {
        let (mut route, mut model) = (Vec::new(), self);
        for part in path.split_terminator('.') {
            let steps = match (part.parse(), find(&model.refs, part)) {
                (Ok(index), _) => vec![index],
                (_, Some(Some(steps))) => steps.clone(),
                (_, Some(None)) => return Err(Error::invalid(format!("the reference `{part}` is not set"))),
                (_, None) => model.route_to_name(part).ok_or_else(|| model.no_name(part))?,
            };
            model = steps.iter().try_fold(model, |model, &index| model.child(index))?;
            route.extend(steps);
        }
        Ok(route)
    }

    pub(crate) fn follow(&self, route: &[usize]) -> &Model {
        route.iter().fold(self, |model, &index| &model.children[index])
    }

    pub(crate) fn follow_mut(&mut self, route: &[usize]) -> &mut Model {
        route.iter().fold(self, |model, &index| &mut model.children[index])
    }

    pub(crate) fn route_to(&self, target: *const Model) -> Option<Vec<usize>> {
        let through = |(index, child): (usize, &Model)| Some([vec![index], child.route_to(target)?].concat());
        if ptr::eq(self, target) { Some(Vec::new()) } else { self.children.iter().enumerate().find_map(through) }
    }

    /// Prefixes an error with a layer's path, and the names of the layers on the way to it.
    #[cold]
    pub(crate) fn locate(&self, route: &[usize], error: Error) -> Error {
        let (mut names, mut model) = (vec![self.name()], self);
        for child in route.iter().map_while(|&index| model.children.get(index).inspect(|child| model = child)) {
            names.push(child.name());
        }
        match route {
            [] => error.within(format!("layer {}", self.name)),
            _ => error.within(format!("layer {} ({})", path_of(route), names.join(" > "))),
        }
    }

    #[cold]
    fn no_name(&self, name: &str) -> Error {
        let references = self.refs.iter().map(|(name, _)| name);
        self.lacks("child or reference", name, self.child_names().into_iter().chain(references))
    }

    #[cold]
    pub(crate) fn no_child(&self, index: usize) -> Error {
        Error::invalid(format!("{} has no child {index}; it has {}", self.name, self.children.len()))
    }
}

pub(crate) fn path_of(route: &[usize]) -> String {
    route.iter().fold(String::new(), |path, index| join(&path, index))
}

pub(crate) fn join(path: &str, last: impl std::fmt::Display) -> String {
    if path.is_empty() { last.to_string() } else { format!("{path}.{last}") }
}
