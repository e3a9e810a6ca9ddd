//! A file's packets as samples.

use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::audio::{AudioBufferRef, Signal};
use symphonia::core::codecs::{CODEC_TYPE_MP3, CODEC_TYPE_NULL, CODEC_TYPE_OPUS, CodecParameters, Decoder};
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::core::probe::Hint;
use symphonia::default::{get_codecs, get_probe};

use super::ends::{Tail, Watched, is_open_ended_wav};
use crate::{Error, Origin, Result};

const EXPECTED: &str = "expected WAV, FLAC, MP3 or Ogg Vorbis";

pub(super) struct Decoding {
    origin: Origin,
    format: Box<dyn FormatReader>,
    track: Track,
    rate: u32,
    end: End,
    tail: Tail,
    last_packet: Box<[u8]>,
    /// The samples of each channel that have been decoded.
    count: u64,
    /// So many samples at the start are an MP3 encoder's own.
    delay: u64,
}

/// What shows that a file is whole.
enum End {
    Count(u64),
    LastPage,
    Unstated,
}

struct Track {
    id: u32,
    decoder: Box<dyn Decoder>,
    parameters: CodecParameters,
}

impl Decoding {
    pub(super) fn new(origin: Origin, mut reader: impl Read + Send + Sync + 'static) -> Result<Self> {
        let mut start = Vec::new();
        reader.by_ref().take(8).read_to_end(&mut start).map_err(|error| origin.io_error(error))?;
        if start.is_empty() {
            return Err(origin.error(format!("the file is empty; {EXPECTED}")));
        }
        let is_ogg = start.starts_with(b"OggS");
        let tail = Tail::default();
        // Given a file that it can seek in, the library guesses a length that the header doesn't state.
        let source = ReadOnlySource::new(Watched(Cursor::new(start.clone()).chain(reader), tail.clone()));
        let stream = MediaSourceStream::new(Box::new(source), Default::default());
        // Trimming an MP3 to its stated length would drop any files that are joined to it.
        let options = FormatOptions { enable_gapless: is_ogg, ..Default::default() };
        let open = || {
            let format = get_probe().format(&Hint::new(), stream, &options, &Default::default())?.format;
            Ok((Track::first_of(&*format)?, format))
        };
        let (track, format) = guarded(open).map_err(|failure| explain(&origin, failure, "in its header"))?;
        let end = match track.parameters.n_frames {
            _ if is_ogg => End::LastPage,
            Some(count) if !is_open_ended_wav(&start) => End::Count(count),
            _ => End::Unstated,
        };
        let delay = if is_ogg { 0 } else { track.parameters.delay.unwrap_or(0).into() };
        let rate = track.parameters.sample_rate.unwrap_or(0);
        Ok(Self { origin, format, rate, track, end, tail, last_packet: Box::default(), count: 0, delay })
    }

    pub(super) fn rate(&self) -> u32 {
        self.rate
    }

    fn decode_packet(&mut self) -> Result<Vec<f32>, Failure> {
        let packet = match self.format.next_packet() {
            // Another Ogg stream follows.
            Err(Failure::ResetRequired) => {
                self.track = Track::first_of(&*self.format)?;
                return Ok(Vec::new());
            }
            packet => packet?,
        };
        if packet.track_id() != self.track.id {
            return Ok(Vec::new());
        }
        let decoded = self.track.decoder.decode(&packet)?;
        if decoded.spec().rate != self.rate {
            return Err(Failure::DecodeError("its sample rate changes"));
        }
        let mut samples = mean_of_channels(&decoded);
        self.last_packet = packet.data;
        let early = self.delay.saturating_sub(self.count).min(samples.len() as u64);
        self.count += samples.len() as u64;
        samples.drain(..early as usize);
        Ok(samples)
    }

    fn is_whole(&self) -> bool {
        if self.track.parameters.codec == CODEC_TYPE_MP3 && self.tail.cuts_frame_after(&self.last_packet) {
            return false;
        }
        match &self.end {
            End::Count(count) => self.count >= *count,
            End::LastPage => self.tail.ends_ogg(),
            End::Unstated => true,
        }
    }

    fn place(&self) -> String {
        let seconds = |count: u64| count as f64 / f64::from(self.rate);
        match self.end {
            End::Count(count) if self.count < count => {
                format!("after {:.2} of its {:.2} seconds", seconds(self.count), seconds(count))
            }
            _ => format!("after {:.2} seconds", seconds(self.count)),
        }
    }
}

impl Iterator for Decoding {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        match guarded(|| self.decode_packet()) {
            Err(failure) if is_end(&failure) && self.is_whole() => None,
            decoded => Some(decoded.map_err(|failure| explain(&self.origin, failure, &self.place()))),
        }
    }
}

impl Track {
    fn first_of(format: &dyn FormatReader) -> Result<Self, Failure> {
        let track = format.tracks().iter().find(|track| track.codec_params.codec != CODEC_TYPE_NULL);
        let track = track.ok_or(Failure::Unsupported("it has no sound"))?;
        if track.codec_params.codec == CODEC_TYPE_OPUS {
            return Err(Failure::Unsupported("its codec is Opus"));
        }
        let decoder = get_codecs().make(&track.codec_params, &Default::default())?;
        Ok(Self { id: track.id, decoder, parameters: track.codec_params.clone() })
    }
}

fn mean_of_channels(decoded: &AudioBufferRef) -> Vec<f32> {
    let mut floats = decoded.make_equivalent::<f32>();
    decoded.convert(&mut floats);
    let channels = floats.spec().channels.count();
    let share = (channels as f32).recip();
    let mut means = vec![0.0; floats.frames()];
    for channel in 0..channels {
        means.iter_mut().zip(floats.chan(channel)).for_each(|(mean, sample)| *mean += sample * share);
    }
    means
}

/// The library panics on some damaged files, such as one whose rate is 0.
fn guarded<T>(read: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or(Err(Failure::DecodeError("it states an impossible value")))
}

fn is_end(failure: &Failure) -> bool {
    matches!(failure, Failure::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof)
}

fn explain(origin: &Origin, failure: Failure, place: &str) -> Error {
    match failure {
        _ if is_end(&failure) => origin.error(format!("the recording is cut off {place}")),
        Failure::IoError(error) => origin.io_error(error),
        Failure::Unsupported(what) => origin.error(format!("cannot read this as a recording ({what}); {EXPECTED}")),
        other => origin.error(format!("the recording is damaged {place}: {other}")),
    }
}
