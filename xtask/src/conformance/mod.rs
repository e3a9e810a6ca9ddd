//! The conformance runner. `xtask/conformance/README.md` defines the cases.

mod case;
mod config;
mod data;
mod layer;
mod layer_values;
mod op;
mod ops;
mod program;
mod saved_model;
pub(crate) mod thinc_export;
mod training;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use case::{Case, Failure, Outcome};
use serde_json::Value as Json;
use sinew_ops_core::{Device, Error, Result, Tensor};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder of FAMILY.json and FAMILY.safetensors files
    dir: PathBuf,
    /// Runs only this family; may be repeated
    #[arg(long)]
    family: Vec<String>,
    /// The device to run on
    #[arg(long, default_value = "cpu")]
    device: String,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let device = crate::device(&options.device)?;
    let families =
        if options.family.is_empty() { families(&options.dir)? } else { options.family.iter().cloned().collect() };
    let (mut passed, mut total) = (0, 0);
    for family in families {
        let (cases, arrays) = read_family(&options.dir, &family, device)?;
        for json in &cases {
            total += 1;
            match judge(&Case { json, arrays: &arrays, device }) {
                Ok(()) => passed += 1,
                Err(why) => println!("{family}: {}: {}", json["name"].as_str().unwrap_or("?"), why.replace('\n', " ")),
            }
        }
    }
    println!("{passed}/{total} cases pass");
    Ok(passed == total && total > 0)
}

fn read_family(dir: &Path, family: &str, device: Device) -> Result<(Vec<Json>, BTreeMap<String, Tensor>)> {
    let path = dir.join(format!("{family}.json"));
    let cases = sinew_files::load(&path, |text| serde_json::from_slice(text).map_err(Error::invalid))?;
    Ok((cases, sinew_files::load_safetensors(path.with_extension("safetensors"), device)?))
}

pub(crate) fn families(dir: &Path) -> Result<BTreeSet<String>> {
    let entries = fs::read_dir(dir)
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(|source| Error::io(dir, source))?;
    Ok(entries.iter().filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect())
}

fn judge(case: &Case<'_>) -> Result<(), String> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(case)));
    // A GPU reports a bad value at the next read, and an error case may have made none.
    let settled = case.device.synchronize().map_err(Failure::Refused);
    match (outcome.map_err(|_| "panicked")?.and(settled), case.json.get("error")) {
        (Ok(()), None) | (Err(Failure::Refused(_)), Some(_)) => Ok(()),
        (Ok(()), Some(why)) => Err(format!("no error, although: {why}")),
        (Err(failure), _) => Err(failure.to_string()),
    }
}

/// Runs a case. In an error case, a kind stops with `Ok` where it would start comparing.
fn check(case: &Case<'_>) -> Outcome {
    match case.get::<String>("kind")?.as_str() {
        "layer" => layer::check(case),
        "config" => config::check(case),
        "loss" => training::check_loss(case),
        "optimizer" => training::check_optimizer(case),
        "schedule" => training::check_schedule(case),
        "op" => op::check(case),
        "program" => program::check(case),
        "saved_model" => saved_model::check(case),
        other => Err(Failure::lacking(format_args!("the kind {other:?}"))),
    }
}
