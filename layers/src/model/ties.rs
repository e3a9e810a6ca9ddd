//! Parameters that several layers share.
//!
//! The *owner* holds the value, and an *alias* holds none. So all that goes over the values, from counting them to
//! updating them, meets a tied parameter once. The two find each other by a token, which moves with their layers.

use sinew_ops_core::Tensor;

use super::{Model, Place, join, path_of, unique_number};
use crate::{Error, Result};

pub(crate) struct Tie {
    pub(crate) alias: Place,
    pub(crate) owner: Place,
}

/// # Tied parameters
impl Model {
    /// Makes the parameter at the path `alias` one with that at `owner`, whose shape it must have. They then have one
    /// value, one gradient and one update, and are counted, listed and saved once, as `owner`.
    ///
    /// The model need not be initialized. The alias has no value of its own, so its layer runs and is saved only as
    /// part of a model that holds the owner too.
    ///
    /// ```
    /// use sinew_layers::{Init, chain, embed, linear};
    ///
    /// let mut model = chain((embed(8, 100).named("tokens"), linear(100).inputs(8).named("head")));
    /// model.tie("head.W", "tokens.E")?;
    /// model.initialize(Init::new())?;
    /// assert_eq!(model.param_count(), 100 * 8 + 100);
    /// # Ok::<(), sinew_layers::Error>(())
    /// ```
    pub fn tie(&mut self, alias: &str, owner: &str) -> Result<()> {
        let mut tied = self.clone();
        let result = tied.tie_places(&self.place(alias)?, &self.holder(self.place(owner)?)?);
        result.map_err(|error| error.within(format_args!("cannot tie `{alias}` to `{owner}`")))?;
        *self = tied;
        Ok(())
    }

    /// Each tied parameter and its owner, by paths of child numbers.
    pub fn tied_paths(&self) -> Vec<(String, String)> {
        let path = |place: &Place| join(&path_of(&place.route), &self.slot_at(place).name);
        self.ties().iter().map(|tie| (path(&tie.alias), path(&tie.owner))).collect()
    }

    /// Undoes every [`tie`](Self::tie), so that each parameter has a copy of the value.
    pub fn untie(&mut self) {
        for tie in self.ties() {
            self.release(&tie.alias, self.slot_at(&tie.owner).value.clone());
        }
    }

    fn tie_places(&mut self, alias: &Place, owner: &Place) -> Result<()> {
        if alias == owner {
            return Err(Error::invalid("they are the same parameter"));
        }
        if !self.slot_at(alias).trainable || !self.slot_at(owner).trainable {
            return Err(Error::invalid("state cannot be tied"));
        }
        for tie in self.ties().iter().filter(|tie| tie.owner == *alias) {
            self.link(&tie.alias, owner)?;
        }
        self.link(alias, owner)
    }

    /// Also gives the alias's layer the dimensions that follow from the owner's value, if it has one.
    fn link(&mut self, alias: &Place, owner: &Place) -> Result<()> {
        self.release(alias, None);
        if let Some(value) = self.slot_at(owner).value.clone() {
            let name = self.slot_at(alias).name.clone();
            self.follow_mut(&alias.route).set_param(&name, value)?;
        }
        let token = unique_number();
        self.slot_at_mut(owner).owns.push(token);
        let slot = self.slot_at_mut(alias);
        slot.forget();
        slot.alias_of = Some(token);
        Ok(())
    }

    pub(super) fn release(&mut self, alias: &Place, value: Option<Tensor>) {
        let slot = self.slot_at_mut(alias);
        slot.alias_of = None;
        slot.value = value;
    }

    /// Undoes the ties that have lost their owner, and hands its value on. `before` is the model that had it, and this
    /// one was its layer at `route`. Aliases of one owner stay tied to each other.
    pub(super) fn inherit_from(&mut self, before: &Model, route: &[usize]) -> Result<()> {
        let mut heirs: Vec<(Place, Place)> = Vec::new();
        for alias in self.aliases() {
            if self.owner_of(&alias).is_some() {
                continue;
            }
            let old_place = Place { route: [route, &alias.route].concat(), slot: alias.slot };
            let Some(owner) = self.slot_at(&alias).alias_of.and_then(|token| before.nearest_owner(token, &old_place))
            else {
                continue;
            };
            if let Some((_, heir)) = heirs.iter().find(|(lost, _)| *lost == owner) {
                self.link(&alias, heir)?;
            } else {
                self.release(&alias, before.slot_at(&owner).value.clone());
                heirs.push((owner, alias));
            }
        }
        Ok(())
    }

    /// The ties that have both ends in this model.
    pub(crate) fn ties(&self) -> Vec<Tie> {
        self.aliases().into_iter().filter_map(|alias| Some(Tie { owner: self.owner_of(&alias)?, alias })).collect()
    }

    /// An error if a parameter is tied to one outside this model.
    pub(crate) fn expect_owners(&self) -> Result<()> {
        for alias in self.aliases() {
            self.holder(alias.clone()).map_err(|error| self.locate(&alias.route, error))?;
        }
        Ok(())
    }

    /// Where the value of the parameter at `place` is.
    pub(crate) fn holder(&self, place: Place) -> Result<Place> {
        let slot = self.slot_at(&place);
        match slot.alias_of {
            None => Ok(place),
            Some(_) => self.owner_of(&place).ok_or_else(|| slot.tied_elsewhere()),
        }
    }

    pub(super) fn owner_of(&self, alias: &Place) -> Option<Place> {
        self.nearest_owner(self.slot_at(alias).alias_of?, alias)
    }

    /// Copies of a block have the same tokens, so an alias belongs to the owner that is nearest in the tree.
    fn nearest_owner(&self, token: u64, alias: &Place) -> Option<Place> {
        let shared_depth = |owner: &Place| owner.route.iter().zip(&alias.route).take_while(|(a, b)| a == b).count();
        self.places_where(|slot| slot.owns.contains(&token)).into_iter().max_by_key(shared_depth)
    }

    fn aliases(&self) -> Vec<Place> {
        self.places_where(|slot| slot.alias_of.is_some())
    }
}
