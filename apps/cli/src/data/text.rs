//! Plain text: a sentence on each line, with spaces between its words.

use sinew_registry::Result;

use super::{Answers, DataFile, Examples, Inputs, Sentences};

pub(super) fn read(file: &DataFile) -> Result<Examples> {
    let mut sentences = Sentences::default();
    for line in file.text()?.split(['\n', '\r']) {
        sentences.words.extend(line.split_whitespace().map(str::to_owned));
        sentences.end_sentence();
    }
    Ok(Examples { inputs: Inputs::Sentences(sentences), answers: Answers::Unread })
}
