//! WAV, FLAC, MP3 and Ogg Vorbis files as a stream of samples, and the spectrogram that speech models take.
//!
//! ```
//! use sinew_data::audio::{LogMel, Recording};
//!
//! let tone: Vec<f32> = (0..4410).map(|index| (index as f32 / 10.0).sin()).collect();
//! let samples = Recording::from_samples(&tone, 44_100)?.resampled(16_000)?.read_all()?;
//! assert_eq!(samples.len(), 1600);
//! assert_eq!(LogMel::new(80).compute(&samples, 10).len(), 80 * 10);
//! # Ok::<(), sinew_data::Error>(())
//! ```

mod decode;
mod ends;
mod mel;
mod recording;
mod resample;

pub use self::mel::LogMel;
pub use self::recording::Recording;
