//! From text to a tree whose sections are objects and whose values are strings, still as they were written.

use super::{MAX_BYTES, MAX_DEPTH, MAX_VALUES, POSITIONAL, Source, Table, join, too_deep, too_large};
use crate::{Error, Json, Result, did_you_mean};

/// A header and the keys under it.
struct Block {
    path: String,
    line: usize,
    entries: Vec<Entry>,
}

struct Entry {
    key: String,
    text: String,
    line: usize,
    indent: usize,
}

pub(super) fn parse(text: &str, source: &mut Source) -> Result<Table> {
    if text.len() > MAX_BYTES {
        return Err(source.locate("", too_large()));
    }
    let blocks = split_blocks(text.trim_start_matches('\u{feff}'), source)?;
    // Every line is known before the tree is built, since a section may come before its parent.
    let mut path_bytes = 0;
    for block in &blocks {
        let keys = block.entries.iter().map(|entry| (join(&block.path, &entry.key), entry.line));
        for (path, line) in std::iter::once((block.path.clone(), block.line)).chain(keys) {
            path_bytes += path.len();
            if path_bytes > MAX_BYTES {
                return Err(source.at_line(line, too_large()));
            }
            if let Some(Some(first)) = source.lines.get(&path) {
                return Err(source.at_line(line, Error::invalid(format!("`{path}` is already set on line {first}"))));
            }
            source.lines.insert(path, Some(line));
        }
    }
    let mut tree = Table::new();
    for block in &blocks {
        check_parent(block, &blocks, source)
            .and_then(|()| insert(&mut tree, block))
            .map_err(|error| source.at_line(block.line, error))?;
    }
    Ok(tree)
}

fn split_blocks(text: &str, source: &Source) -> Result<Vec<Block>> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut count = 0;
    for (line, raw) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let content = raw.trim();
        if content.starts_with(['#', ';']) {
            continue;
        }
        let indent = raw.len() - raw.trim_start().len();
        let open_entry = blocks.last_mut().and_then(|block| block.entries.last_mut());
        if let Some(entry) = open_entry.filter(|entry| content.is_empty() || indent > entry.indent) {
            entry.text.push('\n');
            entry.text.push_str(content);
        } else if !content.is_empty() {
            count += 1;
            let added =
                if count > MAX_VALUES { Err(too_large()) } else { add_line(&mut blocks, content, line, indent) };
            added.map_err(|error| source.at_line(line, error))?;
        }
    }
    Ok(blocks)
}

fn add_line(blocks: &mut Vec<Block>, content: &str, line: usize, indent: usize) -> Result<()> {
    if let Some(header) = content.strip_prefix('[') {
        blocks.push(Block { path: section_path(header)?, line, entries: Vec::new() });
        return Ok(());
    }
    let Some((key, text)) = content.split_once(['=', ':']).filter(|(key, _)| !key.is_empty()) else {
        return Err(Error::invalid("expected `key = value` or `[section]`; indent a line to continue a value"));
    };
    let key = key.trim_end().to_owned();
    let block = blocks.last_mut().ok_or_else(|| Error::invalid(format!("`{key}` comes before any [section]")))?;
    block.entries.push(Entry { key, text: text.to_owned(), line, indent });
    Ok(())
}

/// The dotted path in what follows a header's opening bracket.
fn section_path(header: &str) -> Result<String> {
    let (path, rest) = header.split_once(']').ok_or_else(|| Error::invalid("the section header has no closing `]`"))?;
    if !rest.is_empty() && !rest.trim_start().starts_with(['#', ';']) {
        return Err(Error::invalid(format!("only a comment may follow [{path}]")));
    }
    let names: Vec<_> = path.split('.').map(str::trim).take(MAX_DEPTH + 1).collect();
    match names[..] {
        _ if names.len() > MAX_DEPTH => Err(too_deep()),
        _ if names.contains(&"") => Err(Error::invalid(format!("[{path}] has an empty name"))),
        ["DEFAULT"] => Err(Error::invalid("[DEFAULT] is not supported; share values with ${section.key}")),
        _ => Ok(names.join(".")),
    }
}

/// Only `*` exists without a header. Otherwise a slip in a long path would quietly start a new section.
fn check_parent(block: &Block, blocks: &[Block], source: &Source) -> Result<()> {
    let mut parents = std::iter::successors(Some(&*block.path), |path| Some(path.rsplit_once('.')?.0)).skip(1);
    match parents.find(|parent| parent.rsplit('.').next() != Some(POSITIONAL)) {
        Some(parent) if !source.lines.contains_key(parent) => {
            let others = blocks.iter().map(|other| &*other.path).filter(|path| !path.starts_with(&block.path));
            let hint = did_you_mean(parent, others);
            Err(Error::invalid(format!("[{}] is inside [{parent}], which is not defined{hint}", block.path)))
        }
        _ => Ok(()),
    }
}

fn insert(tree: &mut Table, block: &Block) -> Result<()> {
    let clash = |name: &str| Error::invalid(format!("[{}]: `{name}` is both a key and a section", block.path));
    let mut section = tree;
    for name in block.path.split('.') {
        section =
            section.entry(name).or_insert_with(|| Table::new().into()).as_object_mut().ok_or_else(|| clash(name))?;
    }
    for entry in &block.entries {
        if section.insert(entry.key.clone(), Json::String(entry.text.trim().to_owned())).is_some() {
            return Err(clash(&entry.key));
        }
    }
    Ok(())
}
