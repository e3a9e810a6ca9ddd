//! The entity recognizer: one action per token, from left to right.

mod actions;

use std::path::Path;
use std::sync::Arc;

use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::cpu;

use self::actions::{Action, Kind};
use crate::Document;
use crate::architectures::{Hidden, SLOTS};
use crate::part::Part;
use crate::tokenizer::is_space;

pub(crate) struct Recognizer {
    tok2vec: Model,
    /// Sees only the next token, so all tokens are scored at once.
    outside: Hidden,
    /// Also sees the first and last tokens of the open entity, so it runs token by token.
    inside: Hidden,
    upper: Model,
    actions: Vec<Action>,
}

/// The entity that is open, if any. It may stay open from one part of a document to the next.
#[derive(Default)]
pub(crate) struct Reader(Option<Open>);

struct Open {
    start: usize,
    label: Arc<str>,
    first_vector: Vec<f32>,
    last_vector: Vec<f32>,
}

impl Recognizer {
    pub(crate) fn load(folder: &Path, model: &Model) -> Result<Self> {
        let child = |name| model.at(name).map_err(|error| error.within(folder.display()));
        let (lower, upper, path) = (child("lower")?, child("upper")?.clone(), folder.join("moves"));
        let (actions, scores) = (actions::load(&path)?, upper.dim("nO")?);
        if actions.len() != scores {
            let problem = format_args!("there are {} actions, but the model gives {scores} scores", actions.len());
            return Err(Error::invalid(problem).within(path.display()));
        }
        let hidden = |filled| Hidden::new(lower.param("W")?, lower.param("b")?, lower.param("pad")?, filled);
        Ok(Self { tok2vec: child("tok2vec")?.clone(), outside: hidden(1)?, inside: hidden(SLOTS)?, upper, actions })
    }

    pub(crate) fn annotate(
        &self,
        input: Value,
        parts: &[Part],
        documents: &mut [&mut Document],
        Reader(open): &mut Reader,
    ) -> Result<()> {
        let vectors = self.tok2vec.predict::<Tensor>(input)?.contiguous()?;
        let scores = self.upper.predict::<Tensor>(self.outside.apply(&vectors)?)?.contiguous()?;
        let (width, vectors, scores) = (vectors.size(1)?, vectors.as_slice::<f32>()?, scores.as_slice::<f32>()?);
        for part in parts {
            let document = &mut *documents[part.document];
            for (position, row) in part.tokens.clone().zip(part.first_row..) {
                let (vector, scores) = (&vectors[row * width..][..width], &scores[row * self.actions.len()..]);
                *open = match open.take() {
                    None => self.begin(document, position, vector, scores),
                    Some(entity) => self.extend(document, position, vector, entity)?,
                };
            }
        }
        Ok(())
    }

    fn begin(&self, document: &mut Document, position: usize, vector: &[f32], scores: &[f32]) -> Option<Open> {
        let is_word = !document.text[document.tokens[position].bytes.clone()].chars().all(is_space);
        let more = position + 1 < document.tokens.len();
        let Action { kind, label } = self.best(scores, |Action { kind, label }| match kind {
            Kind::Begin => is_word && !label.is_empty() && more,
            Kind::Unit => is_word && !label.is_empty(),
            other => *other == Kind::Out,
        })?;
        if *kind == Kind::Unit {
            document.add_entity(position..position + 1, label.clone());
        }
        let open =
            || Open { start: position, label: label.clone(), first_vector: vector.into(), last_vector: vector.into() };
        (*kind == Kind::Begin).then(open)
    }

    fn extend(&self, document: &mut Document, position: usize, vector: &[f32], entity: Open) -> Result<Option<Open>> {
        if position + 1 < document.tokens.len() {
            let slots = [vector, &entity.first_vector, &entity.last_vector].concat();
            let hidden = self.inside.apply(&Tensor::from_vec(slots, [1, SLOTS * vector.len()], cpu())?)?;
            let scores = self.upper.predict::<Tensor>(hidden)?.to_vec()?;
            let continues =
                |action: &Action| matches!(action.kind, Kind::In | Kind::Last) && action.label == entity.label;
            if self.best(&scores, continues).is_some_and(|action| action.kind == Kind::In) {
                return Ok(Some(Open { last_vector: vector.into(), ..entity }));
            }
        }
        document.add_entity(entity.start..position + 1, entity.label);
        Ok(None)
    }

    /// The first of the valid actions that score highest.
    fn best(&self, scores: &[f32], is_valid: impl Fn(&Action) -> bool) -> Option<&Action> {
        let valid = self.actions.iter().zip(scores).filter(|(action, _)| is_valid(action));
        valid.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(action, _)| action)
    }
}
