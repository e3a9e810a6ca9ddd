//! A vector for each token of a batch, from a component's own model or from one that it listens to.

mod embedding;
mod winograd;

use std::ops::Range;

use sinew_layers::{Context, Mode, Model};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cpu::toolkit::{Buffer, for_each};

use crate::HashMap;
use crate::architectures::STATIC_VECTORS;
use crate::batch::{Batch, Draft};
use crate::vocabulary::{FEATURES, Vectors, Vocabulary};

/// A longer document goes through the model in parts, so that activations take level memory.
const PART_TOKENS: usize = 1024;

pub(crate) enum Encoder {
    Own(Box<Network>),
    /// Stands for the `tok2vec` component with this name.
    Listener(String),
}

pub(crate) struct Network {
    model: Model,
    width: usize,
    /// How many tokens on each side the model can see.
    reach: usize,
    reads_word_vectors: bool,
}

/// Some tokens of one document. With `reach` tokens of context, they get the vectors that they have in the whole.
struct Part<'a> {
    draft: &'a Draft,
    tokens: Range<usize>,
    context: Range<usize>,
}

impl Encoder {
    pub(crate) fn own(mut model: Model, reach: usize, vocabulary: &Vocabulary) -> Result<Self> {
        let width = model.dim("nO")?;
        if width == 0 {
            return Err(Error::invalid("the width of the tokens' vectors is 0"));
        }
        let found = vocabulary.vectors.as_ref().map_or(0, Vectors::width);
        let mut reads_word_vectors = false;
        for layer in layers_named(&model, STATIC_VECTORS) {
            let expected = layer.dim("nM")?;
            if expected != found {
                let problem = format!("it needs word vectors of width {expected}, but vocab/vectors has width {found}");
                return Err(Error::invalid(problem));
            }
            reads_word_vectors = true;
        }
        speed_up(&mut model, "embed", embedding::equivalent)?;
        speed_up(&mut model, "encode", winograd::equivalent)?;
        Ok(Self::Own(Network { model, width, reach, reads_word_vectors }.into()))
    }

    /// A matrix with a row for each token of the batch.
    pub(crate) fn encode(&self, batch: &Batch) -> Result<Tensor> {
        match self {
            Self::Own(network) => network.encode(batch),
            Self::Listener(upstream) => {
                let shared = batch.shared.iter().find(|(name, _)| name == upstream);
                let (_, vectors) = shared.ok_or_else(|| Error::invalid(format_args!("`{upstream}` has not run")))?;
                Ok(vectors.clone())
            }
        }
    }
}

impl Network {
    fn encode(&self, batch: &Batch) -> Result<Tensor> {
        let rows: usize = batch.drafts.iter().map(Draft::len).sum();
        let word_vectors = batch.vocabulary.vectors.as_ref().filter(|_| self.reads_word_vectors);
        let mut output = Buffer::<f32>::new(rows * self.width)?;
        let mut unwritten = &mut output[..];
        let mut tasks = Vec::new();
        for parts in self.split(&batch.drafts) {
            let (own_rows, rest) = unwritten.split_at_mut(count_tokens(&parts) * self.width);
            unwritten = rest;
            tasks.push((parts, own_rows));
        }
        let mut outcomes: Vec<Result<()>> = tasks.iter().map(|_| Ok(())).collect();
        for_each(tasks.into_iter().zip(&mut outcomes), |((parts, own_rows), outcome)| {
            *outcome = self.encode_parts(&parts, word_vectors, own_rows);
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        output.into_tensor([rows, self.width])
    }

    /// All the tokens, in the lists of parts that go through the model together.
    fn split<'a>(&self, drafts: &'a [Draft]) -> Vec<Vec<Part<'a>>> {
        let mut lists: Vec<Vec<Part>> = Vec::new();
        let mut room = 0;
        for draft in drafts {
            for start in (0..draft.len()).step_by(PART_TOKENS) {
                let tokens = start..draft.len().min(start + PART_TOKENS);
                let context = start.saturating_sub(self.reach)..draft.len().min(tokens.end.saturating_add(self.reach));
                if room == 0 {
                    lists.push(Vec::new());
                    room = PART_TOKENS;
                }
                room = room.saturating_sub(tokens.len());
                lists.last_mut().expect("there is a list with room").push(Part { draft, tokens, context });
            }
        }
        lists
    }

    fn encode_parts(&self, parts: &[Part], word_vectors: Option<&Vectors>, mut output: &mut [f32]) -> Result<()> {
        let encoded: Vec<Tensor> = match word_vectors {
            None => self.model.predict(parts.iter().map(Part::features).collect::<Result<Vec<_>>>()?)?,
            Some(vectors) => self.predict_with_vectors(parts, vectors)?,
        };
        for (part, encoded) in parts.iter().zip(encoded) {
            let encoded = encoded.narrow(0, part.tokens.start - part.context.start, part.tokens.len())?.contiguous()?;
            if encoded.shape() != [part.tokens.len(), self.width] {
                return Err(Error::invalid(format!(
                    "expected vectors of width {}, got {}",
                    self.width,
                    encoded.meta()
                )));
            }
            let (own_rows, rest) = output.split_at_mut(part.tokens.len() * self.width);
            own_rows.copy_from_slice(encoded.as_slice()?);
            output = rest;
        }
        Ok(())
    }

    /// Gives the model a table of the distinct words' vectors, and each token's row in it as one more feature.
    fn predict_with_vectors(&self, parts: &[Part], vectors: &Vectors) -> Result<Vec<Tensor>> {
        let mut rows = HashMap::default();
        let mut words = Vec::new();
        let mut inputs = Vec::new();
        for part in parts {
            let mut ids = Vec::new();
            for position in part.context.clone() {
                let word = part.draft.document.word(position);
                let row = *rows.entry(word).or_insert_with(|| {
                    words.push(word);
                    words.len() as u64 - 1
                });
                ids.extend(part.draft.features[position]);
                ids.push(row);
            }
            inputs.push(Tensor::from_vec(ids, [part.context.len(), FEATURES.len() + 1], cpu())?);
        }
        let context = Context::new().with_memory(vectors.table_of(&words)?);
        self.model.predict_with(inputs, &Mode::predict().with_context(context))
    }
}

impl Part<'_> {
    fn features(&self) -> Result<Tensor> {
        let ids = self.draft.features[self.context.clone()].as_flattened().to_vec();
        Tensor::from_vec(ids, [self.context.len(), FEATURES.len()], cpu())
    }
}

/// Replaces a part of a loaded model with a faster `equivalent`, if it has that part and there is one.
fn speed_up(model: &mut Model, part: &str, equivalent: fn(&Model) -> Result<Option<Model>>) -> Result<()> {
    if let Ok(layers) = model.at(part)
        && let Some(faster) = equivalent(layers)?
    {
        model.replace(part, faster)?;
    }
    Ok(())
}

fn layers_named<'a>(model: &'a Model, name: &'a str) -> impl Iterator<Item = &'a Model> {
    model.walk().map(|(_, layer)| layer).filter(move |layer| layer.name() == name)
}

fn count_tokens(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.tokens.len()).sum()
}
