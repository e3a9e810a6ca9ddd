//! What the parser and the entity recognizer share. Each reads a document by a series of actions.
//!
//! A state is described by a few tokens, each in its *slot*: the next word, the top of the stack and so on. The hidden
//! layer is a sum with a term for each slot. So every token's term for every slot is computed ahead, in a matmul, and
//! a step only adds up a few of them.

mod actions;
mod scorer;

use serde::Deserialize;
use sinew_layers::Model;
use sinew_ops_core::{Error, Result, Tensor};

pub(crate) use self::actions::Action;
pub(crate) use self::scorer::Scorer;
use crate::architectures::Architecture;
use crate::batch::Batch;
use crate::encoder::Encoder;
use crate::load::Setup;

/// A row of the output layer is padded to a multiple of this, so that its loop has only whole vectors.
const ROW_MULTIPLE: usize = 32;

/// A trained model with its actions.
pub(crate) struct Transitions<Kind> {
    actions: Vec<Action<Kind>>,
    encoder: Encoder,
    hidden: Hidden,
    /// Without it, the hidden layer gives the scores.
    output: Option<Output>,
}

/// A maxout layer over the slots. A *term* has one run of `width` numbers for each piece.
struct Hidden {
    slots: usize,
    width: usize,
    /// Makes the tokens' vectors narrower first.
    projection: Model,
    /// Gives a token's terms for all slots.
    weight: Tensor,
    /// The terms of empty slots.
    padding: Vec<f32>,
    /// One more term.
    bias: Vec<f32>,
}

struct Output {
    /// A row for each hidden unit, as long as `bias`.
    weight: Vec<f32>,
    bias: Vec<f32>,
}

#[derive(Deserialize)]
struct Settings {
    beam_width: Option<usize>,
    learn_tokens: Option<bool>,
}

impl<Kind: Copy> Transitions<Kind> {
    /// The model must have one of these `slot_counts`.
    pub(crate) fn load(setup: &mut Setup, kinds: &[Kind], slot_counts: [usize; 2]) -> Result<Self> {
        let settings: Settings = setup.saved_settings()?;
        if settings.beam_width.is_some_and(|width| width != 1) {
            return Err(setup.unsupported("beam search"));
        }
        if settings.learn_tokens == Some(true) {
            return Err(setup.unsupported("`learn_tokens`"));
        }
        let Architecture { model, input } = setup.architecture()?;
        let folder = setup.folder();
        let in_folder = |error: Error| error.within(folder.display());
        let hidden = Hidden::new(&model).map_err(in_folder)?;
        if !slot_counts.contains(&hidden.slots) {
            return Err(setup.error("the model's `state_type` is not that of the component"));
        }
        let upper = model.at("upper").map_err(in_folder)?;
        let path = folder.join("moves");
        let actions = actions::load(&path, kinds)?;
        let scores = upper.maybe_dim("nO").unwrap_or(hidden.width);
        if actions.len() != scores || scores == 0 {
            let problem = format!("there are {} actions, but the model gives {scores} scores", actions.len());
            return Err(Error::invalid(problem).within(path.display()));
        }
        let output = if upper.has_dim("nO") { Some(Output::new(upper).map_err(in_folder)?) } else { None };
        let encoder = setup.encoder(model.at("tok2vec.0").map_err(in_folder)?, &input)?;
        Ok(Self { actions, encoder, hidden, output })
    }

    /// How many tokens describe a state.
    pub(crate) fn slots(&self) -> usize {
        self.hidden.slots
    }

    pub(crate) fn scorer(&self, batch: &Batch) -> Result<Scorer<'_, Kind>> {
        Ok(Scorer::new(self, self.encoder.encode(batch)?))
    }
}

impl Hidden {
    fn new(model: &Model) -> Result<Self> {
        let lower = model.at("lower")?;
        // spaCy puts a unit's pieces side by side, but their maximum vectorises when they are a run apart.
        let bias = lower.param("b")?.transpose(0, 1)?.to_vec()?;
        if bias.is_empty() {
            return Err(Error::invalid("the hidden layer has no units"));
        }
        Ok(Self {
            slots: lower.dim("nF")?,
            width: lower.dim("nO")?,
            projection: model.at("tok2vec.2")?.clone(),
            weight: lower.param("W")?.transpose(1, 2)?.flatten(0, 2)?.contiguous()?,
            padding: lower.param("pad")?.transpose(2, 3)?.to_vec()?,
            bias,
        })
    }

    /// For each row of `vectors`, its terms for all slots.
    fn terms(&self, vectors: Tensor) -> Result<Tensor> {
        self.projection.predict::<Tensor>(vectors)?.linear(&self.weight, None)?.contiguous()
    }
}

impl Output {
    fn new(linear: &Model) -> Result<Self> {
        let actions = linear.dim("nO")?;
        let spare = actions.next_multiple_of(ROW_MULTIPLE) - actions;
        Ok(Self {
            weight: linear.param("W")?.t()?.pad([(0, 0), (0, spare)], 0.0)?.to_vec()?,
            bias: linear.param("b")?.pad([(0, spare)], 0.0)?.to_vec()?,
        })
    }
}
