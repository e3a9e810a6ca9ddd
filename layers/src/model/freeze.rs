//! Keeping layers and single parameters out of training.

use super::{Model, Slot};
use crate::Result;

/// # Freezing
///
/// A [tied](Self::tie) parameter is trained only if it is frozen in none of its places.
impl Model {
    /// Stops training this layer and all inside it. They get no gradients, and run as they do in prediction.
    pub fn freeze(&mut self) {
        self.set_frozen(true);
    }

    /// Undoes [`freeze`](Self::freeze) and [`freeze_param`](Self::freeze_param) for this layer and all inside it.
    pub fn unfreeze(&mut self) {
        self.set_frozen(false);
    }

    /// Whether this layer is frozen.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Stops training the parameter at a path, such as `"hidden.b"`. Its layer runs as before.
    pub fn freeze_param(&mut self, path: &str) -> Result<()> {
        self.set_param_frozen(path, true)
    }

    /// Trains the parameter at a path again, even in a frozen layer.
    pub fn unfreeze_param(&mut self, path: &str) -> Result<()> {
        self.set_param_frozen(path, false)
    }

    /// Whether the parameter at a path was frozen, alone or with its layer.
    pub fn is_param_frozen(&self, path: &str) -> Result<bool> {
        Ok(self.slot_at(&self.place(path)?).frozen)
    }

    /// For each [id](crate::UpdateRule::update), whether training leaves it as it is: it is a frozen parameter, a
    /// frozen int8 weight, or the state of a frozen layer.
    pub fn frozen_mask(&self) -> Vec<bool> {
        let layers = self.walk().flat_map(|(_, layer)| layer.slots.iter().map(move |_| layer));
        let slots = layers.zip(self.all_slots());
        slots.map(|(layer, (slot, trained))| if slot.trainable { !trained } else { layer.keeps(slot) }).collect()
    }

    /// Whether training leaves this state of the layer as it is. A linear map's state is its quantized weight.
    pub(crate) fn keeps(&self, state: &Slot) -> bool {
        self.frozen || (state.frozen && self.layer.takes_adapter())
    }

    fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
        self.slots.iter_mut().for_each(|slot| slot.set_frozen(frozen));
        self.children.iter_mut().for_each(|child| child.set_frozen(frozen));
    }

    fn set_param_frozen(&mut self, path: &str, frozen: bool) -> Result<()> {
        let place = self.place(path)?;
        let owner = self.owner_of(&place).unwrap_or(place);
        for tie in self.ties().iter().filter(|tie| tie.owner == owner) {
            self.slot_at_mut(&tie.alias).set_frozen(frozen);
        }
        self.slot_at_mut(&owner).set_frozen(frozen);
        Ok(())
    }

    /// The ids of the parameters that are frozen through a tie.
    pub(super) fn frozen_owners(&self) -> Vec<usize> {
        let aliases = self.places_where(|slot| slot.frozen && slot.alias_of.is_some());
        aliases.iter().filter_map(|alias| Some(self.slot_id(&self.owner_of(alias)?))).collect()
    }
}

impl Slot {
    pub(super) fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
        if frozen {
            self.grad = None;
        }
    }
}
