//! The workspace's packages, and the commands that test them.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, Stdio};

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

pub(super) use crate::cargo;
use crate::workspace;

#[derive(Deserialize)]
pub(super) struct Package {
    pub(super) name: String,
    pub(super) features: BTreeMap<String, Vec<String>>,
    pub(super) dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub(super) name: String,
    /// `dev` or `build`, unless it is an ordinary one.
    pub(super) kind: Option<String>,
    pub(super) optional: bool,
}

/// The workspace's packages, but for this one, whose test is the conformance leg.
pub(super) fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }

    let output = cargo(&["metadata", "--format-version", "1", "--no-deps"]).stderr(Stdio::inherit()).output();
    let output = output.map_err(|source| Error::io("cargo", source))?;
    let metadata: Metadata =
        serde_json::from_slice(&output.stdout).map_err(|error| Error::invalid(error).within("cargo metadata"))?;
    Ok(metadata.packages.into_iter().filter(|package| package.name != env!("CARGO_PKG_NAME")).collect())
}

/// The system library that a feature needs: its name for pkg-config, and for people.
pub(super) fn library(feature: &str) -> Option<(&'static str, &'static str)> {
    match feature {
        "openblas" => Some(("openblas", "OpenBLAS and pkg-config (Debian: libopenblas-dev)")),
        "mpi" => Some(("ompi", "Open MPI, libclang and pkg-config (Debian: libopenmpi-dev openmpi-bin libclang-dev)")),
        _ => None,
    }
}

/// All packages' tests, with every feature that needs no system library. One build serves each use of it.
pub(super) fn test_everything(packages: &[Package], harness_arguments: &[&str]) -> Command {
    let mut command = cargo(&["test", "--quiet", "--locked", "--no-fail-fast", "--tests"]);
    for Package { name, features, .. } in packages {
        command.args(["--package", name]);
        for feature in features.keys().filter(|feature| library(feature).is_none()) {
            command.arg(format!("--features={name}/{feature}"));
        }
    }
    command.arg("--").args(harness_arguments);
    command
}

/// Another command of this program.
pub(super) fn xtask(name: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe().map_err(|source| Error::io("xtask", source))?);
    command.arg(name);
    Ok(command)
}

pub(super) fn conformance(device: &str) -> Result<Command> {
    let mut command = xtask("conformance")?;
    command.arg(workspace().join("xtask/conformance/cases")).args(["--device", device]);
    Ok(command)
}
