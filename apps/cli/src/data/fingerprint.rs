//! Tells whether two processes have read the same examples, whatever the files were called and however they were saved.

use sinew_registry::ops::sequence::murmur::hash64a;

use super::{Answers, Examples, Inputs, Values};

impl Examples {
    /// A hash of these examples in this order. Checkpoints keep it, so it must never change.
    pub(crate) fn fingerprint(&self, indices: &[usize]) -> u64 {
        indices.iter().fold(0, |hash, &index| self.hash_answers(index, self.hash_inputs(index, hash)))
    }

    fn hash_inputs(&self, index: usize, hash: u64) -> u64 {
        match &self.inputs {
            Inputs::Rows(rows) => {
                let span = index * rows.width..(index + 1) * rows.width;
                match &rows.values {
                    Values::Bytes(values) => hash64a(&values[span], hash),
                    Values::Floats(values) => hash_numbers(&values[span], hash),
                }
            }
            Inputs::Sentences(sentences) => hash_texts(sentences.words[sentences.span(index)].iter(), hash),
        }
    }

    fn hash_answers(&self, index: usize, hash: u64) -> u64 {
        match &self.answers {
            Answers::Unread => hash,
            Answers::Classes(labels) => {
                hash_texts(labels.ids[self.span(index)].iter().map(|&id| &labels.names[id]), hash)
            }
            Answers::Numbers(numbers) => hash_numbers(&numbers[self.span(index)], hash),
        }
    }
}

fn hash_numbers(numbers: &[f32], hash: u64) -> u64 {
    hash64a(&numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>(), hash)
}

fn hash_texts<'a>(texts: impl Iterator<Item = &'a String>, hash: u64) -> u64 {
    texts.fold(hash, |hash, text| hash64a(text.as_bytes(), hash))
}
