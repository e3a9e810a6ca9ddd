//! Runs a small pipeline that spaCy saved. `scripts/make_tiny.py` writes it, with spaCy's answers.

mod answers;
mod bad_input;

use std::path::{Path, PathBuf};

fn tiny() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/spacy/tiny")
}
