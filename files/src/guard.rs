//! Checks that come before another crate's parser, which would abort the process if it ran out of memory.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Read;
use std::path::Path;

use sinew_ops_core::{Error, Result};

/// The most values in a MessagePack file. An array's data is one value.
const MAX_MSGPACK_VALUES: u64 = 1 << 24;
/// What a parsed value may take, with the slack of a growing list and what is then made of it.
const BYTES_PER_VALUE: usize = 160;

/// Fails if so many bytes cannot be allocated now. No page of them is touched.
pub fn expect_room(bytes: usize) -> Result<()> {
    // An allocation that is never used may be optimised away.
    black_box(room_for::<u8>(bytes)?);
    Ok(())
}

pub(crate) fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    room.try_reserve_exact(len).map_err(|_| Error::out_of_memory("cpu", len.saturating_mul(size_of::<T>())))?;
    Ok(room)
}

pub(crate) fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut zeros = room_for(len)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

/// Fails if there is no room to parse this JSON, or JSON in one of its strings.
pub fn expect_room_for_json(text: &[u8]) -> Result<()> {
    let values = text.iter().filter(|byte| matches!(byte, b',' | b':' | b'[' | b'{')).count();
    expect_room(values.saturating_mul(BYTES_PER_VALUE).saturating_add(text.len().saturating_mul(3)))
}

/// Fails unless `bytes` are one whole MessagePack value, within the limit, for which there is room.
pub fn check_msgpack(bytes: &[u8]) -> Result<()> {
    let (mut rest, mut declared, mut seen) = (bytes, 1, 0);
    while seen < declared {
        let inside = skip_value(&mut rest).ok_or_else(|| Error::invalid("cut short, or not MessagePack"))?;
        (declared, seen) = (declared + inside, seen + 1);
        if declared > MAX_MSGPACK_VALUES {
            return Err(Error::invalid(format_args!("it is past the limit of {MAX_MSGPACK_VALUES} values")));
        }
    }
    if !rest.is_empty() {
        return Err(Error::invalid(format_args!("{} bytes follow its end", rest.len())));
    }
    expect_room((declared as usize).saturating_mul(BYTES_PER_VALUE))
}

/// Passes over one value, but not over those inside it, whose number it gives.
fn skip_value(rest: &mut &[u8]) -> Option<u64> {
    let marker = *rest.split_off_first()?;
    let mut length =
        |width: usize| Some(rest.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
    let (bytes, inside) = match marker {
        0x00..=0x7f | 0xc0 | 0xc2 | 0xc3 | 0xe0..=0xff => (0, 0),
        0x80..=0x8f => (0, 2 * u64::from(marker - 0x80)),
        0x90..=0x9f => (0, u64::from(marker - 0x90)),
        0xa0..=0xbf => (u64::from(marker - 0xa0), 0),
        0xc1 => return None,
        0xc4..=0xc6 => (length(1 << (marker - 0xc4))?, 0),
        0xc7..=0xc9 => (1 + length(1 << (marker - 0xc7))?, 0),
        0xca..=0xd3 => (1 << (marker & 3), 0),
        0xd4..=0xd8 => (1 + (1 << (marker - 0xd4)), 0),
        0xd9..=0xdb => (length(1 << (marker - 0xd9))?, 0),
        0xdc | 0xdd => (0, length(2 << (marker - 0xdc))?),
        0xde | 0xdf => (0, 2 * length(2 << (marker - 0xde))?),
    };
    rest.split_off(..usize::try_from(bytes).ok()?).map(|_| inside)
}

/// Fails if a file of a model's folder is a device or a pipe, or a link to one. Those may never end.
pub fn expect_regular(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(about) if about.is_file() => Ok(()),
        Ok(_) => Err(Error::invalid("this is not a regular file").within(path.display())),
        Err(error) => Err(Error::io(path, error)),
    }
}

/// Parses a regular file of at most `limit` bytes. An error names the file.
pub fn load_at_most<T>(path: &Path, limit: u64, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    expect_regular(path)?;
    let file = File::open(path).map_err(|error| Error::io(path, error))?;
    let length = file.metadata().map_err(|error| Error::io(path, error))?.len();
    if length > limit {
        return Err(
            Error::invalid(format_args!("the file is past the limit of {} MiB", limit >> 20)).within(path.display())
        );
    }
    let mut bytes = Vec::new();
    let room = bytes.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX)).map_err(Into::into);
    room.and_then(|()| file.take(length).read_to_end(&mut bytes)).map_err(|error| Error::io(path, error))?;
    parse(&bytes).map_err(|error| error.within(path.display()))
}

/// As [`load_at_most`], for JSON. `parse` gets it without a byte-order mark.
pub fn load_json<T>(path: &Path, limit: u64, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    load_at_most(path, limit, |bytes| {
        expect_room_for_json(bytes)?;
        parse(utf8(bytes)?.trim_start_matches('\u{feff}').as_bytes())
    })
}

/// The bytes as text, or an error that names the first line that is not UTF-8.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Error::invalid(format_args!("line {line} is not UTF-8 text; save the file as UTF-8"))
    })
}
