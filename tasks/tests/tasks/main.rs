//! Trains and runs pipelines as a program would.

mod first_release;
mod own_task;
mod pipelines;
#[cfg(feature = "transformers")]
mod transformers;

use std::path::{Path, PathBuf};

use sinew_tasks::registry::Config;
use sinew_tasks::{Environment, Settings};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A config among the fixtures. `overrides` are words as `--set` takes them.
fn settings(name: &str, overrides: &str) -> Settings {
    let overrides: Vec<_> = overrides.split_whitespace().map(|word| Config::parse_override(word).unwrap()).collect();
    Settings::read(fixture(&format!("{name}.cfg")), &overrides, &Environment::new()).unwrap()
}
