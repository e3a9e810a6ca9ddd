//! Sets attributes of the tokens that patterns find. English pipelines get parts of speech from tags this way.

use std::sync::Arc;

use rmpv::Value;
use serde::Deserialize;
use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

use super::Component;
use crate::attribute::Attribute;
use crate::batch::{Batch, Draft};
use crate::load::Setup;
use crate::matcher::{Match, Matcher};
use crate::msgpack::{self, items};
use crate::vocabulary::{Language, features, morphology, symbol};

#[derive(Default)]
pub(super) struct AttributeRuler {
    matcher: Matcher,
    rules: Vec<Rule>,
    /// Whether its patterns read tags, and nothing before it sets them.
    lacks_tags: bool,
}

struct Rule {
    /// Which token of a match is changed. A negative one counts from the end.
    index: isize,
    changes: Vec<Change>,
}

enum Change {
    /// Of `LEMMA`, `POS`, `TAG`, `MORPH` or `DEP`.
    Annotation(Attribute, Option<Arc<str>>),
    Norm(String),
    SentenceStart(Option<bool>),
}

#[derive(Deserialize)]
struct SavedRule {
    patterns: Vec<Json>,
    attrs: serde_json::Map<String, Json>,
    #[serde(default)]
    index: isize,
}

impl Component for AttributeRuler {
    fn load(setup: &mut Setup) -> Result<Self> {
        let mut ruler = Self::default();
        msgpack::read(&setup.folder().join("patterns"), |file| {
            for (index, rule) in items(file, "the list of rules")?.iter().enumerate() {
                ruler.add(rule, setup.language()).map_err(|error| error.within(format_args!("rule {}", index + 1)))?;
            }
            Ok(())
        })?;
        let reads_tags = ruler.matcher.attributes().any(|attribute| attribute == Attribute::Tag);
        Ok(Self { lacks_tags: reads_tags && !setup.is_set(Attribute::Tag), ..ruler })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        for draft in &mut batch.drafts {
            // No rule sees another's changes, and the last has its way.
            let mut matches = self.matcher.find(draft);
            matches.sort_unstable_by_key(|found| (found.rule, found.tokens.start, found.tokens.end));
            matches.iter().try_for_each(|found| self.apply(found, draft))?;
        }
        Ok(())
    }

    fn sets(&self, attribute: Attribute) -> bool {
        let mut changes = self.rules.iter().flat_map(|rule| &rule.changes);
        !self.lacks_tags && changes.any(|change| matches!(change, Change::Annotation(set, _) if *set == attribute))
    }
}

impl AttributeRuler {
    fn add(&mut self, rule: &Value, language: &Language) -> Result<()> {
        let rule = SavedRule::deserialize(to_json(rule)?).map_err(Error::invalid)?;
        for pattern in &rule.patterns {
            self.matcher.add(self.rules.len(), pattern, language)?;
        }
        let changes = rule.attrs.iter().map(|(name, value)| Change::parse(name, value)).collect::<Result<_>>()?;
        self.rules.push(Rule { index: rule.index, changes });
        Ok(())
    }

    fn apply(&self, found: &Match, draft: &mut Draft) -> Result<()> {
        let Rule { index, changes } = &self.rules[found.rule];
        let origin = if *index < 0 { found.tokens.end } else { found.tokens.start };
        let Some(position) = origin.checked_add_signed(*index).filter(|position| found.tokens.contains(position))
        else {
            let length = found.tokens.len();
            let problem = format!("rule {} has the index {index}, but it matched {length} tokens", found.rule + 1);
            return Err(Error::invalid(problem));
        };
        changes.iter().for_each(|change| change.apply(draft, position));
        Ok(())
    }
}

impl Change {
    fn parse(name: &str, value: &Json) -> Result<Self> {
        let attribute = Attribute::named(name)?;
        let refusal = || Error::invalid(format_args!("setting {attribute} to {value} is not supported"));
        let text = || value.as_str().or_else(|| symbol(value.as_u64()?)).ok_or_else(refusal);
        match attribute {
            Attribute::Morph => Ok(Self::Annotation(attribute, Some(morphology::normalize(text()?).into()))),
            Attribute::Norm => Ok(Self::Norm(text()?.to_owned())),
            Attribute::SentStart => {
                let sign = value.as_i64().or(value.as_bool().map(i64::from)).ok_or_else(refusal)?;
                Ok(Self::SentenceStart((sign != 0).then_some(sign > 0)))
            }
            _ if attribute.is_annotation() => {
                Ok(Self::Annotation(attribute, Some(text()?).filter(|text| !text.is_empty()).map(Arc::from)))
            }
            _ => Err(refusal()),
        }
    }

    fn apply(&self, draft: &mut Draft, position: usize) {
        let token = &mut draft.document.tokens[position];
        match self {
            Self::Annotation(Attribute::Lemma, lemma) => token.lemma = lemma.as_deref().map(str::to_owned),
            Self::Annotation(Attribute::Pos, pos) => token.pos = pos.clone(),
            Self::Annotation(Attribute::Tag, tag) => token.tag = tag.clone(),
            Self::Annotation(Attribute::Morph, morph) => token.morph = morph.clone(),
            Self::Annotation(_, dep) => token.dep = dep.clone(),
            Self::SentenceStart(starts) => token.starts_sentence = *starts,
            Self::Norm(norm) => {
                token.norm.clone_from(norm);
                draft.features[position] = features(&draft.document, position);
            }
        }
    }
}

/// A key that is an attribute's number becomes its name.
fn to_json(value: &Value) -> Result<Json> {
    let unexpected = |value: &Value| Error::invalid(format_args!("{value} has no place in a rule"));
    let entry = |(key, value): &(Value, Value)| {
        let name = key.as_str().or_else(|| symbol(key.as_u64()?)).ok_or_else(|| unexpected(key))?;
        Ok((name.to_owned(), to_json(value)?))
    };
    match value {
        Value::Nil => Ok(Json::Null),
        Value::Boolean(flag) => Ok((*flag).into()),
        Value::Integer(number) => Ok(number.as_u64().map_or_else(|| number.as_i64().into(), Json::from)),
        Value::F32(_) | Value::F64(_) => Ok(value.as_f64().into()),
        Value::String(text) => text.as_str().map(Json::from).ok_or_else(|| unexpected(value)),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => entries.iter().map(entry).collect::<Result<_>>().map(Json::Object),
        Value::Binary(_) | Value::Ext(..) => Err(unexpected(value)),
    }
}
