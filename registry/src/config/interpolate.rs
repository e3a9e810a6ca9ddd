//! Turns each value's text into JSON, substituting `${section.key}`.

use super::{MAX_BYTES, MAX_DEPTH, MAX_VALUES, Source, Table, join, literal, too_deep, too_large};
use crate::{Error, Json, Result, did_you_mean};

pub(super) fn interpolate(tree: &Table, source: &Source) -> Result<Table> {
    Expansion { tree, source, open: Vec::new(), bytes: 0, values: 0 }.section("", tree)
}

/// Nothing is cached: every use of a variable is evaluated and charged anew, so the limits bound time and memory.
struct Expansion<'a> {
    tree: &'a Table,
    source: &'a Source,
    /// The paths being evaluated, outermost first.
    open: Vec<String>,
    bytes: usize,
    values: usize,
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str, Json),
}

impl<'a> Expansion<'a> {
    fn section(&mut self, path: &str, section: &'a Table) -> Result<Table> {
        section.iter().map(|(key, node)| Ok((key.clone(), self.evaluate(join(path, key), node)?))).collect()
    }

    fn evaluate(&mut self, path: String, node: &'a Json) -> Result<Json> {
        if let Some(start) = self.open.iter().position(|open| *open == path) {
            let cycle = self.open[start..].join(" -> ");
            return Err(self.blame(Error::invalid(format!("variables refer to each other: {cycle} -> {path}"))));
        }
        self.open.push(path.clone());
        self.charge(path.len(), 1, 0)?;
        let value = match node {
            Json::Object(section) => Json::Object(self.section(&path, section)?),
            _ => self.value(&path, node.as_str().unwrap_or_default())?,
        };
        self.open.pop();
        Ok(value)
    }

    fn value(&mut self, path: &str, text: &'a str) -> Result<Json> {
        let mut pieces = Vec::new();
        let mut rest = text;
        self.charge(text.len(), 0, 0)?;
        while let Some((before, after)) = rest.split_once('$') {
            pieces.push(Piece::Text(before));
            if let Some(after) = after.strip_prefix('$') {
                self.charge(0, 1, 0)?;
                pieces.push(Piece::Text("$"));
                rest = after;
            } else if let Some((name, after)) = after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                let (target, node) = self.find(path, name).map_err(|error| self.blame(error))?;
                let value = self.evaluate(target, node)?;
                if name.len() + "${}".len() == text.len() {
                    return Ok(value);
                }
                pieces.push(Piece::Variable(name, value));
                rest = after;
            } else {
                return Err(self.blame(Error::invalid("`$` must start `${section.key}`; write `$$` for a dollar sign")));
            }
        }
        pieces.push(Piece::Text(rest));

        if text.starts_with(['"', '[', '{']) {
            let (json, scan) = as_json(&pieces).map_err(|error| self.blame(error))?;
            self.charge(json.len().saturating_sub(text.len()), scan.items, scan.deepest)?;
            if let Ok(value) = serde_json::from_str(&json) {
                return Ok(value);
            }
            return Ok(Json::String(as_text(&pieces).map_err(|error| self.blame(error))?));
        }
        let joined = as_text(&pieces).map_err(|error| self.blame(error))?;
        let mut scan = Scan::default();
        scan.advance(&joined);
        self.charge(joined.len().saturating_sub(text.len()), scan.items, scan.deepest)?;
        Ok(literal(&joined))
    }

    /// The path and node that `${name}` means in the value at `from`. A name without a section is a key beside it, if
    /// there is another of that name, and otherwise a top-level section.
    fn find(&self, from: &str, name: &str) -> Result<(String, &'a Json)> {
        let path = name.replace(':', ".");
        if !path.contains('.') {
            let sibling = join(from.rsplit_once('.').map_or("", |(section, _)| section), &path);
            match self.node(&sibling) {
                Ok(node @ Json::String(_)) if sibling != from => return Ok((sibling, node)),
                _ => {}
            }
        }
        match self.node(&path) {
            Ok(node) => Ok((path, node)),
            Err((missing, section)) => {
                let hint = did_you_mean(missing, section.into_iter().flat_map(Table::keys).map(String::as_str));
                Err(Error::invalid(format!("unknown variable `${{{name}}}`: there is no `{missing}`{hint}")))
            }
        }
    }

    /// Fails with the first name that is missing, and the section that lacks it.
    fn node<'p>(&self, path: &'p str) -> Result<&'a Json, (&'p str, Option<&'a Table>)> {
        let mut section = Some(self.tree);
        let mut found = &Json::Null;
        for name in path.split('.') {
            found = section.and_then(|section| section.get(name)).ok_or((name, section))?;
            section = found.as_object();
        }
        Ok(found)
    }

    fn charge(&mut self, bytes: usize, values: usize, depth: usize) -> Result<()> {
        self.bytes += bytes;
        self.values += values;
        if self.open.len() + depth > MAX_DEPTH {
            Err(self.blame(too_deep()))
        } else if self.bytes > MAX_BYTES || self.values > MAX_VALUES {
            Err(self.blame(too_large()))
        } else {
            Ok(())
        }
    }

    fn blame(&self, error: Error) -> Error {
        self.source.locate(self.open.last().map_or("", String::as_str), error)
    }
}

/// Joins the pieces as JSON text. A variable inside quotes becomes part of that string; elsewhere it keeps its type.
fn as_json(pieces: &[Piece]) -> Result<(String, Scan)> {
    let (mut json, mut scan) = (String::new(), Scan::default());
    for piece in pieces {
        let start = json.len();
        match piece {
            Piece::Text(text) => json.push_str(text),
            Piece::Variable(..) if scan.in_string => {
                let quoted = Json::String(as_text(std::slice::from_ref(piece))?).to_string();
                json.push_str(&quoted[1..quoted.len() - 1]);
            }
            Piece::Variable(_, value) => json.push_str(&value.to_string()),
        }
        scan.advance(&json[start..]);
    }
    Ok((json, scan))
}

fn as_text(pieces: &[Piece]) -> Result<String> {
    let mut joined = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => joined.push_str(text),
            Piece::Variable(_, Json::String(text)) => joined.push_str(text),
            Piece::Variable(name, Json::Object(_)) => {
                return Err(Error::invalid(format!("`${{{name}}}` is a section, so it cannot be part of a string")));
            }
            Piece::Variable(_, value) => joined.push_str(&value.to_string()),
        }
    }
    Ok(joined)
}

/// Follows JSON text far enough to know whether it is inside a string, and how large its value would be.
#[derive(Default)]
struct Scan {
    in_string: bool,
    escaped: bool,
    depth: usize,
    deepest: usize,
    items: usize,
}

impl Scan {
    fn advance(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = byte == b'\\',
                b'[' | b'{' => {
                    self.depth += 1;
                    self.deepest = self.deepest.max(self.depth);
                    self.items += 1;
                }
                b']' | b'}' => self.depth = self.depth.saturating_sub(1),
                b',' => self.items += 1,
                _ => {}
            }
        }
    }
}
