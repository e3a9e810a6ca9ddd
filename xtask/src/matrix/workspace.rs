//! The workspace's packages, and the commands that test them.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, Stdio};

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

pub(super) use crate::cargo;
use crate::workspace;

#[derive(Deserialize)]
pub(crate) struct Package {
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
pub(crate) fn packages() -> Result<Vec<Package>> {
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

/// A system library that a feature needs.
pub(super) struct Library {
    pub(super) feature: &'static str,
    /// Its name for pkg-config.
    pub(super) module: &'static str,
    /// What to install.
    pub(super) needs: &'static str,
}

pub(super) const LIBRARIES: [Library; 2] = [
    Library { feature: "openblas", module: "openblas", needs: "OpenBLAS and pkg-config (Debian: libopenblas-dev)" },
    Library {
        feature: "mpi",
        module: "ompi",
        needs: "Open MPI, libclang and pkg-config (Debian: libopenmpi-dev openmpi-bin libclang-dev)",
    },
];

impl Package {
    /// Its features that need no system library.
    pub(super) fn portable_features(&self) -> impl Iterator<Item = &str> {
        let features = self.features.keys().map(String::as_str);
        features.filter(|&feature| LIBRARIES.iter().all(|library| library.feature != feature))
    }
}

/// A command of cargo on all packages, with their portable features. One build serves each use of it.
pub(crate) fn with_everything(packages: &[Package], verb: &str, options: &[&str]) -> Command {
    let mut command = cargo(&[verb, "--quiet", "--locked"]);
    for package in packages {
        let name = &package.name;
        command.args(["--package", name]);
        command.args(package.portable_features().map(|feature| format!("--features={name}/{feature}")));
    }
    command.args(options);
    command
}

pub(super) fn test_everything(packages: &[Package], harness_arguments: &[&str]) -> Command {
    with_everything(packages, "test", &[&["--no-fail-fast", "--tests", "--"], harness_arguments].concat())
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
