//! Shards, as Hugging Face's `model.safetensors.index.json` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde_json::Value as Json;
use sinew_ops_core::{Error, Result};

use super::{Archive, Shard};
use crate::safetensors::within;
use crate::{expect_regular, load_json};

pub(super) fn open(path: PathBuf) -> Result<Archive> {
    let listed = load_json(&path, read_weight_map)?;
    let refuse = |name: &str, problem: String| within(Error::invalid(problem), name).within(path.display());
    let files = Vec::from_iter(BTreeSet::from_iter(listed.values()));
    let mut shards = Vec::new();
    let mut places = BTreeMap::new();
    for (place, &file) in files.iter().enumerate() {
        let shard_path = path.with_file_name(file);
        expect_regular(&shard_path)?;
        let shard = Shard::open(&shard_path)?;
        // The index settles where a tensor is. One that it leaves out still counts, so that no weight is lost.
        for name in shard.header.names().into_iter().filter(|name| listed.get(name).is_none_or(|at| at == file)) {
            if let Some(earlier) = places.insert(name.clone(), place) {
                return Err(refuse(&name, format!("it is not listed, and is in both {} and {file}", files[earlier])));
            }
        }
        shards.push(shard);
    }
    if let Some((name, file)) = listed.iter().find(|(name, _)| !places.contains_key(*name)) {
        return Err(refuse(name, format!("it is missing from {file}")));
    }
    Ok(Archive { path, shards, places })
}

/// The file of each tensor.
fn read_weight_map(text: &[u8]) -> Result<BTreeMap<String, String>> {
    let mut index: Json = serde_json::from_slice(text).map_err(Error::invalid)?;
    let map = index.get_mut("weight_map").ok_or_else(|| Error::invalid("expected an object with `weight_map`"))?;
    let map: BTreeMap<String, String> =
        serde_json::from_value(map.take()).map_err(|error| Error::invalid(error).within("`weight_map`"))?;
    let stays_inside = |file: &str| Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
    match map.values().find(|file| !stays_inside(file)) {
        Some(file) => Err(Error::invalid(format_args!("the shard {file:?} is not a path inside this folder"))),
        None => Ok(map),
    }
}
