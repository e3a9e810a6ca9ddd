//! The typed call of Whisper.

use std::fmt;

use sinew_data::audio::Recording;
use sinew_registry::{Error, Result};
use sinew_transformers::SpeechModel;

use super::{Engine, Pipeline, is_no};
use crate::{Segment, Transcript, TranscriptionOptions, printable};

/// # Speech
impl Pipeline {
    /// What is said in a recording of any length, which may be [a file](Recording::open) or
    /// [in memory](Recording::from_samples).
    pub fn transcribe(&self, recording: Recording<'_>, options: &TranscriptionOptions) -> Result<Transcript> {
        self.speech_model().ok_or_else(|| is_no("speech recognizer"))?.transcribe(recording, options)
    }

    /// Whether this is a model that [transcribes](Self::transcribe).
    pub fn takes_audio(&self) -> bool {
        self.speech_model().is_some()
    }

    pub(super) fn speech_model(&self) -> Option<&SpeechModel> {
        if let Engine::Speech(model) = &self.0 { Some(model) } else { None }
    }
}

impl From<SpeechModel> for Pipeline {
    fn from(model: SpeechModel) -> Self {
        Self(Engine::Speech(model.into()))
    }
}

pub(super) fn only_transcribes() -> Error {
    Error::invalid("this is Whisper, which only transcribes recordings: use `sinew predict` or `Pipeline::transcribe`")
}

/// The text on one line, or a line for each segment.
pub(crate) fn write_transcript(transcript: &Transcript, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Some(segments) = &transcript.segments else { return f.write_str(&printable(&transcript.text)) };
    let line = |segment: &Segment| format!("{:.2}\t{:.2}\t{}", segment.start, segment.end, printable(&segment.text));
    f.write_str(&Vec::from_iter(segments.iter().map(line)).join("\n"))
}
