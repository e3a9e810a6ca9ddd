//! Plain text: a sentence on each line, with spaces between its words.

use sinew_registry::Result;

use super::{Answers, DataFile, Examples, Inputs, Sentences};

pub(super) fn read(file: &DataFile) -> Result<Examples> {
    let (text, mut sentences) = (file.text()?, Sentences::default());
    file.expect_room(text.split_whitespace().count(), text.len())?;
    for line in text.split(['\n', '\r']) {
        sentences.words.extend(line.trim_start_matches('\u{feff}').split_whitespace().map(str::to_owned));
        sentences.end_sentence();
    }
    Ok(Examples { inputs: Inputs::Sentences(sentences), answers: Answers::Unread })
}
