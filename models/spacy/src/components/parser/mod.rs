//! The dependency parser. It also finds the sentences, since each is one tree.

mod state;
mod trees;

use sinew_ops_core::Result;

use self::state::{KINDS, Kind, SLOT_COUNTS, State};
use super::Component;
use crate::Document;
use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;
use crate::transition::{Scorer, Transitions};

pub(super) struct Parser(Transitions<Kind>);

impl Component for Parser {
    fn load(setup: &mut Setup) -> Result<Self> {
        Transitions::load(setup, &KINDS, SLOT_COUNTS).map(Self)
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        let mut scorer = self.0.scorer(batch)?;
        for (draft, first_row) in batch.with_first_rows() {
            self.parse(&mut draft.document, &mut scorer, first_row)?;
            trees::lower_lifted_arcs(&mut draft.document);
            trees::mark_sentences(&mut draft.document.tokens);
        }
        Ok(())
    }

    fn sets(&self, attribute: Attribute) -> bool {
        attribute == Attribute::Dep
    }
}

impl Parser {
    fn parse(&self, document: &mut Document, scorer: &mut Scorer<Kind>, first_row: usize) -> Result<()> {
        let mut state = State::new(&document.tokens);
        let mut slots = Vec::new();
        while !state.is_final() {
            state.describe(self.0.slots(), &mut slots);
            let Some(action) = scorer.best(first_row, &slots, state.validity())? else { break };
            state.apply(action);
        }
        state.write_arcs(&mut document.tokens);
        Ok(())
    }
}
