//! Holds the name maps to the code: every name in a column headed "sinew" must be declared in a library crate.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const MAPS: [&str; 3] = ["from-thinc.md", "from-pytorch.md", "from-megengine.md"];
const CRATES: [&str; 9] = ["ops-core", "autodiff", "files", "losses", "vision", "layers", "quant", "train", "registry"];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Adds the public items under `path`. A documented `fn` or capitalized name counts too, since that is how variants
/// and the rows of a macro's table look.
fn collect_declared(path: &Path, names: &mut HashSet<String>) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| collect_declared(&entry.unwrap().path(), names));
    }
    let source = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    for pair in lines.windows(2) {
        let (is_documented, line) = (pair[0].starts_with("///"), pair[1]);
        let words: Vec<_> = line.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["pub", "fn" | "struct" | "enum" | "trait" | "mod", name, ..] | ["macro_rules", name, ..] => {
                names.insert(name.into())
            }
            ["fn", name, ..] if is_documented && !line.ends_with('{') || line.contains(") = ") => {
                names.insert(name.into())
            }
            [_, "fn", name, ..] if is_documented && line.contains(") = ") => names.insert(name.into()),
            [name] if is_documented && line.ends_with(',') => names.insert(name.into()),
            _ => continue,
        };
    }
}

/// The names in a span of code, without its variables: `x.sum(Keep(1))` has `sum` and `Keep`.
fn names_in(code: &str) -> impl Iterator<Item = &str> {
    code.split_inclusive(|c| !is_word(c)).filter_map(move |piece| {
        let word = piece.trim_end_matches(|c| !is_word(c));
        (!word.is_empty() && (word == piece || piece.ends_with(['(', ':', '!']) || code.contains(&format!("::{word}"))))
            .then_some(word)
    })
}

#[test]
fn every_name_in_the_maps_exists() {
    let mut declared = HashSet::new();
    CRATES.iter().for_each(|name| collect_declared(&Path::new(ROOT).join(name).join("src"), &mut declared));
    for map in MAPS {
        let page = fs::read_to_string(Path::new(ROOT).join("docs").join(map)).unwrap();
        let mut names = Vec::new();
        for table in page.split("\n\n").filter(|block| block.contains("| sinew | Note |")) {
            let cells = table.lines().map(|row| row.split('|').nth(2).unwrap());
            names.extend(cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).flat_map(names_in));
        }
        assert!(names.len() > 40, "{map}: its tables were not found");
        names.retain(|name| !declared.contains(*name));
        assert!(names.is_empty(), "{map} names what doesn't exist: {names:?}");
    }
}
