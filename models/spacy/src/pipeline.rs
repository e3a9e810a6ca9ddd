//! From texts to documents, in level memory and on all threads.

use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::path::Path;

use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::toolkit::for_each;
use sinew_ops_cpu::{cpu, threads};
use sinew_registry::Config;
use sinew_registry::files::expect_regular;

use crate::Document;
use crate::components::Components;
use crate::ner::Reader;
use crate::part::Part;
use crate::tokenizer::Tokenizer;
use crate::vocabulary::{ATTRIBUTES, Norms, features};

/// The most characters that one text may have, as in spaCy.
pub const MAX_CHARS: usize = 1_000_000;

/// The bytes of text that one thread takes at a time. Their activations stay in its cache.
const GROUP_BYTES: usize = 4 << 10;

/// The most groups that are read ahead for each thread. The first rounds take fewer, to answer sooner.
const GROUPS_PER_THREAD: usize = 16;

/// A longer document goes through the models in parts.
const PART_TOKENS: usize = 2048;

/// A spaCy pipeline, loaded from its folder.
pub struct Pipeline {
    tokenizer: Tokenizer,
    norms: Norms,
    components: Components,
}

impl Pipeline {
    /// Loads the folder that holds a pipeline's `config.cfg`. An error names the file or the architecture at fault.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let path = folder.join("config.cfg");
        expect_regular(&path)?;
        let config = Config::read(path)?;
        let tokenizer = config.get("nlp.tokenizer").and_then(|section| section["@tokenizers"].as_str());
        if tokenizer != Some("spacy.Tokenizer.v1") {
            let problem = format!("the tokenizer must be spacy.Tokenizer.v1, not {}", tokenizer.unwrap_or("absent"));
            return Err(config.locate("nlp.tokenizer", Error::invalid(problem)));
        }
        Ok(Self {
            components: Components::load(folder, &config)?,
            tokenizer: Tokenizer::load(&folder.join("tokenizer"))?,
            norms: Norms::load(&folder.join("vocab").join("lookups.bin"))?,
        })
    }

    /// The components that spaCy would run and this doesn't, such as the parser.
    pub fn skipped(&self) -> &[String] {
        &self.components.skipped
    }

    /// Tokenizes and tags a text, and finds its entities. For many texts, [`pipe`](Self::pipe) is much faster.
    pub fn process(&self, text: impl Into<String>) -> Result<Document> {
        let mut documents = [self.tokenize(text.into())?];
        self.annotate(&mut documents.each_mut())?;
        let [document] = documents;
        Ok(document)
    }

    /// What [`process`](Self::process) gives for each text, in order. It reads ahead about 64 KiB for each thread, so
    /// there may be any number of texts. One that is too long gives an error in its place, and the rest go on.
    pub fn pipe<T: Into<String>>(&self, texts: impl IntoIterator<Item = T>) -> impl Iterator<Item = Result<Document>> {
        let (mut texts, mut ready) = (texts.into_iter().map(Into::into).fuse(), VecDeque::new());
        let mut groups_each = 1;
        std::iter::from_fn(move || {
            if ready.is_empty() {
                groups_each = GROUPS_PER_THREAD.min(4 * groups_each);
                ready = self.process_some(&mut texts, groups_each * threads());
            }
            ready.pop_front()
        })
    }

    fn process_some(&self, texts: &mut dyn Iterator<Item = String>, most_groups: usize) -> VecDeque<Result<Document>> {
        let (mut groups, mut total) = (Vec::new(), 0);
        while total < GROUP_BYTES * most_groups {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while bytes < GROUP_BYTES
                && let Some(text) = texts.next()
            {
                // Even an empty text takes room.
                bytes += text.len() + 8;
                group.push(text);
            }
            total += bytes.max(GROUP_BYTES);
            groups.extend((!group.is_empty()).then_some(group));
        }
        let mut results: Vec<Vec<_>> = groups.iter().map(|_| Vec::new()).collect();
        for_each(groups.into_iter().zip(&mut results), |(texts, results)| {
            *results = texts.into_iter().map(|text| self.tokenize(text)).collect();
            if let Err(error) = self.annotate(&mut results.iter_mut().flatten().collect::<Vec<_>>()) {
                results.fill_with(|| Err(Error::invalid(&error)));
            }
        });
        results.into_iter().flatten().collect()
    }

    fn tokenize(&self, text: String) -> Result<Document> {
        if text.len() > MAX_CHARS && text.chars().nth(MAX_CHARS).is_some() {
            return Err(Error::invalid(format_args!("the text has more than {MAX_CHARS} characters; split it up")));
        }
        let tokens = self.norms.tokens(&text, self.tokenizer.tokenize(&text));
        Ok(Document { text, tokens, entities: Vec::new() })
    }

    /// A token's vector depends only on its near neighbours, so a part with that much context gives exact results.
    fn annotate(&self, documents: &mut [&mut Document]) -> Result<()> {
        let (reach, mut reader) = (self.components.reach, Reader::default());
        let (mut parts, mut inputs, mut rows) = (Vec::new(), Vec::new(), 0);
        for document in 0..documents.len() {
            let len = documents[document].tokens.len();
            for start in (0..len).step_by(PART_TOKENS) {
                let (Document { text, tokens: all, .. }, tokens) =
                    (&*documents[document], start..len.min(start + PART_TOKENS));
                let context = start.saturating_sub(reach)..len.min(tokens.end.saturating_add(reach));
                let ids = context.clone().flat_map(|position| features(text, all, position)).collect();
                inputs.push(Tensor::from_vec(ids, [context.len(), ATTRIBUTES.len()], cpu())?);
                parts.push(Part { document, tokens, first_row: rows + start - context.start });
                rows += context.len();
                if rows >= PART_TOKENS {
                    self.components.annotate(std::mem::take(&mut inputs), &parts, documents, &mut reader)?;
                    (parts, rows) = (Vec::new(), 0);
                }
            }
        }
        if parts.is_empty() { Ok(()) } else { self.components.annotate(inputs, &parts, documents, &mut reader) }
    }
}

impl Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("skipped", &self.skipped()).finish_non_exhaustive()
    }
}
