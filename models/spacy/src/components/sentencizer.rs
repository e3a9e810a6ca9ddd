//! Finds sentences by punctuation alone.

use serde::Deserialize;
use sinew_ops_core::Result;

use super::Component;
use crate::batch::Batch;
use crate::load::{Setup, read_json};
use crate::vocabulary::is_punctuation;
use crate::{Document, HashSet};

#[derive(Deserialize)]
pub(super) struct Sentencizer {
    /// The tokens that end a sentence.
    #[serde(rename = "punct_chars")]
    stops: HashSet<String>,
    #[serde(default, rename = "overwrite")]
    overwrites: bool,
}

impl Component for Sentencizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        read_json(&setup.folder().with_extension("json"))
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        batch.drafts.iter_mut().for_each(|draft| self.mark(&mut draft.document));
        Ok(())
    }
}

impl Sentencizer {
    /// A sentence starts at the first token after a stop that is no punctuation.
    fn mark(&self, document: &mut Document) {
        let mut is_after_stop = false;
        for (position, token) in document.tokens.iter_mut().enumerate() {
            let word = &document.text[token.bytes.clone()];
            let is_stop = self.stops.contains(word);
            let starts = position == 0 || (is_after_stop && !is_stop && !is_punctuation(word));
            is_after_stop = is_stop || (is_after_stop && !starts);
            if self.overwrites || token.starts_sentence.is_none() {
                token.starts_sentence = Some(starts);
            }
        }
    }
}
