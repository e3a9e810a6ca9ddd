//! The conformance runner. `xtask/conformance/README.md` defines the cases.

mod case;
mod data;
mod op;
mod ops;
mod program;

use std::collections::BTreeSet;
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use case::{Case, Failure, Outcome};
use serde_json::Value as Json;
use sinew_ops_core::files::load_safetensors;
use sinew_ops_core::{Error, Result};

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
        let path = options.dir.join(format!("{family}.json"));
        let text = fs::read(&path).map_err(|source| Error::io(&path, source))?;
        let cases: Vec<Json> =
            serde_json::from_slice(&text).map_err(|error| Error::invalid(error).within(path.display()))?;
        let arrays = load_safetensors(path.with_extension("safetensors"), device)?;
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

fn families(dir: &Path) -> Result<BTreeSet<String>> {
    let entries = fs::read_dir(dir)
        .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
        .map_err(|source| Error::io(dir, source))?;
    Ok(entries.iter().filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect())
}

fn judge(case: &Case<'_>) -> Result<(), String> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(case))).map_err(|_| "panicked")?;
    match (outcome, case.json.get("error")) {
        (Ok(()), None) | (Err(Failure::Refused(_)), Some(_)) => Ok(()),
        (Ok(()), Some(why)) => Err(format!("no error, although: {why}")),
        (Err(failure), _) => Err(failure.to_string()),
    }
}

/// Runs a case. In an error case, a kind stops with `Ok` where it would start comparing.
fn check(case: &Case<'_>) -> Outcome {
    match case.get::<String>("kind")?.as_str() {
        "op" => op::check(case),
        "program" => program::check(case),
        other => Err(Failure::lacking(format_args!("the kind {other:?}"))),
    }
}
