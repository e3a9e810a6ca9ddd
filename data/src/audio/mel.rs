//! Whisper's log-mel spectrogram.

use std::f64::consts::TAU;
use std::fmt::{self, Debug};
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

const FREQUENCIES: usize = LogMel::FRAME / 2 + 1;
/// The logarithm of the least power, and the most by which one may lie below the spectrogram's greatest.
const FLOOR: f32 = -10.0;
const RANGE: f32 = 8.0;

/// Computes the spectrogram that transformers' `WhisperFeatureExtractor` does.
#[derive(Clone)]
pub struct LogMel {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    filters: Vec<Filter>,
}

/// A triangle over the frequencies from the `first` on.
#[derive(Clone)]
struct Filter {
    first: usize,
    weights: Vec<f32>,
}

impl LogMel {
    /// The samples in a second.
    pub const RATE: u32 = 16_000;
    /// The samples in a frame.
    pub const FRAME: usize = 400;
    /// The samples from one frame to the next.
    pub const HOP: usize = 160;

    /// With so many bins, which are 80 or 128 for Whisper.
    pub fn new(bins: usize) -> Self {
        let hann = |index: usize| (0.5 - 0.5 * (TAU * index as f64 / Self::FRAME as f64).cos()) as f32;
        let top = mel_of(f64::from(Self::RATE) / 2.0);
        let corner = |index: usize| hertz_of(top * index as f64 / (bins + 1) as f64);
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(Self::FRAME),
            window: (0..Self::FRAME).map(hann).collect(),
            filters: (0..bins).map(|bin| Filter::new(corner(bin), corner(bin + 1), corner(bin + 2))).collect(),
        }
    }

    /// `[bins, frames]`, of the samples after they are cut, or padded with silence, to so many hops.
    pub fn compute(&self, samples: &[f32], frames: usize) -> Vec<f32> {
        let len = frames * Self::HOP;
        let samples = &samples[..samples.len().min(len)];
        let padded = mirrored(samples, len);
        // Later frames hold only padding.
        let sounding = frames.min((samples.len() + Self::FRAME / 2).div_ceil(Self::HOP));
        let mut logs = vec![FLOOR; self.filters.len() * frames];
        let mut input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let mut powers = [0.0; FREQUENCIES];
        for frame in 0..sounding {
            let windowed = padded[frame * Self::HOP..].iter().zip(&self.window).map(|(sample, weight)| sample * weight);
            input.iter_mut().zip(windowed).for_each(|(slot, sample)| *slot = sample);
            self.fft.process_with_scratch(&mut input, &mut spectrum, &mut scratch).expect("the plan made the buffers");
            powers.iter_mut().zip(&spectrum).for_each(|(power, amplitude)| *power = amplitude.norm_sqr());
            for (bin, filter) in self.filters.iter().enumerate() {
                logs[bin * frames + frame] = filter.apply(&powers).log10().max(FLOOR);
            }
        }
        let least = logs.iter().copied().fold(FLOOR, f32::max) - RANGE;
        logs.iter_mut().for_each(|log| *log = (log.max(least) + 4.0) / 4.0);
        logs
    }
}

/// The samples padded to `len`, with their reflections on both sides, so that each frame is centred on its hop.
fn mirrored(samples: &[f32], len: usize) -> Vec<f32> {
    const SIDE: usize = LogMel::FRAME / 2;
    let at = |index: usize| samples.get(index).copied().unwrap_or(0.0);
    let mut padded = Vec::with_capacity(len + 2 * SIDE);
    padded.extend((1..=SIDE).rev().map(at));
    padded.extend(samples);
    padded.resize(SIDE + len, 0.0);
    padded.extend((2..SIDE + 2).map(|back| at(len.saturating_sub(back))));
    padded
}

impl Filter {
    /// Its corners are in hertz, and its area is 1.
    fn new(low: f64, peak: f64, high: f64) -> Self {
        let spacing = f64::from(LogMel::RATE) / LogMel::FRAME as f64;
        let weight = |index: usize| {
            let hertz = index as f64 * spacing;
            let height = f64::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
            (height.max(0.0) * 2.0 / (high - low)) as f32
        };
        let first = (low / spacing) as usize;
        Self { first, weights: (first..=(high / spacing) as usize).map(weight).collect() }
    }

    fn apply(&self, powers: &[f32]) -> f32 {
        powers[self.first..].iter().zip(&self.weights).map(|(power, weight)| power * weight).sum()
    }
}

// Slaney's scale is linear up to 15 mels, at 1 kHz. From there, each 27 mels are a factor of 6.4.

fn mel_of(hertz: f64) -> f64 {
    if hertz < 1000.0 { hertz * 15.0 / 1000.0 } else { 15.0 + 27.0 * (hertz / 1000.0).log(6.4) }
}

fn hertz_of(mel: f64) -> f64 {
    if mel < 15.0 { mel * 1000.0 / 15.0 } else { 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0) }
}

impl Debug for LogMel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogMel").field("bins", &self.filters.len()).finish_non_exhaustive()
    }
}
