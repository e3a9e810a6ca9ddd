//! Sound from a file or from memory, a block at a time.

use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use super::decode::Decoding;
use super::resample::Resampling;
use crate::{Error, Origin, Result};

/// The rates that are taken. A resampler's memory grows with its rates, which a file's header is free to state.
const RATES: RangeInclusive<u32> = 1000..=1_536_000;
const BLOCK: usize = 1 << 14;

/// One channel of samples from -1 to 1, as an iterator of blocks. So a recording of any length takes level memory.
///
/// A file's channels are averaged. One that is cut off or damaged ends with an error.
pub struct Recording<'a> {
    origin: Origin,
    rate: u32,
    /// There are none after an error.
    blocks: Option<Box<dyn Iterator<Item = Result<Vec<f32>>> + Send + 'a>>,
}

impl<'a> Recording<'a> {
    /// Opens a WAV, FLAC, MP3 or Ogg Vorbis file, whatever its name. The path `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::from_reader("standard input", io::stdin());
        }
        Self::from_reader(path, File::open(path).map_err(|error| Error::io(path, error))?)
    }

    /// Reads such a file from any stream. Errors call it `name`.
    pub fn from_reader(name: impl AsRef<Path>, reader: impl Read + Send + Sync + 'static) -> Result<Self> {
        let origin = Origin::file(name);
        let decoding = Decoding::new(origin.clone(), reader)?;
        Self::new(origin, decoding.rate(), decoding)
    }

    /// One channel that is in memory, with so many samples a second.
    pub fn from_samples(samples: &'a [f32], rate: u32) -> Result<Self> {
        Self::new(Origin::default(), rate, samples.chunks(BLOCK).map(|block| Ok(block.to_vec())))
    }

    fn new(origin: Origin, rate: u32, blocks: impl Iterator<Item = Result<Vec<f32>>> + Send + 'a) -> Result<Self> {
        expect_rate(rate).map_err(|error| origin.blame(error))?;
        Ok(Self { origin, rate, blocks: Some(Box::new(blocks)) })
    }

    /// The same sound with so many samples a second, without what is too high for that.
    pub fn resampled(self, rate: u32) -> Result<Self> {
        if rate == self.rate {
            return Ok(self);
        }
        expect_rate(rate)?;
        Self::new(self.origin.clone(), rate, Resampling::new(self, rate)?)
    }

    /// The samples in a second.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The file, if there is one.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// All the samples that are left.
    pub fn read_all(self) -> Result<Vec<f32>> {
        let origin = self.origin.clone();
        let mut samples = Vec::new();
        for block in self {
            let block = block?;
            samples.try_reserve(block.len()).map_err(|_| origin.error("out of memory"))?;
            samples.extend(block);
        }
        Ok(samples)
    }
}

fn expect_rate(rate: u32) -> Result<()> {
    if RATES.contains(&rate) {
        return Ok(());
    }
    Err(Error::invalid(format!("expected {} to {} samples a second, got {rate}", RATES.start(), RATES.end())))
}

impl Iterator for Recording<'_> {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut block = self.blocks.as_mut()?.next();
        if matches!(&block, Some(Ok(samples)) if !samples.iter().all(|sample| sample.is_finite())) {
            block = Some(Err(self.origin.error("a sample of the recording is not a finite number")));
        }
        if !matches!(block, Some(Ok(_))) {
            self.blocks = None;
        }
        block
    }
}

impl Debug for Recording<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("origin", &self.origin).field("rate", &self.rate).finish_non_exhaustive()
    }
}
