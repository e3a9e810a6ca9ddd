//! The tasks of Hugging Face's pretrained encoders, for those that are published and those that are fine-tuned.

mod answers;
mod classification;
mod embedding;
mod entities;
#[cfg(feature = "images")]
mod images;
mod merging;
mod retrieval;
mod texts;

use std::path::Path;

use sinew_data::text::TextColumns;
use sinew_data::{Classes, Column};
use sinew_registry::prelude::*;
use sinew_registry::{Serde, json};
use sinew_transformers::{Encoder, Head, NewHead, Pretrained, TextModel};

pub use self::answers::{Classified, Embedding, Ranked, Scored};
use self::classification::Classification;
use self::embedding::TextEmbedding;
use self::entities::EntityRecognition;
use self::retrieval::LOSS;
use self::texts::Tokenizing;
use crate::builtin::IMAGES;
use crate::pipeline::Network;
use crate::{Environment, Hub, Settings, Task};

const CLASSIFICATION: &str = "transformers.text_classification.v1";
const ENTITIES: &str = "transformers.entity_recognition.v1";
const EMBEDDING: &str = "transformers.text_embedding.v1";
#[cfg(feature = "images")]
const IMAGE_EMBEDDING: &str = "transformers.image_embedding.v1";

/// The held-out loss takes each batch whole, however long its texts are.
const SCORING_BATCH: usize = 32;
/// The tasks divide these into batches by their tokens.
const PREDICTION_BATCH: usize = 512;

pub(crate) fn register(registry: &mut Registry, hub: &Hub) {
    type Named = Serde<Option<Column>>;

    sinew_transformers::register(registry, hub);
    register! { registry,
        /// Gives a class to each text or pair, with a transformer. The arguments name their columns.
        CLASSIFICATION(text: Named = null, text_pair: Named = null) -> Box<dyn Task> {
            Ok(Box::new(Classification { columns: TextColumns::new(text.0, text_pair.0), ..Default::default() }))
        }
        /// Finds the entities in a text, with a transformer.
        ENTITIES() -> Box<dyn Task> { Ok(Box::<EntityRecognition>::default()) }
        /// Gives a vector to each text, and learns from pairs. The arguments name their columns.
        EMBEDDING(text: Named = null, text_pair: Named = null) -> Box<dyn Task> {
            Ok(Box::new(TextEmbedding { columns: TextColumns::new(text.0, text_pair.0), ..Default::default() }))
        }
        /// Cross-entropy of finding each text's pair among those of its batch, by `scale` times their cosine.
        LOSS(scale: f64 = 20.0) -> Loss { retrieval::in_batch_negatives(scale) }
    }
    #[cfg(feature = "images")]
    register! { registry,
        /// Gives a vector to each image. It only predicts.
        IMAGE_EMBEDDING() -> Box<dyn Task> { Ok(Box::new(images::ImageEmbedding::new(None)?)) }
    }
}

/// The task that suits the config's encoder, if it has one.
pub(crate) fn choose(settings: &Settings, model: &Model) -> Result<Option<&'static str>> {
    let Some(encoder) = Encoder::in_config(settings.config())? else { return Ok(None) };
    let name = match (encoder.head(), encoder.takes_images()) {
        (NewHead::Embedding, takes_images) if ends_in_embedding(model, takes_images) => {
            if takes_images && !settings.has("task.@tasks") {
                return Err(settings.error("model", "images train a classifier; set the encoder's head to \"classes\""));
            }
            EMBEDDING
        }
        (_, true) => IMAGES,
        (NewHead::Tokens, _) => ENTITIES,
        _ => CLASSIFICATION,
    };
    Ok(Some(name))
}

/// Whether no layer of the user's follows the encoder.
fn ends_in_embedding(model: &Model, takes_images: bool) -> bool {
    let last = if takes_images { "reduce_first" } else { "sentence_transformer" };
    model.output_layer().name() == last
}

/// A published model with its task. There is none if `source` is another kind of model.
pub(crate) fn open(source: &Path, environment: &Environment) -> Result<Option<Network>> {
    if !Pretrained::is_source(source, environment.hub())? {
        return Ok(None);
    }
    let pretrained = Pretrained::load(source, environment.hub(), environment.device)?;
    let (encoder, (name, task)) = match &pretrained {
        Pretrained::Text(text) => (&text.encoder, task_of(text)),
        #[cfg(feature = "images")]
        Pretrained::Image(image) => (&image.encoder, images::task_of(image)?),
        _ => return Err(Error::invalid("this model needs the feature `images`").within(source.display())),
    };
    let config = Config::from_json(json!({"model": encoder.section()?, "task": {"@tasks": name}}))?;
    let classes = Classes::new(pretrained.labels().to_vec());
    Network::new(config, pretrained.model().clone(), task, classes, &environment.registry).map(Some)
}

fn task_of(text: &TextModel) -> (&'static str, Box<dyn Task>) {
    let processor = Tokenizing::new(text.processor.clone());
    match text.head {
        Head::Embedding => (EMBEDDING, Box::new(TextEmbedding { processor, ..Default::default() })),
        Head::Tokens => (ENTITIES, Box::new(EntityRecognition { processor, is_published: true, ..Default::default() })),
        _ => (CLASSIFICATION, Box::new(Classification { processor, ..Default::default() })),
    }
}
