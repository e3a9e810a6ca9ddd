//! CoNLL-U, the format of Universal Dependencies: a word on each line, and a blank line after each sentence.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::lines::Lines;
use crate::stream::Reader;
use crate::{Example, Input, Label, Result};

const FIELDS: usize = 10;

/// The fields of CoNLL-U that a tagger can learn.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TagColumn {
    /// The universal part of speech.
    #[default]
    Upos = 3,
    /// The treebank's own tag.
    Xpos = 4,
}

impl Display for TagColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Upos { "UPOS" } else { "XPOS" })
    }
}

pub(super) struct Conllu {
    pub(super) lines: Lines,
    pub(super) tags: Option<TagColumn>,
}

#[derive(Default)]
struct Sentence {
    words: Vec<String>,
    tags: Vec<String>,
}

impl Reader for Conllu {
    fn read(&mut self) -> Result<Option<Example>> {
        let mut sentence = Sentence::default();
        let mut first_line = None;
        while let Some(line) = self.lines.next()? {
            let text = line.text.trim();
            if text.is_empty() && !sentence.words.is_empty() {
                break;
            }
            if !text.is_empty() && !text.starts_with('#') {
                first_line.get_or_insert(line.number);
                let added = sentence.add_word(text, self.tags);
                added.map_err(|message| self.lines.origin().at_line(line.number).error(message))?;
            }
        }
        let Some(line) = first_line.filter(|_| !sentence.words.is_empty()) else { return Ok(None) };
        let label = self.tags.map(|_| Label::Tags(sentence.tags));
        Ok(Some(self.lines.origin().at_line(line).example(Input::Words(sentence.words), label)))
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait()
    }
}

impl Sentence {
    fn add_word(&mut self, line: &str, tags: Option<TagColumn>) -> Result<(), String> {
        let fields: Vec<_> = line.split('\t').map(str::trim).take(FIELDS + 1).collect();
        if fields.len() != FIELDS {
            return Err(format!("expected {FIELDS} fields with tabs between them, got {}", line.split('\t').count()));
        }
        let (id, word) = (fields[0], fields[1]);
        // Ranges such as 1-2 repeat their words, and empty nodes such as 8.1 are not words.
        let is_number = |part: &str| part.parse::<u32>().is_ok();
        if id.split_once(['-', '.']).is_some_and(|(from, to)| is_number(from) && is_number(to)) {
            return Ok(());
        }
        let expected = self.words.len() + 1;
        if id.parse() != Ok(expected) {
            let hint = if id == "1" { "; a blank line must come between sentences" } else { "" };
            return Err(format!("expected word number {expected}, got {id:?}{hint}"));
        }
        if let Some(column) = tags {
            match fields[column as usize] {
                "" | "_" => return Err(format!("the word {word:?} has no {column} tag")),
                tag => self.tags.push(tag.to_owned()),
            }
        }
        self.words.push(word.to_owned());
        Ok(())
    }
}
