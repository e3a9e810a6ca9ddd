//! Saving and loading: what sinew's own format and Thinc's have in common.

mod agreement;
mod attrs_json;
mod msgpack;
mod own;
mod thinc;
mod weights;

use sinew_ops_core::Tensor;

pub use self::weights::LoadReport;
use crate::model::put;
use crate::{Attr, Error, Model, Result};

/// What a file holds about one layer.
struct Saved {
    dims: Vec<(String, Option<usize>)>,
    attrs: Vec<(String, Attr)>,
    /// Each leads down from this layer.
    refs: Vec<(String, Option<Vec<usize>>)>,
    params: Vec<(String, Option<Tensor>)>,
}

impl Saved {
    fn restore(self, layer: &mut Model) -> Result<()> {
        for (name, value) in self.dims {
            value.map(|value| layer.set_dim(&name, value)).transpose()?;
        }
        layer.restore_attrs(self.attrs)?;
        for (name, route) in self.refs {
            put(&mut layer.refs, name.into(), route);
        }
        layer.layer.check(layer)?;
        if let Some(name) = layer.param_names().find(|name| self.params.iter().all(|(saved, _)| saved != name)) {
            return Err(Error::invalid(format!("the parameter `{name}` is missing")));
        }
        for (name, value) in self.params {
            let index = layer.slot_index(&name)?;
            (layer.slots[index].value, layer.slots[index].grad) = (None, None);
            value.map(|value| layer.set_param(&name, value)).transpose()?;
        }
        Ok(())
    }
}

impl Model {
    /// Restores the layer at each route from what `read` finds for its position in `routes`, or else changes nothing.
    fn restore(&mut self, routes: &[Vec<usize>], mut read: impl FnMut(usize, &Model) -> Result<Saved>) -> Result<()> {
        let misfit = |route: &[usize], error: Error| self.locate(route, error.within("the saved layer doesn't fit"));
        let mut saved = Vec::new();
        for (position, route) in routes.iter().enumerate() {
            saved.push(read(position, self.follow(route)).map_err(|error| misfit(route, error))?);
        }
        // Children go first, so that a wrong width is blamed on its layer, not on a chain that only reports it.
        let mut restored = self.clone();
        for (route, saved) in routes.iter().zip(saved).rev() {
            saved.restore(restored.follow_mut(route)).map_err(|error| misfit(route, error))?;
        }
        *self = restored;
        Ok(())
    }

    /// The way to every layer, breadth first.
    pub(crate) fn routes(&self) -> Vec<Vec<usize>> {
        let (mut routes, mut next) = (vec![Vec::new()], 0);
        while let Some(route) = routes.get(next).cloned() {
            routes.extend((0..self.follow(&route).children.len()).map(|index| [&route[..], &[index]].concat()));
            next += 1;
        }
        routes
    }
}
