//! `model.safetensors.index.json`, which says which file holds each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use crate::names::check_file;

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// The names of the shards, relative to the folder of the `index`.
pub(crate) fn listed_in(index: &Path) -> Result<BTreeSet<String>> {
    let file = File::open(index).map_err(|error| Error::io(index, error))?;
    parse(file).map_err(|error| error.within(index.display()))
}

fn parse(file: File) -> Result<BTreeSet<String>> {
    let index: Index = serde_json::from_reader(BufReader::new(file)).map_err(Error::invalid)?;
    let shards: BTreeSet<String> = index.weight_map.into_values().collect();
    if shards.is_empty() {
        return Err(Error::invalid("`weight_map` names no tensor"));
    }
    for shard in &shards {
        check_file(shard)?;
        if !shard.ends_with(".safetensors") {
            return Err(Error::invalid(format!("the shard {shard:?} is not a .safetensors file")));
        }
    }
    Ok(shards)
}
