//! What is remembered about a model.

use std::collections::BTreeMap;

use super::State;

/// All of an optimizer that changes in training.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// The position in the schedules.
    pub(crate) steps: u64,
    pub(crate) states: BTreeMap<usize, State>,
    /// The [lineage](crate::Model::lineage) of the model that the states are about, once one has been seen.
    pub(crate) model: Option<u64>,
    /// The [key](crate::Model::parameter_keys) of the parameter that each id stood for when the model was last seen.
    pub(crate) keys: Vec<u64>,
}

impl Memory {
    /// The state of the parameter that has this id and key, whatever its id was before.
    pub(super) fn state_of(&self, id: usize, key: u64) -> Option<&State> {
        if self.keys.is_empty() || self.keys.get(id) == Some(&key) {
            return self.states.get(&id);
        }
        self.states.get(&self.keys.iter().position(|&known| known == key)?)
    }

    /// Moves each state to its parameter's present id, and drops those of parameters that are gone.
    pub(super) fn follow(&mut self, keys: Vec<u64>) {
        if self.keys != keys {
            let moved = |(id, &key): (usize, &u64)| Some((id, self.state_of(id, key)?.clone()));
            self.states = keys.iter().enumerate().filter_map(moved).collect();
            self.keys = keys;
        }
    }
}
