//! Building the kit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value as Json;
use sinew_ops_core::{Error, Result};
use xtask_matrix::{packages, with_everything};

use super::{TESTS, output_of, write};
use crate::workspace;

const MOST_BYTES: u64 = 50 << 20;

/// What the steps read. Each is in the kit under its last name.
const DATA: [&str; 9] = [
    "xtask/conformance/cases",
    "examples/digits.cfg",
    "examples/data",
    "models/transformers/tests/fixtures",
    "models/transformers/tests/decoders",
    "xtask/bench/peers.py",
    "xtask/bench/inputs.py",
    "xtask/bench/with_torch.py",
    "xtask/bench/with_jax.py",
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder to make
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Cargo's profile for the tests and the command. With dev, the build of `cargo xtask test` serves
    #[arg(long, default_value = "release")]
    profile: String,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Err(Error::invalid("the kit is built on Linux, for Linux"));
    }
    let programs = programs(&options.profile)?;
    let contents = tempfile::tempdir().map_err(|source| Error::io(env::temp_dir(), source))?;
    for (name, path) in programs {
        output_of(Command::new("strip").arg(path).arg("-o").arg(contents.path().join(name)))?;
    }
    output_of(Command::new("cp").current_dir(workspace()).arg("-R").args(DATA).arg(contents.path()))?;
    write(&contents.path().join("version"), &version(&options.profile))?;

    let folder = &options.output;
    fs::create_dir_all(folder).map_err(|source| Error::io(folder, source))?;
    let script = folder.join("check");
    write(&script, include_str!("check.sh"))?;
    output_of(Command::new("chmod").arg("+x").arg(script))?;
    let bytes = pack(contents.path(), &folder.join("kit.tar.xz"))?;
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    if bytes > MOST_BYTES {
        return Err(Error::invalid(format_args!("the kit has {size}, but may have only {} MiB", MOST_BYTES >> 20)));
    }
    println!("{}: {size}. Copy it to a machine with a GPU, and run its `check`.", folder.display());
    Ok(())
}

/// Builds the programs, and gives the name and path of each. The benchmark is in this one, as it was built.
fn programs(profile: &str) -> Result<Vec<(String, PathBuf)>> {
    let options = ["--profile", profile, "--message-format", "json-render-diagnostics", "--bin", "sinew"];
    let mut build = with_everything(&packages().map_err(Error::invalid)?, "build", &options);
    for (name, _) in TESTS {
        build.args(["--test", name]);
    }
    let mut programs = vec![("xtask".into(), env::current_exe().map_err(|source| Error::io("xtask", source))?)];
    for line in output_of(&mut build)?.lines() {
        let message: Json = serde_json::from_str(line).map_err(Error::invalid)?;
        if let (Some(name), Some(path)) = (message["target"]["name"].as_str(), message["executable"].as_str()) {
            programs.push((name.into(), path.into()));
        }
    }
    Ok(programs)
}

fn version(profile: &str) -> String {
    let commit = output_of(Command::new("git").current_dir(workspace()).args(["describe", "--always", "--dirty"]));
    let commit = commit.unwrap_or_else(|_| "unknown".into());
    format!("sinew {}, commit {}, profile {profile}", env!("CARGO_PKG_VERSION"), commit.trim())
}

/// Gives the archive's size.
fn pack(contents: &Path, archive: &Path) -> Result<u64> {
    let mut tar = Command::new("tar");
    tar.args(["--use-compress-program", "xz -1", "--create", "--file"]).arg(archive);
    output_of(tar.arg("--directory").arg(contents).arg("."))?;
    Ok(fs::metadata(archive).map_err(|source| Error::io(archive, source))?.len())
}
