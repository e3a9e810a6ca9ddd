//! Loading tensors by name, from a file that another library wrote.

use std::collections::BTreeSet;

use sinew_files::Archive;
use sinew_ops_core::{DType, Tensor};

use crate::model::cast_checked;
use crate::{Error, Model, Result};

/// What [`Model::load_weights`] could not pair up, by the names that the archive has or would have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "parameters may be missing; call `expect_complete`, or read the lists"]
#[non_exhaustive]
pub struct LoadReport {
    /// The tensors that the model has a place for, but the archive lacks. Those parameters are as they were.
    pub missing: Vec<String>,
    /// The archive's tensors that no parameter took.
    pub spare: Vec<String>,
}

impl LoadReport {
    /// An error that names the missing and spare tensors, if there are any.
    pub fn expect_complete(&self) -> Result<()> {
        let lists = [("missing", &self.missing), ("spare", &self.spare)];
        let lists = lists.iter().filter(|(_, names)| !names.is_empty());
        let problems: Vec<_> = lists.map(|(kind, names)| format!("{kind} tensors: {}", listed(names))).collect();
        if problems.is_empty() { Ok(()) } else { Err(Error::invalid(problems.join("; "))) }
    }
}

fn listed(names: &[String]) -> String {
    const LISTED: usize = 5;
    let mut parts: Vec<_> = names.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    if names.len() > LISTED {
        parts.push(format!("and {} more", names.len() - LISTED));
    }
    parts.join(", ")
}

/// # Other libraries' weights
impl Model {
    /// Sets each parameter and piece of state to the archive's tensor whose name `rename` gives for its
    /// [named path](Self::named_parameters). The model need not be initialized. A [tied](Self::tie) parameter
    /// is looked for under its owner's path alone.
    ///
    /// Floats are converted to the dtype of the value that they replace, or else to the [model's](Self::dtype), or else
    /// to `f32`. A tensor that doesn't fit is an error, and changes nothing.
    pub fn load_weights(&mut self, archive: &Archive, rename: impl Fn(&str) -> String) -> Result<LoadReport> {
        self.load_weights_with(archive, rename, |_, tensor| Ok(tensor))
    }

    /// As [`load_weights`](Self::load_weights), for a file that lays tensors out differently. `convert` gets each one
    /// with its named path, and may transpose it, for example.
    pub fn load_weights_with(
        &mut self,
        archive: &Archive,
        rename: impl Fn(&str) -> String,
        convert: impl Fn(&str, Tensor) -> Result<Tensor>,
    ) -> Result<LoadReport> {
        self.load_weights_in(Some(self.dtype().unwrap_or(DType::F32)), archive, rename, convert)
    }

    /// As [`load_weights_with`](Self::load_weights_with), but a parameter that has no value yet takes the dtype that
    /// `convert` gives. So weights in half precision can stay in their mapped file.
    pub fn load_weights_as_given(
        &mut self,
        archive: &Archive,
        rename: impl Fn(&str) -> String,
        convert: impl Fn(&str, Tensor) -> Result<Tensor>,
    ) -> Result<LoadReport> {
        self.load_weights_in(None, archive, rename, convert)
    }

    fn load_weights_in(
        &mut self,
        float: Option<DType>,
        archive: &Archive,
        rename: impl Fn(&str) -> String,
        convert: impl Fn(&str, Tensor) -> Result<Tensor>,
    ) -> Result<LoadReport> {
        let mut loaded = self.clone();
        let mut missing = Vec::new();
        let mut spare: BTreeSet<_> = archive.names().collect();
        for (path, place) in self.named_places() {
            if self.slot_at(&place).alias_of.is_some() {
                continue;
            }
            let name = rename(&path);
            if !archive.contains(&name) {
                missing.push(name);
                continue;
            }
            spare.remove(name.as_str());
            let layer = loaded.follow_mut(&place.route);
            let tensor = archive.tensor(&name, layer.device())?;
            let taken = convert(&path, tensor).and_then(|tensor| layer.take_weight(place.slot, tensor, float));
            taken.map_err(|error| error.within(format_args!("`{name}`")))?;
        }
        self.tied_paths().iter().try_for_each(|(alias, owner)| loaded.tie(alias, owner))?;
        *self = loaded;
        Ok(LoadReport { missing, spare: spare.into_iter().map(str::to_owned).collect() })
    }

    fn take_weight(&mut self, slot: usize, mut tensor: Tensor, float: Option<DType>) -> Result<()> {
        let name = self.slots[slot].name.clone();
        let old = self.slots[slot].value.as_ref().map(Tensor::dtype);
        if let Some(dtype) = old.or(float).filter(|dtype| dtype.is_float() && tensor.dtype().is_float()) {
            tensor = cast_checked(&tensor, dtype, &name)?;
        }
        if let Some(old) = old.filter(|&old| old != tensor.dtype()) {
            return Err(Error::argument(self.name(), &name, old, tensor.dtype()));
        }
        self.slots[slot].grad = None;
        self.set_param(&name, tensor)
    }
}
