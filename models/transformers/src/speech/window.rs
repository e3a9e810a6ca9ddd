//! Decoding one window, greedily.

use sinew_registry::layers::{Cache, Context};
use sinew_registry::prelude::*;

use super::SpeechModel;
use super::rules::{best, log_sum_exp};
use super::silence::{self, LEAST_LOG_PROBABILITY, MOST_NO_SPEECH};
use crate::architectures::whisper::ENCODER;

impl SpeechModel {
    /// The tokens after the prompt, without the one that ends them. The first window with speech sets the `language`.
    pub(super) fn read_window(&self, samples: &[f32], language: &mut Option<u32>, has_times: bool) -> Result<Vec<u32>> {
        if silence::is_inaudible(samples) {
            return Ok(Vec::new());
        }
        let rules = &self.rules;
        let mode = Mode::predict().with_context(Context::new().with_memory(self.encode(samples)?));
        let mut cache = Cache::new();
        // The first token's logits tell the language, and whether anyone speaks.
        let mut logits = self.score(&[rules.start], &mode, &mut cache)?;
        let is_doubtful = rules.no_speech_probability(&logits) > MOST_NO_SPEECH;
        if is_doubtful && silence::is_steady(samples) {
            return Ok(Vec::new());
        }
        let spoken = language.or_else(|| rules.detect_language(&logits));
        let prompt = rules.prompt(spoken, has_times);
        if !prompt.is_empty() {
            logits = self.score(&prompt, &mode, &mut cache)?;
        }

        let mut ids = Vec::new();
        let mut log_probabilities = Vec::new();
        loop {
            rules.suppress(&mut logits, &ids, has_times);
            let id = best(&logits);
            if is_doubtful {
                log_probabilities.push(logits[id as usize] - log_sum_exp(&logits));
            }
            if id == rules.end {
                break;
            }
            ids.push(id);
            if cache.len() + 1 >= self.sizes.max_tokens {
                break;
            }
            logits = self.score(&[id], &mode, &mut cache)?;
        }
        if log_probabilities.iter().sum::<f32>() < LEAST_LOG_PROBABILITY * log_probabilities.len() as f32 {
            return Ok(Vec::new());
        }
        *language = spoken;
        Ok(ids)
    }

    fn encode(&self, samples: &[f32]) -> Result<Tensor> {
        let features = self.spectrogram.compute(samples, self.sizes.frames);
        let features = Tensor::from_vec(features, [self.sizes.bins, self.sizes.frames], self.model.device())?;
        self.model.at(ENCODER)?.predict(&features)
    }

    /// The logits of the token that follows those of the cache and then `ids`.
    fn score(&self, ids: &[u32], mode: &Mode, cache: &mut Cache) -> Result<Vec<f32>> {
        let ids = Tensor::from_vec(ids.iter().map(|&id| i64::from(id)).collect(), [ids.len()], self.model.device())?;
        let logits: Vec<f32> = self.model.predict_cached::<Tensor>(&ids, mode, cache)?.to_vec()?;
        if !logits.iter().fold(true, |are_finite, logit| are_finite & logit.is_finite()) {
            return Err(Error::invalid("the model's logits are not finite; are its weights or the samples damaged?"));
        }
        Ok(logits)
    }
}
