//! The programs that legs run.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use xtask_matrix::{Package, Result, with_everything, workspace};

pub(crate) fn succeeds(command: &mut Command) -> Result<bool> {
    Ok(command.status().map_err(|error| format!("{}: {error}", command.get_program().display()))?.success())
}

/// The folder of debug builds, which this program is one of.
pub(crate) fn debug_folder() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(""))
}

/// Builds the tests, and `xtask` with them.
pub(crate) fn build_everything(packages: &[Package]) -> Command {
    with_everything(packages, "build", &["--tests", "--bin", "xtask"])
}

pub(crate) fn test_everything(packages: &[Package], harness_arguments: &[&str]) -> Command {
    with_everything(packages, "test", &[&["--no-fail-fast", "--tests", "--"], harness_arguments].concat())
}

/// A task of the `xtask` that [`build_everything`] makes.
pub(crate) fn xtask(name: &str) -> Result<Command> {
    let mut command = Command::new(debug_folder()?.join("xtask"));
    command.arg(name);
    Ok(command)
}

pub(crate) fn conformance(device: &str) -> Result<Command> {
    let mut command = xtask("conformance")?;
    command.arg(workspace().join("xtask/conformance/cases")).args(["--device", device]);
    Ok(command)
}
