//! CoNLL-U, the format of Universal Dependencies: a word on each line, and a blank line after each sentence.

use serde::{Deserialize, Serialize};
use sinew_registry::Result;

use super::{Answers, DataFile, Examples, Inputs, Labels, Sentences};

const FIELDS: usize = 10;

/// The fields that a tagger can learn, by position.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TagColumn {
    Upos = 3,
    Xpos = 4,
}

pub(super) fn recognises(file: &DataFile) -> bool {
    let name = file.path.to_string_lossy().to_lowercase();
    if name.trim_end_matches(".gz").ends_with(".conllu") {
        return true;
    }
    let start = String::from_utf8_lossy(&file.bytes[..file.bytes.len().min(1 << 16)]);
    let mut lines = start.trim_start_matches('\u{feff}').lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let fields: Vec<_> = first.split('\t').collect();
    // Ten columns of numbers are a table, even if they start with 1.
    let is_text = |field: &&&str| field.replace(',', ".").parse::<f64>().is_err();
    fields.len() == FIELDS && fields[0].split('-').next() == Some("1") && fields.iter().filter(is_text).count() > 5
}

pub(super) fn read(file: &DataFile, tags: Option<TagColumn>) -> Result<Examples> {
    let (mut sentences, mut labels) = (Sentences::default(), Labels::default());
    let text = file.text()?;
    file.expect_room(text.lines().count(), 0)?;
    for (number, line) in (1..).zip(text.lines()) {
        // Files that were joined end to end have a byte-order mark at each seam.
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            sentences.end_sentence();
        } else if !line.starts_with('#') {
            add_word(line, tags, &mut sentences, &mut labels).map_err(|message| file.error_at(number, message))?;
        } else if line.contains('\r') {
            return Err(file.error_at(number, "lines must end with a line feed, not only a carriage return"));
        }
    }
    sentences.end_sentence();
    let answers = if tags.is_some() { Answers::Classes(labels) } else { Answers::Unread };
    Ok(Examples { inputs: Inputs::Sentences(sentences), answers })
}

fn add_word(line: &str, tags: Option<TagColumn>, sentences: &mut Sentences, labels: &mut Labels) -> Result<(), String> {
    let fields: Vec<_> = line.split('\t').map(str::trim).take(FIELDS + 1).collect();
    if fields.len() != FIELDS {
        return Err(format!("expected {FIELDS} fields with tabs between them, got {}", line.split('\t').count()));
    }
    let (id, word) = (fields[0], fields[1]);
    // Ranges such as 1-2 repeat their words, and empty nodes such as 8.1 are not words.
    if id.split_once(['-', '.']).is_some_and(|(from, to)| from.parse::<u32>().is_ok() && to.parse::<u32>().is_ok()) {
        return Ok(());
    }
    let expected = sentences.open_len() + 1;
    if id.parse() != Ok(expected) {
        let hint = if id == "1" { "; a blank line must come between sentences" } else { "" };
        return Err(format!("expected word number {expected}, got {id:?}{hint}"));
    }
    if let Some(column) = tags {
        match fields[column as usize] {
            "" | "_" => return Err(format!("the word {word:?} has no {} tag", format!("{column:?}").to_uppercase())),
            tag => labels.push(tag)?,
        }
    }
    sentences.words.push(word.to_owned());
    Ok(())
}
