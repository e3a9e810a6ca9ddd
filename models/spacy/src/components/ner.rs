//! The entity recognizer: one action per token, from left to right.

use std::ops::Range;

use sinew_ops_core::Result;

use super::Component;
use crate::batch::Batch;
use crate::load::Setup;
use crate::transition::{Action, Scorer, Transitions};
use crate::{Document, Entity};

/// The slots of a state, without and with `extra_state_tokens`.
const SLOT_COUNTS: [usize; 2] = [3, 6];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Only stands for unknown labels in training.
    Missing,
    /// Begins an entity of several tokens.
    Begin,
    /// Goes on with it.
    In,
    /// Ends it.
    Last,
    /// Is an entity alone.
    Unit,
    /// Is no part of one.
    Out,
}

const KINDS: [Kind; 6] = [Kind::Missing, Kind::Begin, Kind::In, Kind::Last, Kind::Unit, Kind::Out];

pub(super) struct Recognizer(Transitions<Kind>);

impl Component for Recognizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        Transitions::load(setup, &KINDS, SLOT_COUNTS).map(Self)
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        let mut scorer = self.0.scorer(batch)?;
        for (draft, first_row) in batch.with_first_rows() {
            let reader = Reader { scorer: &mut scorer, document: &draft.document, first_row, slots: self.0.slots() };
            draft.document.entities = reader.read()?;
            draft.has_entities = true;
        }
        Ok(())
    }
}

/// Reads one document.
struct Reader<'a, 'm> {
    scorer: &'a mut Scorer<'m, Kind>,
    document: &'a Document,
    first_row: usize,
    slots: usize,
}

impl<'m> Reader<'_, 'm> {
    /// The entities that an earlier component found stand, and new ones are looked for between them.
    fn read(mut self) -> Result<Vec<Entity>> {
        let mut entities = Vec::new();
        let mut start = 0;
        for given in &self.document.entities {
            self.read_between(start..given.tokens.start, &mut entities)?;
            entities.push(given.clone());
            start = given.tokens.end;
        }
        self.read_between(start..self.document.tokens.len(), &mut entities)?;
        Ok(entities)
    }

    fn read_between(&mut self, mut tokens: Range<usize>, entities: &mut Vec<Entity>) -> Result<()> {
        while let Some(start) = tokens.next() {
            let Some(action) = self.first_action(start, tokens.end)? else { continue };
            match action.kind {
                Kind::Begin => tokens.start = self.find_end(start, &action.label, tokens.end)?,
                Kind::Unit => {}
                _ => continue,
            }
            entities.push(self.document.new_entity(start..tokens.start, action.label.clone()));
        }
        Ok(())
    }

    /// What to do with a token while no entity is open.
    fn first_action(&mut self, position: usize, limit: usize) -> Result<Option<&'m Action<Kind>>> {
        let is_word = !self.document.is_space(position);
        let may_go_on = self.may_go_on(position, limit);
        self.best(position, None, |Action { kind, label }| match kind {
            Kind::Begin => is_word && !label.is_empty() && may_go_on,
            Kind::Unit => is_word && !label.is_empty(),
            other => *other == Kind::Out,
        })
    }

    /// The position after the entity that begins at `start`.
    fn find_end(&mut self, start: usize, label: &str, limit: usize) -> Result<usize> {
        let is_valid = |action: &Action<Kind>| matches!(action.kind, Kind::In | Kind::Last) && *action.label == *label;
        let mut last = start + 1;
        while self.may_go_on(last, limit)
            && self.best(last, Some(start), is_valid)?.is_some_and(|action| action.kind == Kind::In)
        {
            last += 1;
        }
        Ok(last + 1)
    }

    /// Whether an entity that has this token may have the next too.
    fn may_go_on(&self, position: usize, limit: usize) -> bool {
        position + 1 < limit && self.document.tokens[position + 1].starts_sentence != Some(true)
    }

    /// The state is the next token, then the open entity's first and last tokens, or else its first five.
    fn best(
        &mut self,
        position: usize,
        open_since: Option<usize>,
        is_valid: impl Fn(&Action<Kind>) -> bool,
    ) -> Result<Option<&'m Action<Kind>>> {
        let mut slots = [Some(position), None, None, None, None, None];
        match open_since {
            None => {}
            Some(start) if self.slots == SLOT_COUNTS[0] => {
                slots[1..3].copy_from_slice(&[Some(start), Some(position - 1)])
            }
            Some(start) => slots[1..].iter_mut().zip(start..position).for_each(|(slot, token)| *slot = Some(token)),
        }
        self.scorer.best(self.first_row, &slots[..self.slots], is_valid)
    }
}
