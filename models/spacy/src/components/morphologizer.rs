//! Gives each token its universal part of speech and its morphological features.

use std::sync::Arc;

use serde::Deserialize;
use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

use super::Component;
use super::labeller::Labeller;
use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;
use crate::vocabulary::{morphology, symbol};
use crate::{HashMap, Token};

pub(super) struct Morphologizer {
    labeller: Labeller,
    labels: Vec<Label>,
    overwrites: bool,
    /// Whether a token keeps those of its features that the label lacks.
    extends: bool,
}

struct Label {
    pos: Option<Arc<str>>,
    morph: Arc<str>,
}

#[derive(Deserialize)]
struct Settings {
    /// In the order of the model's scores.
    labels_morph: serde_json::Map<String, Json>,
    labels_pos: HashMap<String, u64>,
    overwrite: Option<bool>,
    #[serde(default)]
    extend: bool,
}

impl Component for Morphologizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        let settings: Settings = setup.saved_settings()?;
        let labels = settings.labels().map_err(|error| error.within(setup.folder().join("cfg").display()))?;
        let labeller = Labeller::load(setup, labels.len())?;
        Ok(Self { labeller, labels, overwrites: settings.overwrite.unwrap_or(true), extends: settings.extend })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        self.labeller.score(batch, |scored| self.apply(&self.labels[scored.best()], scored.token))
    }

    fn sets(&self, attribute: Attribute) -> bool {
        matches!(attribute, Attribute::Pos | Attribute::Morph)
    }
}

impl Morphologizer {
    fn apply(&self, label: &Label, token: &mut Token) {
        let merge = |weaker: &str, stronger: &str| morphology::normalize(&format!("{weaker}|{stronger}")).into();
        token.morph = Some(match token.morph.take() {
            Some(old) if self.extends && self.overwrites => merge(&old, &label.morph),
            Some(old) if self.extends => merge(&label.morph, &old),
            Some(old) if !self.overwrites => old,
            _ => label.morph.clone(),
        });
        if self.overwrites || token.pos.is_none() {
            token.pos = label.pos.clone();
        }
    }
}

impl Settings {
    fn labels(&self) -> Result<Vec<Label>> {
        let label = |(name, morph): (&String, &Json)| {
            let pos = symbol(self.labels_pos.get(name).copied().unwrap_or(0));
            let (Some(pos), Some(morph)) = (pos, morph.as_str()) else {
                return Err(Error::invalid(format_args!(
                    "the label {name:?} has no valid part of speech and features"
                )));
            };
            Ok(Label { pos: (!pos.is_empty()).then(|| pos.into()), morph: morphology::normalize(morph).into() })
        };
        self.labels_morph.iter().map(label).collect()
    }
}
