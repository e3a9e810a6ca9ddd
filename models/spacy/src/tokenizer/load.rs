//! Reading a pipeline's `tokenizer` file.

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};

use super::Tokenizer;
use super::affix::Affix;
use super::exceptions::{Exceptions, Part, Phrases};
use crate::msgpack::{self, entries, text};
use crate::pattern::{Direction, Pattern};

impl Tokenizer {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        msgpack::read(path, |file| {
            let forward = |source: &str| Pattern::new(source, Direction::Forward);
            let mut tokenizer = Self {
                prefix: read_pattern(file, "prefix_search", |source| Affix::new(source, Direction::Forward))?,
                suffix: read_pattern(file, "suffix_search", |source| Affix::new(source, Direction::Backward))?,
                infix: read_pattern(file, "infix_finditer", forward)?,
                token: read_pattern(file, "token_match", forward)?,
                url: read_pattern(file, "url_match", forward)?,
                exceptions: read_exceptions(&file["exceptions"])?,
                phrases: Phrases::default(),
            };
            tokenizer.phrases = tokenizer.find_phrases(file["faster_heuristics"].as_bool().unwrap_or(true));
            Ok(tokenizer)
        })
    }

    fn find_phrases(&self, only_those_at_risk: bool) -> Phrases {
        let at_risk = |word: &str| {
            word.contains(' ')
                || self.prefix_len(word) + self.suffix_len(word) > 0
                || self.infixes(word).next().is_some()
        };
        let (mut phrases, none) = (Phrases::default(), Exceptions::default());
        for word in self.exceptions.words().filter(|word| !only_those_at_risk || at_risk(word)) {
            phrases.insert(self.cut(word, &none).into_iter().map(|piece| word[piece.bytes].to_owned()).collect());
        }
        phrases
    }
}

fn read_pattern<T>(file: &Value, name: &str, compile: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    if file[name].is_nil() {
        return Ok(None);
    }
    text(&file[name], "the pattern").and_then(compile).map(Some).map_err(|error| error.within(name))
}

fn read_exceptions(table: &Value) -> Result<Exceptions> {
    let mut exceptions = Exceptions::default();
    for (word, tokens) in entries(table, "`exceptions`")? {
        let (word, tokens) = (text(word, "an exception")?, tokens.as_array().map_or(&[][..], Vec::as_slice));
        let texts: Vec<&str> = tokens.iter().map(|token| attribute(token, 65, "ORTH").unwrap_or("")).collect();
        if word.is_empty() || texts.contains(&"") || texts.concat() != word {
            return Err(Error::invalid(format_args!("the tokens {texts:?} do not spell the exception {word:?}")));
        }
        let norms = tokens.iter().map(|token| attribute(token, 67, "NORM").map(str::to_owned));
        exceptions.insert(word, texts.iter().zip(norms).map(|(text, norm)| Part { len: text.len(), norm }).collect());
    }
    Ok(exceptions)
}

/// spaCy saves an attribute under its number or its name, whichever the rule's author used.
fn attribute<'a>(token: &'a Value, number: u64, name: &str) -> Option<&'a str> {
    let is_it =
        |key: &Value| key.as_u64() == Some(number) || key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name));
    token.as_map()?.iter().find(|(key, _)| is_it(key))?.1.as_str()
}
