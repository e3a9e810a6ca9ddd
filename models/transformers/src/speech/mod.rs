//! Transcribing recordings with Whisper.

mod narrowing;
mod rules;
mod segments;
mod silence;
mod transcript;
mod window;

use std::fmt::{self, Debug};
use std::path::Path;
use std::sync::Arc;

use sinew_data::audio::{LogMel, Recording};
use sinew_registry::prelude::*;

use self::rules::Rules;
pub use self::transcript::{Segment, Transcript};
use crate::architectures::whisper::Whisper;
use crate::blueprint::PROCESSOR;
use crate::folder::{CONFIG, Files, Folder};
use crate::tokenizer::Vocabulary;
use crate::weights::{self, Halves, HeadWeights};
use crate::{Hub, Pretrained};

/// How to transcribe.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TranscriptionOptions {
    /// The code of the language that is spoken, such as `fr`. Without one, it is the model's own or is detected.
    pub language: Option<String>,
    /// Whether the transcript has [`segments`](Transcript::segments).
    pub timestamps: bool,
}

/// Whisper, with its tokenizer. It doesn't change as it runs, so threads can share it.
#[derive(Clone)]
pub struct SpeechModel {
    model: Model,
    sizes: Whisper,
    rules: Rules,
    spectrogram: LogMel,
    vocabulary: Arc<Vocabulary>,
    /// The folder without its weights, for saving.
    files: Arc<Files>,
}

impl SpeechModel {
    /// Loads a `source`: a folder that transformers saved, or `hf:OWNER/NAME`, or `hf:OWNER/NAME@REVISION`.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        let config = folder.settings(CONFIG)?;
        config.expect("model_type", "whisper")?;
        let sizes = Whisper::read(&config)?;
        expect_spectrogram(&folder, &sizes)?;
        let rules = Rules::read(&folder, &sizes)?;
        let vocabulary = Arc::new(Vocabulary::read(&folder, "WhisperTokenizer")?);
        let mut model = sizes.layers(&config)?;
        weights::fill(&mut model, &folder, "model", &["proj_out."], HeadWeights::Loaded, Halves::Kept)?;
        if device == cpu() {
            narrowing::restore_halves(&mut model)?;
        }
        model.to_device(device)?;
        Ok(Self {
            model,
            sizes,
            rules,
            spectrogram: LogMel::new(sizes.bins),
            vocabulary,
            files: Arc::new(folder.parsed()),
        })
    }

    /// Whether `source` was saved as Whisper. For an `hf:` name, its `config.json` is fetched.
    pub fn is_source(source: impl AsRef<Path>, hub: &Hub) -> Result<bool> {
        if !Pretrained::is_source(&source, hub)? {
            return Ok(false);
        }
        let config = Folder::new(&hub.open(source)?).optional_settings(CONFIG)?;
        Ok(config.get::<String>("model_type")?.as_deref() == Some("whisper"))
    }

    /// The layers, under the checkpoint's names. They take ids, with the output of `model.encoder` as the context's
    /// memory, and give the logits of the token after the last.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// What is said in a recording of any length, of which one window is in memory at a time.
    pub fn transcribe(&self, recording: Recording<'_>, options: &TranscriptionOptions) -> Result<Transcript> {
        let mut language = self.rules.language(options.language.as_deref())?;
        let audio = recording.origin().path().map(Path::to_owned);
        let mut recording = recording.resampled(LogMel::RATE)?;
        let window_len = self.sizes.frames * LogMel::HOP;
        let mut samples = Vec::new();
        let mut has_times = options.timestamps;
        let mut first_frame = 0;
        let mut bytes = Vec::new();
        let mut segments = Vec::new();
        loop {
            while samples.len() < window_len + LogMel::HOP {
                let Some(block) = recording.next() else { break };
                samples.extend(block?);
            }
            let frames_left = samples.len() / LogMel::HOP;
            if frames_left == 0 {
                break;
            }
            // Only times can tell where the next window should start.
            has_times |= frames_left > self.sizes.frames;
            let frames = frames_left.min(self.sizes.frames);
            let ids = self.read_window(&samples[..window_len.min(samples.len())], &mut language, has_times)?;
            let split = segments::split(&ids, has_times.then_some(self.rules.first_time), frames);
            for span in split.spans {
                let spelt = self.spell(span.ids);
                segments.extend(Segment::new(&spelt, first_frame + span.start, first_frame + span.end));
                bytes.extend(spelt);
            }
            samples.drain(..samples.len().min(split.frames * LogMel::HOP));
            first_frame += split.frames;
        }
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        let language = self.rules.code_of(language).map(str::to_owned);
        Ok(Transcript { audio, text, language, segments: options.timestamps.then_some(segments) })
    }

    fn spell(&self, ids: &[u32]) -> Vec<u8> {
        ids.iter().filter(|&&id| id < self.rules.end).flat_map(|&id| self.vocabulary.bytes(id)).collect()
    }
}

/// Refuses a feature extractor that differs from [`LogMel`], or that doesn't fit the encoder.
fn expect_spectrogram(folder: &Folder, sizes: &Whisper) -> Result<()> {
    let mut settings = folder.optional_settings(PROCESSOR)?;
    if !folder.has(PROCESSOR)? {
        settings = folder.optional_settings("processor_config.json")?.section("feature_extractor")?;
    }
    settings.expect("sampling_rate", LogMel::RATE)?;
    settings.expect("n_fft", LogMel::FRAME)?;
    settings.expect("hop_length", LogMel::HOP)?;
    settings.expect("feature_size", sizes.bins)?;
    settings.expect("chunk_length", sizes.frames / (LogMel::RATE as usize / LogMel::HOP))?;
    settings.expect("padding_side", "right")?;
    match ["dither", "padding_value"].into_iter().find(|key| settings.get_or::<f64>(key, 0.0).ok() != Some(0.0)) {
        Some(key) => Err(settings.unimplemented(key, 0)),
        None => Ok(()),
    }
}

impl Debug for SpeechModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpeechModel").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
