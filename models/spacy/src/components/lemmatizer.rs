//! Finds lemmas in a table, or by rules for the endings of each part of speech.

use rmpv::Value;
use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use super::Component;
use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;
use crate::msgpack::{self, entries, items, number, text};
use crate::vocabulary::{id, is_alphabetic, morphology};
use crate::{HashMap, HashSet, Token};

/// The parts of speech that French and Catalan have rules for.
const FRENCH_PARTS: [&str; 11] = ["noun", "verb", "adj", "adp", "adv", "aux", "cconj", "det", "pron", "punct", "sconj"];

pub(super) struct Lemmatizer {
    method: Method,
    overwrites: bool,
    /// Lemmas by the ids of their words.
    lookup: HashMap<u64, String>,
    /// By the id of a part of speech in lower case.
    parts: HashMap<u64, Part>,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Lookup,
    Rules,
    /// As `Rules`, but a word whose features say that it is uninflected is its own lemma.
    EnglishRules,
    /// Rules with a table to fall back on. Catalan has the same.
    FrenchRules,
}

/// The tables for one part of speech.
#[derive(Default)]
struct Part {
    /// The ids of the known lemmas.
    index: HashSet<u64>,
    /// The lemmas of irregular words.
    exceptions: HashMap<String, Vec<String>>,
    /// An ending, and what replaces it.
    rules: Vec<[String; 2]>,
}

#[derive(Deserialize)]
struct Settings {
    mode: String,
    #[serde(default)]
    overwrite: bool,
}

impl Component for Lemmatizer {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Settings { mode, overwrite } = setup.section()?;
        let method = Method::choose(&mode, setup)?;
        if method != Method::Lookup {
            setup.require(Attribute::Pos)?;
        }
        msgpack::read(&setup.folder().join("lookups").join("lookups.bin"), |file| {
            let needed = if method == Method::Lookup { "lemma_lookup" } else { "lemma_rules" };
            entries(&file[needed], &format!("the table `{needed}`"))?;
            Ok(Self { method, overwrites: overwrite, lookup: read_lookup(file)?, parts: read_parts(file)? })
        })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        for document in batch.drafts.iter_mut().map(|draft| &mut draft.document) {
            for token in document.tokens.iter_mut().filter(|token| self.overwrites || token.lemma.is_none()) {
                token.lemma = Some(self.lemma(&document.text[token.bytes.clone()], token));
            }
        }
        Ok(())
    }

    fn sets(&self, attribute: Attribute) -> bool {
        attribute == Attribute::Lemma
    }
}

impl Method {
    fn choose(mode: &str, setup: &Setup) -> Result<Self> {
        let language = setup.language();
        let is_plain = language.own_lemmatizers.iter().all(|own| own != mode);
        match (mode, language.code.as_str()) {
            ("rule", "en") => Ok(Self::EnglishRules),
            ("rule", "fr" | "ca") => Ok(Self::FrenchRules),
            ("rule", _) if is_plain => Ok(Self::Rules),
            ("lookup", _) if is_plain => Ok(Self::Lookup),
            (_, code) => {
                Err(setup.unsupported(format_args!("the lemmatizer's mode {mode:?} for the language {code:?}")))
            }
        }
    }
}

impl Lemmatizer {
    fn lemma(&self, word: &str, token: &Token) -> String {
        let pos = token.pos.as_deref().unwrap_or_default().to_ascii_lowercase();
        let part = self.parts.get(&id(&pos)).filter(|part| !part.is_empty());
        match self.method {
            Method::Lookup => self.look_up(word),
            _ if ["", "eol", "space"].contains(&pos.as_str()) => word.to_lowercase(),
            Method::FrenchRules if !FRENCH_PARTS.contains(&pos.as_str()) => self.look_up(word),
            Method::FrenchRules => {
                let lower = word.to_lowercase();
                part.and_then(|part| part.french_lemma(&lower)).unwrap_or_else(|| self.look_up(&lower))
            }
            Method::EnglishRules if is_uninflected(&pos, token.morph.as_deref().unwrap_or_default()) => {
                word.to_lowercase()
            }
            Method::Rules | Method::EnglishRules => match part {
                Some(part) => part.lemma(&word.to_lowercase()).unwrap_or_else(|| word.to_owned()),
                None if pos == "propn" => word.to_owned(),
                None => word.to_lowercase(),
            },
        }
    }

    fn look_up(&self, word: &str) -> String {
        self.lookup.get(&id(word)).map_or(word, String::as_str).to_owned()
    }
}

