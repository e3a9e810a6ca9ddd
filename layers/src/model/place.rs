//! Finding a parameter in the tree.

use smallvec::SmallVec;

use super::{Model, Slot};

/// Where a parameter is.
#[derive(Clone, PartialEq)]
pub(crate) struct Place {
    /// The child numbers that lead to its layer.
    pub(crate) route: Vec<usize>,
    pub(crate) slot: usize,
}

impl Model {
    pub(crate) fn slot_at(&self, place: &Place) -> &Slot {
        &self.follow(&place.route).slots[place.slot]
    }

    pub(super) fn slot_at_mut(&mut self, place: &Place) -> &mut Slot {
        &mut self.follow_mut(&place.route).slots[place.slot]
    }

    /// The slot's position among all of the model's, depth first.
    pub(crate) fn slot_id(&self, place: &Place) -> usize {
        let mut id = place.slot;
        let mut layer = self;
        for &index in &place.route {
            id += layer.slots.len() + layer.children[..index].iter().map(Self::slot_count).sum::<usize>();
            layer = &layer.children[index];
        }
        id
    }

    /// The slots that `accept` agrees to, depth first. Finding none allocates nothing.
    pub(super) fn places_where(&self, accept: impl Fn(&Slot) -> bool) -> Vec<Place> {
        let mut places = Vec::new();
        self.collect_places(&accept, &mut SmallVec::new(), &mut places);
        places
    }

    fn collect_places(&self, accept: &impl Fn(&Slot) -> bool, route: &mut SmallVec<[usize; 16]>, all: &mut Vec<Place>) {
        let accepted = (0..self.slots.len()).filter(|&slot| accept(&self.slots[slot]));
        all.extend(accepted.map(|slot| Place { route: route.to_vec(), slot }));
        for (index, child) in self.children.iter().enumerate() {
            route.push(index);
            child.collect_places(accept, route, all);
            route.pop();
        }
    }
}
