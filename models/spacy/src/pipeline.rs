//! From texts to documents, in level memory and on all threads.

use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::path::Path;

use sinew_ops_core::{Error, Result};
use sinew_ops_cpu::threads;
use sinew_ops_cpu::toolkit::for_each;

use crate::batch::{Batch, Draft};
use crate::components::Component;
use crate::tokenizer::Tokenizer;
use crate::vocabulary::Vocabulary;
use crate::{Document, load};

/// The most characters that one text may have, as in spaCy.
pub const MAX_CHARS: usize = 1_000_000;

/// The bytes of text that one thread takes at a time. Their activations stay in its cache.
const GROUP_BYTES: usize = 4 << 10;

/// The most groups that are read ahead for each thread. The first rounds take fewer, to answer sooner.
const GROUPS_PER_THREAD: usize = 16;

/// A spaCy pipeline, loaded from its folder.
pub struct Pipeline {
    pub(crate) tokenizer: Tokenizer,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) stages: Vec<Stage>,
}

/// An enabled component.
pub(crate) struct Stage {
    pub(crate) name: String,
    pub(crate) component: Box<dyn Component>,
    /// The `tok2vec` component that it listens to.
    pub(crate) upstream: Option<String>,
}

impl Pipeline {
    /// Loads the folder that holds a pipeline's `config.cfg`, with the components that the config enables, as
    /// `spacy.load` does. An error names the file, the component or the architecture at fault.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        load::pipeline(folder.as_ref(), None)
    }

    /// Loads only these components, and any `tok2vec` that they listen to. They run in the config's order, and may
    /// include one that it disables, such as `senter`. The others' files are not read.
    ///
    /// ```
    /// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spacy/tiny");
    /// let pipeline = sinew_spacy::Pipeline::load_only(folder, &["tagger"])?;
    /// assert_eq!(pipeline.components().collect::<Vec<_>>(), ["tok2vec", "tagger"]);
    /// # Ok::<(), sinew_spacy::Error>(())
    /// ```
    pub fn load_only(folder: impl AsRef<Path>, components: &[&str]) -> Result<Self> {
        load::pipeline(folder.as_ref(), Some(components))
    }

    /// The names of the components that run, in order.
    pub fn components(&self) -> impl ExactSizeIterator<Item = &str> {
        self.stages.iter().map(|stage| stage.name.as_str())
    }

    /// Runs the pipeline on a text. For many texts, [`pipe`](Self::pipe) is much faster.
    pub fn process(&self, text: impl Into<String>) -> Result<Document> {
        let draft = self.tokenize(text.into())?;
        Ok(self.annotate(vec![draft])?.remove(0).document)
    }

    /// What [`process`](Self::process) gives for each text, in order. It reads ahead about 64 KiB for each thread, so
    /// there may be any number of texts. One that fails, as by being too long, gives an error in its place, and the
    /// rest go on.
    pub fn pipe<T: Into<String>>(&self, texts: impl IntoIterator<Item = T>) -> impl Iterator<Item = Result<Document>> {
        let mut texts = texts.into_iter().map(Into::into).fuse();
        let mut ready = VecDeque::new();
        let mut groups_each = 1;
        std::iter::from_fn(move || {
            if ready.is_empty() {
                groups_each = GROUPS_PER_THREAD.min(4 * groups_each);
                ready = self.process_groups(read_groups(&mut texts, groups_each * threads()));
            }
            ready.pop_front()
        })
    }

    fn process_groups(&self, groups: Vec<Vec<String>>) -> VecDeque<Result<Document>> {
        let mut results: Vec<Vec<_>> = groups.iter().map(|_| Vec::new()).collect();
        for_each(groups.into_iter().zip(&mut results), |(texts, results)| *results = self.process_group(texts));
        results.into_iter().flatten().collect()
    }

    /// A group that fails is tried again one by one, so that only the texts at fault lose their answers.
    fn process_group(&self, texts: Vec<String>) -> Vec<Result<Document>> {
        let drafts = texts.iter().map(|text| self.tokenize(text.clone())).collect::<Result<_>>();
        match drafts.and_then(|drafts| self.annotate(drafts)) {
            Ok(drafts) => drafts.into_iter().map(|draft| Ok(draft.document)).collect(),
            Err(_) => texts.into_iter().map(|text| self.process(text)).collect(),
        }
    }

    pub(crate) fn tokenize(&self, text: String) -> Result<Draft> {
        if text.len() > MAX_CHARS && text.chars().nth(MAX_CHARS).is_some() {
            return Err(Error::invalid(format_args!("the text has more than {MAX_CHARS} characters; split it up")));
        }
        let tokens = self.vocabulary.tokens(&text, self.tokenizer.tokenize(&text));
        let mut document = Document::new(text, tokens);
        if let Some(vectors) = &self.vocabulary.vectors {
            document.vector = vectors.mean(document.words())?;
        }
        Ok(Draft::new(document, self.vocabulary.language.clone()))
    }

    pub(crate) fn annotate(&self, drafts: Vec<Draft>) -> Result<Vec<Draft>> {
        let mut batch = Batch { drafts, vocabulary: &self.vocabulary, shared: Vec::new() };
        for (index, stage) in self.stages.iter().enumerate() {
            stage.component.annotate(&mut batch).map_err(|error| error.within(&stage.name))?;
            let later = &self.stages[index + 1..];
            batch.shared.retain(|(name, _)| later.iter().any(|stage| stage.upstream.as_ref() == Some(name)));
        }
        Ok(batch.drafts)
    }
}

/// The next texts, in groups of [`GROUP_BYTES`] or more. A long text counts as several groups.
fn read_groups(texts: &mut dyn Iterator<Item = String>, most_groups: usize) -> Vec<Vec<String>> {
    let mut groups = Vec::new();
    let mut total = 0;
    while total < GROUP_BYTES * most_groups {
        let mut group = Vec::new();
        let mut bytes = 0;
        while bytes < GROUP_BYTES
            && let Some(text) = texts.next()
        {
            // Even an empty text takes room.
            bytes += text.len() + 8;
            group.push(text);
        }
        if group.is_empty() {
            break;
        }
        total += bytes;
        groups.push(group);
    }
    groups
}

impl Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("components", &Vec::from_iter(self.components())).finish_non_exhaustive()
    }
}
