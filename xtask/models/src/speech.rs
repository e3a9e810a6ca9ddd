//! From the samples of an 11-second recording to its English text.

use std::hint::black_box;

use sinew_registry::prelude::*;
use sinew_transformers::{Hub, Recording, SpeechModel, TranscriptionOptions, Weights};

use crate::{Prepared, Workload, texts};

const SPEECH: &str = "hf:openai/whisper-tiny";
const RATE: u32 = 16_000;

pub(crate) const WORKLOADS: &[Workload] =
    &[("transcribe", || transcribe(None)), ("transcribe_int8", || transcribe(Some(Weights::Int8)))];

fn transcribe(weights: Option<Weights>) -> Result<Prepared> {
    let mut whisper = SpeechModel::load(SPEECH, &Hub::from_env(), cpu())?;
    if let Some(weights) = weights {
        whisper = whisper.with_weights(weights)?;
    }
    let samples = Recording::open(texts::real().join("speech/jfk.wav"))?.resampled(RATE)?.read_all()?;
    let mut options = TranscriptionOptions::default();
    options.language = Some("en".into());
    let step =
        move || whisper.transcribe(Recording::from_samples(&samples, RATE)?, &options).map(|it| drop(black_box(it)));
    Ok(Prepared { step: Box::new(step), quality: Vec::new() })
}
