//! What was said, and when.

use std::path::PathBuf;

use serde::{Serialize, Serializer};
use sinew_data::audio::LogMel;

/// What is said in a recording. It serializes as `sinew predict --json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// The file, if it came from one.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "lossy")]
    pub audio: Option<PathBuf>,
    /// Empty if nobody speaks.
    pub text: String,
    /// A code such as `en`. There is none if it was to be detected and nobody speaks.
    pub language: Option<String>,
    /// The text in pieces, if timestamps were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Vec<Segment>>,
}

/// A phrase, with its times in seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// From the start of the recording to its own.
    pub start: f64,
    /// From the start of the recording to its end.
    pub end: f64,
    /// Never empty.
    pub text: String,
}

impl Transcript {
    /// The segments as SubRip subtitles, if timestamps were asked for.
    pub fn to_srt(&self) -> Option<String> {
        let cue = |(index, segment): (usize, &Segment)| {
            // A blank line would end the cue.
            let text = segment.text.replace(char::is_control, " ");
            format!("{}\n{} --> {}\n{text}\n\n", index + 1, clock(segment.start), clock(segment.end))
        };
        Some(self.segments.as_ref()?.iter().enumerate().map(cue).collect())
    }
}

impl Segment {
    /// The one between two frames, unless it has no text.
    pub(super) fn new(bytes: &[u8], start: usize, end: usize) -> Option<Self> {
        let seconds = |frame: usize| frame as f64 * LogMel::HOP as f64 / f64::from(LogMel::RATE);
        let text = String::from_utf8_lossy(bytes).trim().to_owned();
        (!text.is_empty()).then(|| Self { start: seconds(start), end: seconds(end), text })
    }
}

fn clock(seconds: f64) -> String {
    let millis = (seconds * 1000.0).round() as u64;
    format!("{:02}:{:02}:{:02},{:03}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000)
}

fn lossy<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
