//! The first and last bytes of a stream, which tell whether it is whole where a decoder does not.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

/// More than the largest page of Ogg.
const TAIL: usize = 1 << 16;
/// The bytes of a page before the sizes of its segments.
const PAGE_HEADER: usize = 27;
const IS_LAST_PAGE: u8 = 4;

/// The last bytes that a [`Watched`] reader has given.
#[derive(Clone, Default)]
pub(super) struct Tail(Arc<Mutex<Vec<u8>>>);

impl Tail {
    /// Whether they end with the whole last page of an Ogg stream.
    pub(super) fn ends_ogg(&self) -> bool {
        let bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_last_page = |start: usize| {
            let (header, rest) = bytes[start..].split_at_checked(PAGE_HEADER)?;
            let (sizes, body) = rest.split_at_checked(header[PAGE_HEADER - 1].into())?;
            Some(header[5] & IS_LAST_PAGE != 0 && body.len() >= sizes.iter().map(|&size| usize::from(size)).sum())
        };
        memchr::memmem::rfind(&bytes, b"OggS\0").and_then(is_last_page).unwrap_or(false)
    }

    /// Whether another frame of MP3 starts after the last whole one, which is `frame`.
    pub(super) fn cuts_frame_after(&self, frame: &[u8]) -> bool {
        let bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let rest = memchr::memmem::rfind(&bytes, frame).map(|start| &bytes[start + frame.len()..]);
        // A frame starts with eleven ones, as no tag does.
        matches!(rest, Some([0xff] | [0xff, 0xe0..=0xff, ..]))
    }
}

pub(super) struct Watched<R>(pub(super) R, pub(super) Tail);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let mut tail = self.1.0.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = tail.len().saturating_sub(TAIL);
        if spare > TAIL {
            tail.drain(..spare);
        }
        tail.extend(&buffer[..count]);
        Ok(count)
    }
}

/// Whether a file that starts so is a WAV with a stand-in for its size, as SoX and FFmpeg write to a pipe.
pub(super) fn is_open_ended_wav(start: &[u8]) -> bool {
    let [b'R', b'I', b'F', b'F', a, b, c, d, ..] = *start else { return false };
    matches!(u32::from_le_bytes([a, b, c, d]), 0x7fff_e000..=0x8000_0fff | u32::MAX)
}
