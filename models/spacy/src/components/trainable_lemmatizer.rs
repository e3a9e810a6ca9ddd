//! Finds lemmas with a model that picks an edit tree for each token.

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use super::Component;
use super::edit_trees::EditTrees;
use super::labeller::{Labeller, Scored};
use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;

pub(super) struct TrainableLemmatizer {
    labeller: Labeller,
    trees: EditTrees,
    /// The tree of each of the model's labels.
    labels: Vec<usize>,
    /// How many of the best trees are tried.
    top_k: usize,
    /// What stands in as the lemma if none of them fits.
    backoff: Option<Attribute>,
    overwrites: bool,
}

#[derive(Deserialize)]
struct Settings {
    backoff: Option<String>,
    overwrite: bool,
    top_k: usize,
}

#[derive(Deserialize)]
struct SavedSettings {
    labels: Vec<usize>,
}

impl Component for TrainableLemmatizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Settings { backoff, overwrite, top_k } = setup.section()?;
        let backoff = backoff.as_deref().map(Attribute::named).transpose().map_err(|error| setup.error(error))?;
        let SavedSettings { labels } = setup.saved_settings()?;
        let folder = setup.folder();
        let trees = EditTrees::load(&folder.join("trees"), &folder.with_file_name("vocab").join("strings.json"))?;
        if let Some(tree) = labels.iter().find(|&&tree| tree >= trees.len()) {
            let problem = format!("a label is tree {tree}, but there are {} trees", trees.len());
            return Err(Error::invalid(problem).within(folder.join("cfg").display()));
        }
        let labeller = Labeller::load(setup, labels.len())?;
        Ok(Self { labeller, trees, labels, top_k, backoff, overwrites: overwrite })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        let mut lemmas = Vec::new();
        self.labeller.score(batch, |scored| lemmas.push(self.lemma(&scored)))?;
        let mut lemmas = lemmas.into_iter();
        for draft in &mut batch.drafts {
            for (position, lemma) in (0..draft.len()).zip(&mut lemmas) {
                let lemma = lemma.or_else(|| Some(self.backoff?.text(draft, position).into_owned()));
                let old = &mut draft.document.tokens[position].lemma;
                if lemma.is_some() && (self.overwrites || old.is_none()) {
                    *old = lemma.filter(|lemma| !lemma.is_empty());
                }
            }
        }
        Ok(())
    }

    fn sets(&self, attribute: Attribute) -> bool {
        attribute == Attribute::Lemma
    }
}

impl TrainableLemmatizer {
    fn lemma(&self, scored: &Scored) -> Option<String> {
        let apply = |label: usize| self.trees.apply(self.labels[label], scored.word);
        // The best tree nearly always fits, and then the rest need no sorting.
        apply(scored.best()).or_else(|| {
            let mut ranked: Vec<usize> = (0..self.labels.len()).collect();
            ranked.sort_by(|&a, &b| scored.scores[b].total_cmp(&scored.scores[a]));
            ranked.into_iter().take(self.top_k).find_map(apply)
        })
    }
}
