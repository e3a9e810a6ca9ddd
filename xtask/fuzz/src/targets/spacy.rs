//! spaCy's regular expressions, and the files of a pipeline.

use std::sync::LazyLock;

use sinew_registry::Result;
use sinew_spacy::Pipeline;

use super::{Target, halves, pick, text};
use crate::pattern::{Direction, Pattern};
use crate::scratch;
use crate::seeds::{Seeds, file, picking, texts};
use crate::tokenizer::Tokenizer;

pub(super) const PATTERN: Target = Target { name: "pattern", seeds: patterns, run: pattern };
pub(super) const FILES: Target = Target { name: "spacy", seeds: originals, run: files };

const TEXT: &str = "(Ada) doesn't  go 5km, e.g. to Zürich-Ost... ad hoc:-) a@b.ch/é";

const NAMES: [&str; 10] = [
    "tokenizer",
    "vocab/lookups.bin",
    "ner/moves",
    "tagger/cfg",
    "config.cfg",
    "tagger/model",
    "ner/model",
    "tok2vec/model",
    "ner/cfg",
    "sentencizer.json",
];

/// The input is a pattern and, after a zero byte, a text.
fn pattern(input: &[u8]) -> Result<()> {
    let (source, subject) = halves(input);
    let (source, subject) = (text(source)?, text(subject)?);
    let forward = Pattern::new(source, Direction::Forward)?;
    let found = forward.find(subject, 0);
    assert!(found.clone().is_none_or(|found| subject.get(found).is_some()));
    assert_eq!(forward.match_start(subject), found.clone().filter(|found| found.start == 0).map(|found| found.end));
    // Read from either end, a pattern that ends in `$` starts at the same place.
    assert_eq!(Pattern::new(source, Direction::Backward)?.match_end(subject), found.map(|found| found.start));
    Ok(())
}

fn patterns() -> Seeds {
    texts(&[
        "^\"|^\\(|^\\+(?![0-9])\0+a",
        "[\",;:)]$|\\.\\.+$|'s$|(?<=[0-9])k?m$\x005km",
        "(?<=\\w)-(?=\\w)|(?<![a-zé]):+?\0a-b:",
        "^(?:\\S+(?::\\S*)?@)?(?:\\w+\\.)+[a-z]{2,5}(?:/\\S*)?$\0a@b.ch/é",
    ])
}

fn originals() -> Seeds {
    let original = |(choice, name)| picking(choice, &file(&format!("models/spacy/tests/spacy/tiny/{name}")));
    NAMES.iter().enumerate().map(original).collect()
}

/// The first byte picks the file that the rest replaces.
fn files(input: &[u8]) -> Result<()> {
    static ORIGINALS: LazyLock<Seeds> = LazyLock::new(|| {
        let originals = originals();
        NAMES.iter().zip(&originals).for_each(|(name, seed)| drop(scratch(name, &seed[1..])));
        originals
    });
    let (choice, bytes) = pick(input, NAMES.len());
    if choice == 0 {
        // Alone, it loads a hundred times as fast.
        let tokenizer = Tokenizer::load(&scratch("tokenizer-alone", bytes))?;
        let words: String = tokenizer.tokenize(TEXT).into_iter().map(|piece| &TEXT[piece.bytes]).collect();
        assert_eq!(words.replace(' ', ""), TEXT.replace(' ', ""));
        return Ok(());
    }
    let original = &ORIGINALS[choice][1..];
    let path = scratch(NAMES[choice], bytes);
    let pipeline = Pipeline::load(path.ancestors().nth(NAMES[choice].split('/').count()).unwrap());
    scratch(NAMES[choice], original);
    pipeline?.process("Ada doesn't go.").map(drop)
}
