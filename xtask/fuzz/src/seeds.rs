//! Inputs to start from, out of the repository's own files.

use sinew_registry::Json;

pub(crate) type Seeds = Vec<Vec<u8>>;

pub(crate) fn file(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).expect(path)
}

pub(crate) fn texts(texts: &[&str]) -> Seeds {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

/// The conformance cases of one family.
pub(crate) fn cases(family: &str) -> Vec<Json> {
    serde_json::from_slice(&file(&format!("xtask/conformance/cases/{family}.json"))).unwrap()
}

/// A seed for a target whose first byte picks one of several readers.
pub(crate) fn picking(choice: usize, bytes: &[u8]) -> Vec<u8> {
    [&[choice as u8], bytes].concat()
}
