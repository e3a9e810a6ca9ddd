//! Changing the rate of a stream of samples.

use rubato::{FftFixedInOut, Resampler};

use super::Recording;
use crate::{Error, Result};

/// The least number of samples, at the lower rate, in a step. It is also the filter's length, so it sets its sharpness.
const STEP: usize = 512;

pub(super) struct Resampling<'a> {
    source: Recording<'a>,
    rate: u32,
    resampler: FftFixedInOut<f32>,
    pending: Vec<f32>,
    read: u64,
    /// The samples that the resampler has given, those of its delay included.
    written: u64,
}

impl<'a> Resampling<'a> {
    pub(super) fn new(source: Recording<'a>, rate: u32) -> Result<Self> {
        let from = source.rate() as usize;
        let step = STEP * from.div_ceil(rate as usize);
        let resampler = FftFixedInOut::new(from, rate as usize, step, 1).map_err(Error::invalid)?;
        Ok(Self { source, rate, resampler, pending: Vec::new(), read: 0, written: 0 })
    }

    fn step(&mut self) -> Result<Option<Vec<f32>>> {
        let needed = self.resampler.input_frames_next();
        while self.pending.len() < needed {
            let Some(block) = self.source.next().transpose()? else { break };
            self.read += block.len() as u64;
            self.pending.extend(block);
        }
        let delay = self.resampler.output_delay() as u64;
        let end = delay + (self.read * u64::from(self.rate)).div_ceil(self.source.rate().into());
        if self.pending.len() < needed {
            if self.written >= end {
                return Ok(None);
            }
            // Silence pushes the last samples through the filter.
            self.pending.resize(needed, 0.0);
        }
        let mut samples = self.resampler.process(&[&self.pending[..needed]], None).map_err(Error::invalid)?.remove(0);
        self.pending.drain(..needed);
        samples.truncate((end - self.written) as usize);
        let early = delay.saturating_sub(self.written) as usize;
        self.written += samples.len() as u64;
        Ok(Some(samples.split_off(early)))
    }
}

impl Iterator for Resampling<'_> {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}
