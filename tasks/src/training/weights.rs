//! `training.class_weights`

use sinew_data::Example;
use sinew_registry::prelude::*;
use sinew_registry::{Json, Serde};

use super::corpus::Corpus;
use crate::Settings;

pub(super) const KEY: &str = "training.class_weights";

pub(super) fn weighted(loss: Loss, settings: &Settings, corpus: &Corpus) -> Result<Loss> {
    let refuse = |message: String| settings.error(KEY, message);
    let weights = match settings.get::<Serde<Json>>(KEY)?.0 {
        Json::Null => return Ok(loss),
        _ if corpus.classes.is_empty() => return Err(refuse("this task has no classes".into())),
        Json::String(name) if name == "balanced" => balanced(corpus),
        Json::Object(named) => {
            let mut weights = vec![1.0; corpus.classes.len()];
            for (name, weight) in named {
                let unknown = || {
                    let hint =
                        sinew_registry::ops::did_you_mean(&name, corpus.classes.names().iter().map(String::as_str));
                    refuse(format!("there is no class `{name}`{hint}"))
                };
                let class = corpus.classes.position(&name).ok_or_else(unknown)?;
                weights[class] = weight.as_f64().ok_or_else(|| refuse(format!("expected a number, got {weight}")))?;
            }
            weights
        }
        other => return Err(refuse(format!("expected \"balanced\", or weights such as {{\"cat\": 5}}, got {other}"))),
    };
    loss.with_class_weights(weights).map_err(|error| settings.error(KEY, error))
}

/// Every class weighs the same in all, and the mean weight of a training example is 1.
fn balanced(corpus: &Corpus) -> Vec<f64> {
    let mut counts = vec![0usize; corpus.classes.len()];
    let labels = corpus.train.examples.iter().flat_map(Example::classes);
    labels.filter_map(|label| corpus.classes.position(label)).for_each(|class| counts[class] += 1);
    let mean = counts.iter().sum::<usize>() as f64 / counts.iter().filter(|&&count| count > 0).count() as f64;
    counts.iter().map(|&count| if count == 0 { 1.0 } else { mean / count as f64 }).collect()
}
