//! Reads users' files into examples. Nothing here knows about models or tensors.

mod conllu;
mod csv;
mod file;
mod fingerprint;
mod idx;
mod images;
mod labels;
#[cfg(test)]
mod tests;
mod text;
mod texts;

use std::ops::Range;

use sinew_registry::Result;

pub(crate) use self::conllu::TagColumn;
pub(crate) use self::csv::{Column, Columns, CsvOptions};
pub(crate) use self::file::DataFile;
pub(crate) use self::images::images_in;
pub(crate) use self::labels::{Labels, look_alikes, sort_labels};
pub(crate) use self::texts::Texts;

/// The most columns in a table, or values in an item of an IDX file.
const MAX_WIDTH: usize = 1 << 20;

/// What a file holds: the inputs, and the right answer for each row or word.
pub(crate) struct Examples {
    pub(crate) inputs: Inputs,
    pub(crate) answers: Answers,
}

pub(crate) enum Inputs {
    Rows(Rows),
    Sentences(Sentences),
}

pub(crate) enum Answers {
    Unread,
    Classes(Labels),
    Numbers(Vec<f32>),
}

/// Which [`Answers`] to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wanted {
    Nothing,
    Classes,
    Numbers,
}

impl Examples {
    pub(crate) fn len(&self) -> usize {
        match &self.inputs {
            Inputs::Rows(rows) => rows.len(),
            Inputs::Sentences(sentences) => sentences.ends.len(),
        }
    }

    /// The positions in `answers` that belong to one example.
    pub(crate) fn span(&self, index: usize) -> Range<usize> {
        match &self.inputs {
            Inputs::Rows(_) => index..index + 1,
            Inputs::Sentences(sentences) => sentences.span(index),
        }
    }
}

/// At most `most` of the items, evenly spread, since files are often sorted by class.
pub(crate) fn spread<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    let count = items.len().min(most);
    (0..count).map(|nth| items[(nth as u64 * items.len() as u64 / count as u64) as usize].clone()).collect()
}

/// Rows of `width` numbers each. `width` is never zero.
pub(crate) struct Rows {
    values: Values,
    pub(crate) width: usize,
}

/// Pixels stay bytes until they are in a batch, which takes a quarter of the memory.
enum Values {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Rows {
    fn len(&self) -> usize {
        match &self.values {
            Values::Bytes(values) => values.len() / self.width,
            Values::Floats(values) => values.len() / self.width,
        }
    }

    /// The row, if it is stored as bytes.
    pub(crate) fn bytes(&self, index: usize) -> Option<&[u8]> {
        if let Values::Bytes(values) = &self.values { values.chunks_exact(self.width).nth(index) } else { None }
    }

    pub(crate) fn append_row(&self, index: usize, to: &mut Vec<f32>) {
        let span = index * self.width..(index + 1) * self.width;
        match &self.values {
            Values::Bytes(values) => to.extend(values[span].iter().map(|&byte| f32::from(byte))),
            Values::Floats(values) => to.extend_from_slice(&values[span]),
        }
    }
}

/// Sentences stored end to end. None is empty.
#[derive(Default)]
pub(crate) struct Sentences {
    pub(crate) words: Vec<String>,
    ends: Vec<usize>,
}

impl Sentences {
    pub(crate) fn span(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    fn open_len(&self) -> usize {
        self.words.len() - self.ends.last().unwrap_or(&0)
    }

    fn end_sentence(&mut self) {
        if self.open_len() > 0 {
            self.ends.push(self.words.len());
        }
    }
}

impl DataFile {
    /// Whether the file is CoNLL-U, going by its name or its first word line.
    pub(crate) fn is_conllu(&self) -> bool {
        conllu::recognises(self)
    }

    /// Reads IDX or CSV as training data, and gives the columns that it settled on.
    pub(crate) fn first_rows(&self, options: &CsvOptions, wanted: Wanted) -> Result<(Examples, Columns)> {
        if idx::recognises(self) {
            let (rows, answers) = idx::read(self, wanted)?;
            let columns = Columns::label_last(rows.width);
            return Ok((Examples { inputs: Inputs::Rows(rows), answers }, columns));
        }
        csv::read_first(self, options, wanted)
    }

    /// Reads IDX or CSV that must have the same inputs as the training data.
    pub(crate) fn rows(&self, columns: &Columns, wanted: Wanted) -> Result<Examples> {
        if self.is_conllu() {
            return Err(self.error("this is CoNLL-U, but the model takes rows of numbers"));
        }
        if !idx::recognises(self) {
            return csv::read_like(self, columns, wanted);
        }
        let (rows, answers) = idx::read(self, wanted)?;
        if rows.width != columns.input_count() {
            return Err(self.error(format!(
                "expected {} values in each item, got {}",
                columns.input_count(),
                rows.width
            )));
        }
        Ok(Examples { inputs: Inputs::Rows(rows), answers })
    }

    /// Reads CoNLL-U or, if no tags are wanted, plain text.
    pub(crate) fn sentences(&self, tags: Option<TagColumn>) -> Result<Examples> {
        if idx::recognises(self) {
            Err(self.error("this is an IDX file, but the model takes sentences"))
        } else if self.is_conllu() {
            conllu::read(self, tags)
        } else if tags.is_some() {
            Err(self.error("expected CoNLL-U, which has the right tag for each word"))
        } else {
            text::read(self)
        }
    }
}
