//! Finds sentences with a small model, much faster than the parser does.

use serde::Deserialize;
use sinew_ops_core::Result;

use super::Component;
use super::labeller::Labeller;
use crate::batch::Batch;
use crate::load::Setup;

/// For each of the model's labels, whether it starts a sentence.
const STARTS: [bool; 2] = [false, true];

pub(super) struct Senter {
    labeller: Labeller,
    overwrites: bool,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    overwrite: bool,
}

impl Component for Senter {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Settings { overwrite } = setup.saved_settings()?;
        Ok(Self { labeller: Labeller::load(setup, STARTS.len())?, overwrites: overwrite })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        self.labeller.score(batch, |scored| {
            if self.overwrites || scored.token.starts_sentence.is_none() {
                scored.token.starts_sentence = Some(STARTS[scored.best()]);
            }
        })
    }
}
