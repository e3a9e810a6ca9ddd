//! The workspace's packages, and the commands that test them.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;

/// Errors here are only printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two folders into the workspace")
}

/// A command of cargo that runs there.
pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace()).args(arguments);
    // `cargo run` has set these. Some build scripts would take them for a change, and be run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// A member of the workspace.
#[derive(Deserialize)]
pub struct Package {
    /// Its name.
    pub name: String,
    /// What each feature turns on.
    pub features: BTreeMap<String, Vec<String>>,
    /// Those of every kind.
    pub dependencies: Vec<Dependency>,
}

/// A line of a manifest.
#[derive(Deserialize)]
pub struct Dependency {
    /// The package that is depended on.
    pub name: String,
    /// `dev` or `build`, unless it is an ordinary one.
    pub kind: Option<String>,
    /// Whether it takes a feature.
    pub optional: bool,
}

/// The workspace's packages, but for this one, which cannot be replaced while it runs.
pub fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }

    let output = cargo(&["metadata", "--format-version", "1", "--no-deps"]).stderr(Stdio::inherit()).output()?;
    let metadata: Metadata =
        serde_json::from_slice(&output.stdout).map_err(|error| format!("cargo metadata: {error}"))?;
    Ok(metadata.packages.into_iter().filter(|package| package.name != env!("CARGO_PKG_NAME")).collect())
}

/// A system library that a feature needs.
pub struct Library {
    /// The feature, in each crate that has it.
    pub feature: &'static str,
    /// Its name for pkg-config.
    pub module: &'static str,
    /// What to install.
    pub needs: &'static str,
}

/// For matrix products.
pub static OPENBLAS: Library =
    Library { feature: "openblas", module: "openblas", needs: "OpenBLAS and pkg-config (Debian: libopenblas-dev)" };

/// For training under `mpirun`.
pub static MPI: Library = Library {
    feature: "mpi",
    module: "ompi",
    needs: "Open MPI, libclang and pkg-config (Debian: libopenmpi-dev openmpi-bin libclang-dev)",
};

impl Package {
    /// Its features that need no system library.
    pub fn portable_features(&self) -> impl Iterator<Item = &str> {
        let features = self.features.keys().map(String::as_str);
        features.filter(|&feature| feature != OPENBLAS.feature && feature != MPI.feature)
    }
}

/// A command of cargo on all packages, with their portable features. One build serves each use of it.
pub fn with_everything(packages: &[Package], verb: &str, options: &[&str]) -> Command {
    let mut command = cargo(&[verb, "--quiet", "--locked"]);
    for package in packages {
        let name = &package.name;
        command.args(["--package", name]);
        command.args(package.portable_features().map(|feature| format!("--features={name}/{feature}")));
    }
    command.args(options);
    command
}
