//! The GPU kit: a folder with which any owner of a GPU can check sinew, without Rust or a network.
//!
//! It holds the script `check` and one archive. The script unpacks that, and runs this program from inside it.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod probes;
mod report;
mod steps;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use sinew_ops_core::{Error, Result};

/// The test programs in the kit, and the filters that choose their tests. No filter means all.
const TESTS: [(&str, &[&str]); 7] = [
    ("cuda", &[]),
    ("ops", &[]),
    ("transforms", &[]),
    ("losses", &[]),
    ("vision", &[]),
    ("quant", &[]),
    ("train", &["gpus::", "half::", "optimizers::", "pytorch::", "range::"]),
];

/// The folder that the archive was unpacked to.
fn unpacked() -> Result<PathBuf> {
    let mut path = env::current_exe().map_err(|source| Error::io("xtask", source))?;
    path.pop();
    Ok(path)
}

/// What a command prints, if it succeeds. Its errors go to ours.
fn output_of(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).output().map_err(|source| Error::io(command.get_program(), source))?;
    if !output.status.success() {
        return Err(Error::invalid(format_args!("{} ended with {}", command.get_program().display(), output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|source| Error::io(path, source))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).map_err(|source| Error::io(path, source))
}