fn is_uninflected(pos: &str, morph: &str) -> bool {
    let feature = |name| morphology::get(morph, name);
    let is_singular_noun = pos == "noun" && feature("Number") == Some("Sing");
    let is_present = feature("VerbForm") == Some("Fin") && feature("Tense") == Some("Pres");
    let is_plain_present = pos == "verb" && is_present && feature("Number").is_none();
    let is_infinitive = matches!(feature("VerbForm"), Some("Inf" | "None"));
    is_singular_noun || is_plain_present || is_infinitive || feature("Degree") == Some("Pos")
}

impl Part {
    fn is_empty(&self) -> bool {
        self.index.is_empty() && self.exceptions.is_empty() && self.rules.is_empty()
    }

    /// An exception that the rules would not give comes first, then a known lemma, then a form with digits or marks.
    fn lemma(&self, word: &str) -> Option<String> {
        let forms: Vec<String> = self.forms(word).collect();
        let is_likely = |form: &String| self.knows(form) || !is_alphabetic(form);
        let exceptions = self.exceptions.get(word).map_or(&[][..], Vec::as_slice);
        let is_new = |&index: &usize| {
            let exception = &exceptions[index];
            let is_regular = forms.contains(exception) && is_likely(exception);
            !is_regular && !exceptions[..index].contains(exception)
        };
        let exception = (0..exceptions.len()).rfind(is_new).map(|index| &exceptions[index]);
        let known = || forms.iter().find(|form| self.knows(form));
        let likely = || forms.iter().find(|form| is_likely(form));
        exception.or_else(known).or_else(likely).or(forms.first()).cloned()
    }

    fn french_lemma(&self, word: &str) -> Option<String> {
        if self.knows(word) {
            return Some(word.to_owned());
        }
        let exception = self.exceptions.get(word).and_then(|lemmas| lemmas.first()).cloned();
        let likely = || self.forms(word).find(|form| self.knows(form) || !is_alphabetic(form));
        exception.or_else(likely).or_else(|| self.forms(word).next())
    }

    /// What each rule that fits makes of the word.
    fn forms(&self, word: &str) -> impl Iterator<Item = String> {
        let apply = move |[old, new]: &[String; 2]| Some([word.strip_suffix(old.as_str())?, new].concat());
        self.rules.iter().filter_map(apply).filter(|form| !form.is_empty())
    }

    fn knows(&self, form: &str) -> bool {
        self.index.contains(&id(form))
    }
}

/// The entries of a table by their ids. It need not be there.
fn table<'a>(file: &'a Value, name: &str) -> Result<Vec<(u64, &'a Value)>> {
    let table = if file[name].is_nil() { &[] } else { entries(&file[name], name)? };
    table.iter().map(|(key, value)| Ok((number(key, "a key")?, value))).collect()
}

fn read_lookup(file: &Value) -> Result<HashMap<u64, String>> {
    let entry = |(key, lemmas): (u64, &Value)| {
        let first = if lemmas.is_array() { &lemmas[0] } else { lemmas };
        Ok((key, text(first, "a lemma")?.to_owned()))
    };
    table(file, "lemma_lookup")?.into_iter().map(entry).collect()
}

fn read_parts(file: &Value) -> Result<HashMap<u64, Part>> {
    let mut parts = HashMap::<u64, Part>::default();
    for (pos, lemmas) in table(file, "lemma_index")? {
        let index = &mut parts.entry(pos).or_default().index;
        let lemmas = items(lemmas, "an index")?;
        index.reserve(lemmas.len());
        for lemma in lemmas {
            index.insert(id(text(lemma, "a lemma")?));
        }
    }
    for (pos, words) in table(file, "lemma_exc")? {
        let entry = |(word, lemmas): &(Value, Value)| Ok((text(word, "a word")?.to_owned(), strings(lemmas)?));
        parts.entry(pos).or_default().exceptions =
            entries(words, "an exception")?.iter().map(entry).collect::<Result<_>>()?;
    }
    for (pos, rules) in table(file, "lemma_rules")? {
        let rule = |rule| strings(rule)?.try_into().map_err(|_| Error::invalid("a rule is not a pair of endings"));
        parts.entry(pos).or_default().rules =
            items(rules, "a list of rules")?.iter().map(rule).collect::<Result<_>>()?;
    }
    Ok(parts)
}

fn strings(list: &Value) -> Result<Vec<String>> {
    items(list, "an entry")?.iter().map(|item| Ok(text(item, "a word")?.to_owned())).collect()
}
