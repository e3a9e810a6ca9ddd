//! Finds entities by token patterns and lists of phrases.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use sinew_ops_core::{Error, Result};
use sinew_registry::Json;
use sinew_registry::files::load_json;

use super::Component;
use crate::attribute::Attribute;
use crate::batch::{Batch, Draft};
use crate::load::Setup;
use crate::matcher::{Match, Matcher, Phrases};
use crate::{Entity, Pipeline};

/// Phrases that need the earlier components go through them this many at a time.
const PHRASES_PER_BATCH: usize = 256;

pub(super) struct EntityRuler {
    matcher: Matcher,
    phrases: Phrases,
    rules: Vec<Rule>,
    /// Whether its entities replace the earlier ones that they overlap, or give way to them.
    overwrites: bool,
}

struct Rule {
    label: Arc<str>,
    id: Option<Arc<str>>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    overwrite: bool,
    phrase_matcher_attr: Option<Json>,
}

#[derive(Deserialize)]
struct SavedRule {
    label: String,
    pattern: Json,
    #[serde(default)]
    id: Json,
}

impl Component for EntityRuler {
    fn load(setup: &mut Setup) -> Result<Self> {
        let settings: Settings = setup.saved_settings()?;
        let key = settings.phrase_matcher_attr.as_ref().map_or(Ok(Attribute::Orth), Attribute::from_json);
        let key = key.map_err(|error| error.within(setup.folder().join("cfg").display()))?;
        let mut ruler = Self {
            matcher: Matcher::default(),
            phrases: Phrases::new(key),
            rules: Vec::new(),
            overwrites: settings.overwrite,
        };
        let phrases = load_json(&setup.folder().join("patterns.jsonl"), |lines| ruler.read_rules(lines, setup))?;
        ruler.matcher.attributes().try_for_each(|attribute| setup.require(attribute))?;
        if !phrases.is_empty() {
            setup.require(key)?;
            key.expect_known(setup.language()).map_err(|error| setup.error(error))?;
        }
        for phrases in phrases.chunks(PHRASES_PER_BATCH) {
            ruler.add_phrases(phrases, key, setup.earlier)?;
        }
        Ok(ruler)
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        batch.drafts.iter_mut().for_each(|draft| self.find_entities(draft));
        Ok(())
    }
}

impl EntityRuler {
    /// Adds the token patterns, and returns the phrases with the numbers of their rules.
    fn read_rules(&mut self, lines: &[u8], setup: &Setup) -> Result<Vec<(usize, String)>> {
        let mut phrases = Vec::new();
        for (number, rule) in serde_json::Deserializer::from_slice(lines).into_iter().enumerate() {
            let SavedRule { label, pattern, id } = rule.map_err(Error::invalid)?;
            let in_rule = |error: Error| error.within(format_args!("pattern {}", number + 1));
            match pattern {
                Json::String(phrase) => phrases.push((number, phrase)),
                tokens => self.matcher.add(number, &tokens, setup.language()).map_err(in_rule)?,
            }
            self.rules.push(Rule { label: label.into(), id: id.as_str().map(Arc::from) });
        }
        Ok(phrases)
    }

    fn add_phrases(&mut self, phrases: &[(usize, String)], key: Attribute, earlier: &Pipeline) -> Result<()> {
        let mut drafts = phrases.iter().map(|(_, phrase)| earlier.tokenize(phrase.clone())).collect::<Result<_>>()?;
        if !key.is_lexical() {
            drafts = earlier.annotate(drafts)?;
        }
        phrases.iter().zip(&drafts).for_each(|((rule, _), draft)| self.phrases.add(*rule, draft));
        Ok(())
    }

    /// Of matches that overlap, the longest wins, then the leftmost, then the first in the file.
    fn find_entities(&self, draft: &mut Draft) {
        let mut matches = self.matcher.find(draft);
        matches.extend(self.phrases.find(draft));
        matches.sort_unstable_by_key(|found| (Reverse(found.tokens.len()), found.tokens.start, found.rule));

        let document = &mut draft.document;
        let mut is_taken = vec![false; document.tokens.len()];
        let mut entities = Vec::new();
        for Match { rule, tokens } in matches {
            // A match is no longer than those before it, so it cannot overlap one without an end in it.
            let is_free = !is_taken[tokens.start] && !is_taken[tokens.end - 1];
            if is_free && (self.overwrites || tokens.clone().all(|position| document.entity_at(position).is_none())) {
                is_taken[tokens.clone()].fill(true);
                let Rule { label, id } = &self.rules[rule];
                entities.push(Entity { id: id.clone(), ..document.new_entity(tokens, label.clone()) });
            }
        }
        document.entities.retain(|earlier| !is_taken[earlier.tokens.clone()].contains(&true));
        document.entities.extend(entities);
        document.entities.sort_by_key(|entity| entity.tokens.start);
        draft.has_entities = true;
    }
}
