//! The tasks that sinew has, one in each file.

mod classification;
pub(crate) mod entities;
mod features;
#[cfg(feature = "images")]
pub(crate) mod images;
mod regression;
mod rows;
mod tagging;
pub(crate) mod texts;

use sinew_data::Column;
use sinew_data::text::TextColumns;
use sinew_registry::{Registry, Serde, register};

pub(crate) use self::features::takes_words;
use crate::Task;

pub(crate) const CLASSIFICATION: &str = "table_classification.v1";
pub(crate) const REGRESSION: &str = "table_regression.v1";
pub(crate) const TAGGING: &str = "tagging.v1";
pub(crate) const TEXTS: &str = "text_classification.v1";
pub(crate) const ENTITIES: &str = "entity_recognition.v1";
pub(crate) const IMAGES: &str = "image_classification.v1";

pub(crate) fn register(registry: &mut Registry) {
    register! { registry,
        /// Gives a class to each row of a table.
        CLASSIFICATION() -> Box<dyn Task> { Ok(Box::<classification::Classification>::default()) }
        /// Gives a number to each row of a table.
        REGRESSION() -> Box<dyn Task> { Ok(Box::<regression::Regression>::default()) }
        /// Gives a tag to each word of a sentence.
        TAGGING() -> Box<dyn Task> { Ok(Box::<tagging::Tagging>::default()) }
        /// Gives a class to each text, from the hashes of its words. `text` names its column.
        TEXTS(text: Serde<Option<Column>> = null) -> Box<dyn Task> {
            Ok(Box::new(texts::TextClassification::new(TextColumns::new(text.0, None))))
        }
        /// Finds the entities in a text, from the hashes of its words.
        ENTITIES() -> Box<dyn Task> { Ok(Box::<entities::EntityRecognition>::default()) }
    }
    #[cfg(feature = "images")]
    register! { registry,
        /// Gives a class to each image.
        IMAGES() -> Box<dyn Task> {
            Ok(Box::new(images::ImageClassification::new(sinew_data::images::Preprocessing::for_size([224, 224])?)))
        }
    }
}
