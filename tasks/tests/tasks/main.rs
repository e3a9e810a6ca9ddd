//! Trains and runs pipelines as a program would.

#[cfg(feature = "transformers")]
mod fine_tuning;
mod first_release;
#[cfg(feature = "images")]
mod images;
mod optimizing;
mod own_task;
mod pipelines;
mod scores;
mod tables;
mod texts;
#[cfg(feature = "transformers")]
mod transformers;

use std::path::{Path, PathBuf};

use sinew_tasks::registry::Config;
use sinew_tasks::{Environment, Settings};
use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A folder with `table.csv`, and the settings that train `model` on it.
fn on_table(text: &str, model: &str, overrides: &str) -> (TempDir, Settings) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table.csv"), text).unwrap();
    let config = format!("[data]\ntrain = table.csv\nstandardize = true\n[model]\n@layers = {model}\n");
    std::fs::write(folder.path().join("run.cfg"), config).unwrap();
    let settings = read(folder.path().join("run.cfg"), &format!("optimizer.learn_rate=0.1 {overrides}"));
    (folder, settings)
}

/// A config among the fixtures. `overrides` are words as `--set` takes them.
fn settings(name: &str, overrides: &str) -> Settings {
    read(fixture(&format!("{name}.cfg")), overrides)
}

fn read(config: PathBuf, overrides: &str) -> Settings {
    let overrides: Vec<_> = overrides.split_whitespace().map(|word| Config::parse_override(word).unwrap()).collect();
    Settings::read(config, &overrides, &Environment::new()).unwrap()
}
