//! Compiled kernels on disk. A cache that is missing, damaged or read-only only costs time.

use std::ffi::CStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;
use std::{env, fs, process, thread};

use super::nvrtc::Compiled;

/// The version of the files' layout. It is part of their keys, so programs of two versions can share a folder.
pub(super) const FORMAT: u32 = 1;

/// A digest of everything that decides a kernel's code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u128);

impl Key {
    pub(super) fn of(value: impl Hash) -> Self {
        let [high, low] = [0u8, 1].map(|salt| BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, &value)));
        Self(u128::from(high) << 64 | u128::from(low))
    }

    fn path(self) -> Option<PathBuf> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual =
            || Some(set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("sinew/kernels"));
        Some(set("SINEW_KERNEL_CACHE").or_else(usual)?.join(format!("{:032x}", self.0)))
    }
}

/// A file holds a digest of the rest, the number of parameters, the symbol with its closing zero, and the image.
pub(super) fn read(key: Key) -> Option<Compiled> {
    let bytes = fs::read(key.path()?).ok()?;
    let (digest, contents) = bytes.split_first_chunk()?;
    let (count, rest) = contents.split_first_chunk()?;
    let (symbol, parameter_count) = (CStr::from_bytes_until_nul(rest).ok()?, u16::from_le_bytes(*count));
    let compiled = Compiled { symbol: symbol.into(), parameter_count, image: rest[symbol.count_bytes() + 1..].into() };
    (Key::of((key, contents)).0 == u128::from_le_bytes(*digest)).then_some(compiled)
}

pub(super) fn write(key: Key, compiled: &Compiled) {
    let Some(path) = key.path() else { return };
    let Compiled { symbol, parameter_count, image } = compiled;
    let contents = [&parameter_count.to_le_bytes(), symbol.as_bytes_with_nul(), image].concat();
    let bytes = [&Key::of((key, &contents[..])).0.to_le_bytes()[..], &contents].concat();
    // Other threads and processes may be compiling the same kernel.
    let draft = path.with_extension(format!("{:x}", Key::of((process::id(), thread::current().id())).0));
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&draft, bytes));
    if written.and_then(|()| fs::rename(&draft, &path)).is_err() {
        _ = fs::remove_file(draft);
    }
}
