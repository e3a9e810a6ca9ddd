//! Telling windows without speech, for which Whisper would make up words.

use sinew_data::audio::LogMel;

/// By OpenAI's rule, a window has no speech if the model gives that more than this probability…
pub(super) const MOST_NO_SPEECH: f32 = 0.6;
/// …and its tokens have less than this mean log-probability.
pub(super) const LEAST_LOG_PROBABILITY: f32 = -1.0;

/// Whether the samples stay within a few steps of 16-bit audio, as dither does.
pub(super) fn is_inaudible(samples: &[f32]) -> bool {
    samples.iter().all(|sample| sample.abs() < 2e-4)
}

/// Whether no tenth of a second is 6 dB louder than the median, as with hiss or hum. Syllables are.
pub(super) fn is_steady(samples: &[f32]) -> bool {
    let power = |block: &[f32]| block.iter().map(|sample| sample * sample).sum::<f32>() / block.len() as f32;
    let mut powers: Vec<_> = samples.chunks(LogMel::RATE as usize / 10).map(power).collect();
    powers.sort_by(f32::total_cmp);
    powers.last().is_none_or(|&loudest| loudest <= 4.0 * powers[powers.len() / 2])
}
