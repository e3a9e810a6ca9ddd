//! Writes a config as text that parses to the same values.

use std::fmt;

use super::{Config, POSITIONAL, Table, join};
use crate::Json;

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut blocks = Vec::new();
        for (name, section) in &self.sections {
            add_blocks(&mut blocks, name, section.as_object().ok_or(fmt::Error)?);
        }
        f.write_str(&blocks.join("\n"))
    }
}

fn add_blocks(blocks: &mut Vec<String>, path: &str, section: &Table) {
    let (children, keys): (Vec<_>, Vec<_>) = section.iter().partition(|(name, value)| is_section(name, value));
    let implied = path.ends_with(".*") && keys.is_empty() && !children.is_empty();
    if !implied {
        let lines: String = keys.iter().map(|(key, value)| format!("{key} = {}\n", escape(value))).collect();
        blocks.push(format!("[{path}]\n{lines}"));
    }
    for (name, child) in children {
        if let Json::Object(child) = child {
            add_blocks(blocks, &join(path, name), child);
        }
    }
}

/// Whether a value gets a header. Other tables, such as a vocabulary with `=` in it, stay on one line as JSON.
pub(super) fn is_section(name: &str, value: &Json) -> bool {
    let Json::Object(table) = value else { return false };
    // Keys print before sections, which must not reorder positional arguments.
    let keeps_order = || table.iter().map(|(name, value)| is_section(name, value)).is_sorted();
    is_plain(name)
        && !name.contains(['.', ']'])
        && table.iter().all(|(key, value)| is_key(key) || is_section(key, value))
        && (name != POSITIONAL || keeps_order())
}

pub(super) fn is_key(name: &str) -> bool {
    is_plain(name) && !name.contains(['=', ':']) && !name.starts_with(['#', ';', '['])
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(['\n', '\r'])
}

pub(super) fn escape(value: &Json) -> String {
    value.to_string().replace('$', "$$")
}
