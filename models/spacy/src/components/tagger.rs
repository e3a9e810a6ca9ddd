//! Gives each token its fine part of speech.

use std::sync::Arc;

use serde::Deserialize;
use sinew_ops_core::Result;

use super::Component;
use super::labeller::Labeller;
use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;

pub(super) struct Tagger {
    labeller: Labeller,
    labels: Vec<Arc<str>>,
    overwrites: bool,
}

#[derive(Deserialize)]
struct Settings {
    labels: Vec<String>,
    #[serde(default)]
    overwrite: bool,
}

impl Component for Tagger {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Settings { labels, overwrite } = setup.saved_settings()?;
        let labeller = Labeller::load(setup, labels.len())?;
        Ok(Self { labeller, labels: labels.into_iter().map(Arc::from).collect(), overwrites: overwrite })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        self.labeller.score(batch, |scored| {
            if self.overwrites || scored.token.tag.is_none() {
                scored.token.tag = Some(self.labels[scored.best()].clone());
            }
        })
    }

    fn sets(&self, attribute: Attribute) -> bool {
        attribute == Attribute::Tag
    }
}
