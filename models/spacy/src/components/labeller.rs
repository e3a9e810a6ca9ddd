//! A model that scores labels for each token. The tagger, senter, morphologizer and trainable lemmatizer have one.

use sinew_layers::Model;
use sinew_ops_core::{Error, Result, Tensor};

use crate::Token;
use crate::architectures::Architecture;
use crate::batch::Batch;
use crate::encoder::Encoder;
use crate::load::Setup;

/// Tokens are scored this many at a time, since there may be thousands of labels.
const BLOCK_ROWS: usize = 256;

pub(super) struct Labeller {
    encoder: Encoder,
    output: Model,
    label_count: usize,
}

/// A token, and how the model scores it.
pub(super) struct Scored<'a> {
    pub(super) token: &'a mut Token,
    pub(super) word: &'a str,
    /// One for each label. There is at least one.
    pub(super) scores: &'a [f32],
}

impl Labeller {
    pub(super) fn load(setup: &mut Setup, label_count: usize) -> Result<Self> {
        let Architecture { model, input } = setup.architecture()?;
        let folder = setup.folder();
        let in_folder = |error: Error| error.within(folder.display());
        let output = model.at("softmax").map_err(in_folder)?.clone();
        let scores = output.dim("nO").map_err(in_folder)?;
        if label_count != scores || scores == 0 {
            let problem = format!("there are {label_count} labels, but the model gives {scores} scores");
            return Err(Error::invalid(problem).within(folder.join("cfg").display()));
        }
        let encoder = setup.encoder(model.at("tok2vec").map_err(in_folder)?, &input)?;
        Ok(Self { encoder, output, label_count })
    }

    /// Calls `annotate` with each token of the batch.
    pub(super) fn score(&self, batch: &mut Batch, mut annotate: impl FnMut(Scored)) -> Result<()> {
        let vectors = self.encoder.encode(batch)?;
        let rows = vectors.size(0)?;
        let documents = batch.drafts.iter_mut().map(|draft| &mut draft.document);
        let mut tokens = documents.flat_map(|document| {
            let text = &document.text;
            document.tokens.iter_mut().map(move |token| (&text[token.bytes.clone()], token))
        });
        for start in (0..rows).step_by(BLOCK_ROWS) {
            let block = vectors.narrow(0, start, BLOCK_ROWS.min(rows - start))?;
            let scores = self.output.predict::<Tensor>(block)?.contiguous()?;
            for (scores, (word, token)) in scores.as_slice::<f32>()?.chunks_exact(self.label_count).zip(&mut tokens) {
                annotate(Scored { token, word, scores });
            }
        }
        Ok(())
    }
}

impl Scored<'_> {
    /// The first of the labels that score highest.
    pub(super) fn best(&self) -> usize {
        let labels = self.scores.iter().enumerate();
        labels.reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |(label, _)| label)
    }
}
