//! The texts that are embedded or trained on, from the development set of the English Web Treebank.

use std::fs::File;
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use sinew_registry::{Error, Result};

pub(crate) fn query() -> Result<Vec<String>> {
    Ok(vec!["how long does it take to boil an egg".into()])
}

pub(crate) fn sentences() -> Result<Vec<String>> {
    Ok(treebank()?.into_iter().take(256).collect())
}

/// 32 sentences from all over the set.
pub(crate) fn batch() -> Result<Vec<String>> {
    Ok(treebank()?.into_iter().take(2000).step_by(63).collect())
}

/// Each is longer than the encoder's 256 tokens, and is cut there.
pub(crate) fn passages() -> Result<Vec<String>> {
    let all = treebank()?.join(" ");
    let words: Vec<_> = all.split_whitespace().collect();
    Ok(words.chunks(300).take(16).map(|passage| passage.join(" ")).collect())
}

/// The folder of real data. `SHARED` holds it, as in `.ci/run`.
pub(crate) fn real() -> PathBuf {
    let beside_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    std::env::var_os("SHARED").map_or_else(beside_checkout, PathBuf::from).join("real")
}

pub(crate) fn treebank() -> Result<Vec<String>> {
    let path = real().join("ewt/dev.conllu.gz");
    let text = File::open(&path).and_then(|file| read_to_string(GzDecoder::new(file)));
    let text = text.map_err(|error| Error::io(&path, error))?;
    Ok(text.lines().filter_map(|line| line.strip_prefix("# text = ")).map(String::from).collect())
}
