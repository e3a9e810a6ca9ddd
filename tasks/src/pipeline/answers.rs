//! Answers a file batch by batch.

use std::collections::VecDeque;
use std::fmt::{self, Debug};

use sinew_data::{Example, Examples, Input};
use sinew_registry::Result;
use sinew_registry::ops_cpu::threads;

use crate::{Answer, Pipeline};

/// The answers to a file or folder, in order and in level memory.
///
/// A file ends at its first error. A folder has an error in the place of each file that cannot be read.
pub struct Answers<'a> {
    pipeline: &'a Pipeline,
    /// There are none once the model has failed.
    examples: Option<Examples>,
    batch_size: usize,
    is_first_batch: bool,
    ready: VecDeque<Result<(Example, Answer)>>,
}

impl<'a> Answers<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, examples: Examples, batch_size: usize) -> Self {
        Self { pipeline, examples: Some(examples), batch_size, is_first_batch: true, ready: VecDeque::new() }
    }

    #[cfg(feature = "speech")]
    pub(super) fn of_one(pipeline: &'a Pipeline, answer: Answer) -> Self {
        let ready = [Ok((Example::new("", None), answer))].into();
        Self { pipeline, examples: None, batch_size: 1, is_first_batch: true, ready }
    }

    /// Whether the next answer needs more input. Flush the earlier ones now: on a pipe, the sender may be waiting.
    pub fn is_between_batches(&self) -> bool {
        self.ready.is_empty()
    }

    pub(super) fn next_outcome(&mut self) -> Option<Result<(Example, Answer)>> {
        if self.ready.is_empty() {
            self.answer_batch();
        }
        self.ready.pop_front()
    }

    fn answer_batch(&mut self) {
        let Some(examples) = &mut self.examples else { return };
        let room = self.pipeline.text_bytes(std::mem::take(&mut self.is_first_batch)) * threads();
        let (batch, unreadable) = read_batch(examples, self.batch_size, room);
        if !batch.is_empty() {
            let answers = self.pipeline.answer(&Vec::from_iter(&batch));
            self.ready.extend(batch.into_iter().zip(answers).map(|(example, answer)| Ok((example, answer?))));
        }
        match self.ready.iter().position(Result::is_err) {
            Some(failed) => {
                self.ready.truncate(failed + 1);
                self.examples = None;
            }
            None => self.ready.extend(unreadable.map(Err)),
        }
    }
}

/// The next examples, with about `room` bytes of text at most, and the error that came after them, if one did.
fn read_batch(examples: &mut Examples, most: usize, mut room: usize) -> (Vec<Example>, Option<sinew_registry::Error>) {
    let mut batch = Vec::new();
    while batch.len() < most && room > 0 && (batch.is_empty() || !examples.would_wait()) {
        match examples.next() {
            Some(Ok(example)) => {
                room = room.saturating_sub(match &example.input {
                    Input::Text(text) => text.len(),
                    Input::Pair(texts) => texts[0].len() + texts[1].len(),
                    _ => 0,
                });
                batch.push(example);
            }
            end => return (batch, end.and_then(Result::err)),
        }
    }
    (batch, None)
}

impl Iterator for Answers<'_> {
    type Item = Result<Answer>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_outcome()?.map(|(_, answer)| answer))
    }
}

impl Debug for Answers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").field("examples", &self.examples).finish_non_exhaustive()
    }
}
