//! From a config and its files to a model and its batches.

mod corpus;
mod predictor;
mod preprocessing;
mod scaling;
mod settings;
mod words;

pub(crate) use self::corpus::Corpus;
pub(crate) use self::predictor::{Prediction, Predictor, is_pipeline};
pub(crate) use self::settings::{Overrides, Settings};

/// Where pretrained models come from.
pub(crate) fn hub() -> sinew_timm::Hub {
    crate::report::show_downloads(sinew_timm::Hub::from_env())
}
