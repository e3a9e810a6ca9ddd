//! Texts and sentences, from plain text, CSV, JSON Lines, CoNLL and CoNLL-U.

mod cells;
mod chats;
mod columns;
mod conll;
mod conllu;
mod features;
mod iob;
mod records;
mod words;

use serde::Deserialize;

pub use self::chats::read_texts_or_chats;
pub use self::columns::TextColumns;
use self::conll::Conll;
pub use self::conll::{has_entity_tags, read_entities};
use self::conllu::Conllu;
pub use self::conllu::TagColumn;
pub use self::features::{Feature, plain_punctuation};
pub use self::iob::EntityTag;
pub use self::records::{read_records, read_training_records};
pub use self::words::find_words;
use crate::json::next_record;
use crate::lines::{Line, Lines};
use crate::source::format_of_line;
use crate::stream::Reader;
use crate::{Example, Examples, Format, Input, Label, Result, Source};

/// A line that looks like another format is refused among the first so many. Later it is just an odd text.
const CHECKED_LINES: usize = 20;

/// Reads each line, or the `text` of each JSON record, as an [`Input::Text`]. A blank line is an empty text.
pub fn read_texts(source: Source) -> Result<Examples> {
    let origin = source.origin().clone();
    match source.format() {
        Format::Text => Ok(Examples::from_reader(origin, Plain::new(source, false)?)),
        Format::JsonLines => Ok(Examples::from_reader(origin, JsonTexts(source.into_lines()?.0))),
        _ => Err(source.mismatch("texts")),
    }
}

/// Reads each sentence as [`Input::Words`] and, if a column of `tags` is given, its [`Label::Tags`].
///
/// A JSON record has lists of `words` and `tags`, or a `text`. Plain text has a sentence on each line that isn't blank,
/// with spaces between its words. In the columns of CoNLL, the tag is the last.
pub fn read_sentences(source: Source, tags: Option<TagColumn>) -> Result<Examples> {
    let origin = source.origin().clone();
    match (source.format(), tags) {
        (Format::Conllu, _) => Ok(Examples::from_reader(origin, Conllu { lines: source.into_lines()?.0, tags })),
        (Format::Conll, _) => Ok(Examples::from_reader(origin, Conll::new(source, tags.map(|_| -1))?)),
        (Format::JsonLines, _) => {
            let reader = JsonSentences { lines: source.into_lines()?.0, needs_tags: tags.is_some() };
            Ok(Examples::from_reader(origin, reader))
        }
        (Format::Text, None) => Ok(Examples::from_reader(origin, Plain::new(source, true)?)),
        (Format::Text, Some(_)) => {
            Err(origin.error("expected CoNLL-U or JSON Lines, with the right tag for each word"))
        }
        _ => Err(source.mismatch("sentences")),
    }
}

/// The words of a sentence that has spaces between them.
pub fn split_words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

struct Plain {
    lines: Lines,
    as_words: bool,
    /// Whether the user said that this is text.
    is_declared: bool,
}

impl Plain {
    fn new(source: Source, as_words: bool) -> Result<Self> {
        let (lines, options) = source.into_lines()?;
        Ok(Self { lines, as_words, is_declared: options.format.is_some() })
    }

    fn expect_text(&self, line: &Line) -> Result<()> {
        if self.is_declared || line.number > CHECKED_LINES {
            return Ok(());
        }
        let Some(format) = format_of_line(&line.text) else { return Ok(()) };
        let message = format!("this line is like {format}, but those before it are plain text; --format says which");
        Err(self.lines.origin().at_line(line.number).error(message))
    }
}

impl Reader for Plain {
    fn read(&mut self) -> Result<Option<Example>> {
        while let Some(line) = self.lines.next()? {
            self.expect_text(&line)?;
            if self.as_words && line.is_blank() {
                continue;
            }
            let input = if self.as_words { Input::Words(split_words(&line.text)) } else { Input::Text(line.text) };
            return Ok(Some(self.lines.origin().at_line(line.number).example(input, None)));
        }
        Ok(None)
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait()
    }
}

struct JsonTexts(Lines);

impl Reader for JsonTexts {
    fn read(&mut self) -> Result<Option<Example>> {
        #[derive(Deserialize)]
        struct Record {
            text: String,
        }

        let Some((Record { text }, line)) = next_record(&mut self.0)? else { return Ok(None) };
        Ok(Some(self.0.origin().at_line(line).example(Input::Text(text), None)))
    }

    fn would_wait(&self) -> bool {
        self.0.would_wait()
    }
}

struct JsonSentences {
    lines: Lines,
    needs_tags: bool,
}

impl Reader for JsonSentences {
    fn read(&mut self) -> Result<Option<Example>> {
        #[derive(Deserialize)]
        struct Record {
            words: Option<Vec<String>>,
            text: Option<String>,
            /// Any value, since it is looked at only if it is needed.
            #[serde(default)]
            tags: serde_json::Value,
        }

        let Some((Record { words, text, tags }, line)) = next_record(&mut self.lines)? else { return Ok(None) };
        let origin = self.lines.origin().at_line(line);
        let Some(words) = words.or_else(|| text.as_deref().map(split_words)) else {
            return Err(origin.error("a record of JSON Lines needs `words` or a `text`"));
        };
        if !self.needs_tags {
            return Ok(Some(origin.example(Input::Words(words), None)));
        }
        let is_whole = |tags: &Vec<String>| tags.len() == words.len() && tags.iter().all(|tag| !tag.is_empty());
        match serde_json::from_value(tags).ok().filter(is_whole) {
            Some(tags) => Ok(Some(origin.example(Input::Words(words), Some(Label::Tags(tags))))),
            None => Err(origin.error(format!("expected `tags`: a text for each of {} words", words.len()))),
        }
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait()
    }
}
