//! The loop that generates, for one sequence or for several at once.

use std::collections::VecDeque;
use std::fmt::{self, Debug};

use sinew_registry::ops::Lengths;
use sinew_registry::prelude::*;

use super::sampling::choose;
use super::stream::TextStream;
use super::{CHUNK, GenerationOptions, LanguageModel, PromptCache};

/// What has been generated after one prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// The text, without special tokens.
    pub text: String,
    /// The new tokens, with the one that stopped the text.
    pub ids: Vec<u32>,
    /// Why it ended, once it has.
    pub stop: Option<Stop>,
    /// How many of the prompt's tokens were in the cache, and so were not read again.
    pub cached_tokens: usize,
}

/// Why a text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// One of the stop tokens came.
    Token,
    /// One of the stop strings came.
    String,
    /// It has as many tokens as were asked for.
    MaxTokens,
    /// The model can read no more.
    Context,
}

/// # Generating
impl LanguageModel {
    /// The text that follows `prompt`, computed as its pieces are taken. A prompt that is empty or longer than the
    /// context is an error.
    pub fn generate<'a>(
        &'a self,
        prompt: &[u32],
        options: &GenerationOptions,
        cache: &'a mut PromptCache,
    ) -> Result<Generation<'a>> {
        self.generate_batch([(prompt, options, cache)]).map(Generation)
    }

    /// As [`generate`](Self::generate), for prompts of any lengths at once, each with its own options and cache. A step
    /// reads the weights once for all of them.
    pub fn generate_batch<'a, 'r>(
        &'a self,
        requests: impl IntoIterator<Item = (&'r [u32], &'r GenerationOptions, &'a mut PromptCache)>,
    ) -> Result<BatchGeneration<'a>> {
        let mut sequences = Vec::new();
        for (prompt, options, cache) in requests {
            options.check()?;
            self.expect_fits(prompt)?;
            // The last token is read in any case, for its logits.
            cache.keep_start_of(&prompt[..prompt.len() - 1]);
            let stop = (options.max_tokens == Some(0)).then_some(Stop::MaxTokens);
            let completion = Completion { stop, cached_tokens: cache.ids.len(), ..Completion::default() };
            let stream = TextStream::default();
            sequences.push(Sequence { ids: prompt.to_vec(), options: options.clone(), cache, stream, completion });
        }
        Ok(BatchGeneration { model: self, sequences, ready: VecDeque::new(), has_failed: false })
    }

    /// Reads the next chunk of each sequence, and gives a row of logits for the last token of each.
    fn read(&self, sequences: &mut [&mut Sequence]) -> Result<Tensor> {
        let chunks = Vec::from_iter(sequences.iter().map(|sequence| sequence.next_chunk()));
        let lengths = Lengths::new(Vec::from_iter(chunks.iter().map(|chunk| chunk.len())))?;
        let x = self.inputs_keeping(&chunks, &Vec::from_iter(lengths.ranges().map(|rows| rows.end - 1)))?;
        let caches = sequences.iter_mut().map(|sequence| &mut sequence.cache.layers);
        let logits = self.model.predict_cached_batch(x, &Mode::predict(), caches)?;
        for sequence in sequences {
            let read = sequence.next_chunk().to_vec();
            sequence.cache.ids.extend(read);
        }
        Ok(logits)
    }
}

struct Sequence<'a> {
    /// The prompt and the new tokens.
    ids: Vec<u32>,
    options: GenerationOptions,
    cache: &'a mut PromptCache,
    stream: TextStream,
    completion: Completion,
}

impl Sequence<'_> {
    fn unread(&self) -> &[u32] {
        &self.ids[self.cache.ids.len()..]
    }

    fn next_chunk(&self) -> &[u32] {
        &self.unread()[..self.unread().len().min(CHUNK)]
    }

    /// Adds a token, and gives the text that can be shown for it.
    fn push(&mut self, id: u32, model: &LanguageModel) -> String {
        self.ids.push(id);
        self.completion.ids.push(id);
        let stop = if self.options.stop_tokens.contains(&id) {
            Some(Stop::Token)
        } else if Some(self.completion.ids.len()) == self.options.max_tokens {
            Some(Stop::MaxTokens)
        } else {
            (self.ids.len() > model.context_length).then_some(Stop::Context)
        };
        let bytes = if stop == Some(Stop::Token) { Vec::new() } else { model.vocabulary.bytes(id) };
        let piece = self.stream.push(&bytes, &self.options.stop_strings, stop.is_some());
        self.completion.stop = if self.stream.has_stopped() { Some(Stop::String) } else { stop };
        self.completion.text.push_str(&piece);
        piece
    }
}

/// Several texts as they are generated. Each item is the number of a prompt, and the piece of text for its next token.
/// After an error there are no more.
#[must_use = "nothing is generated until its pieces are taken"]
pub struct BatchGeneration<'a> {
    model: &'a LanguageModel,
    sequences: Vec<Sequence<'a>>,
    ready: VecDeque<(usize, String)>,
    has_failed: bool,
}

impl BatchGeneration<'_> {
    /// Generates the rest, and gives all that followed each prompt.
    pub fn finish(mut self) -> Result<Vec<Completion>> {
        self.try_for_each(|piece| piece.map(drop))?;
        Ok(self.sequences.into_iter().map(|sequence| sequence.completion).collect())
    }

    /// Adds a token to each sequence that has not ended.
    fn step(&mut self) -> Result<()> {
        let open = self.sequences.iter_mut().enumerate().filter(|(_, sequence)| sequence.completion.stop.is_none());
        let (numbers, mut open): (Vec<_>, Vec<_>) = open.unzip();
        if open.is_empty() {
            return Ok(());
        }
        for sequence in &mut open {
            while sequence.unread().len() > CHUNK {
                self.model.read(&mut [&mut **sequence])?;
            }
        }
        let logits = self.model.read(&mut open)?;
        for (row, (number, sequence)) in numbers.into_iter().zip(open).enumerate() {
            let mut logits = logits.narrow(0, row, 1)?.cast(DType::F32)?.to_vec()?;
            let id = choose(&mut logits, &sequence.ids, &sequence.options)?;
            self.ready.push_back((number, sequence.push(id, self.model)));
        }
        Ok(())
    }
}

impl Iterator for BatchGeneration<'_> {
    type Item = Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        if self.ready.is_empty()
            && let Err(error) = self.step()
        {
            self.has_failed = true;
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}

impl Debug for BatchGeneration<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.sequences.iter().map(|sequence| &sequence.completion)).finish()
    }
}

/// A text as it is generated: a piece for each token. A piece is empty where its token is special, ends inside a
/// character or may start a stop string. After an error there are no more.
#[derive(Debug)]
#[must_use = "nothing is generated until its pieces are taken"]
pub struct Generation<'a>(BatchGeneration<'a>);

impl Generation<'_> {
    /// Generates the rest, and gives all that followed the prompt.
    pub fn finish(self) -> Result<Completion> {
        Ok(self.0.finish()?.remove(0))
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(_, piece)| piece))
    }
}
