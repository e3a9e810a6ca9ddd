//! Reading a pipeline's `tokenizer` file.

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};

use super::Tokenizer;
use super::exceptions::{Exceptions, Part, Phrases};
use crate::msgpack::{self, entries, text};
use crate::pattern::{Direction, Pattern};

impl Tokenizer {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        msgpack::read(path, |file| {
            let pattern = |name: &str, direction| {
                let compile = || Pattern::new(text(&file[name], "the pattern")?, direction);
                (!file[name].is_nil()).then(compile).transpose().map_err(|error| error.within(name))
            };
            let mut tokenizer = Self {
                prefix: pattern("prefix_search", Direction::Forward)?,
                suffix: pattern("suffix_search", Direction::Backward)?,
                infix: pattern("infix_finditer", Direction::Forward)?,
                token: pattern("token_match", Direction::Forward)?,
                url: pattern("url_match", Direction::Forward)?,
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
