//! libFuzzer targets for sinew's parsers. The `run` script says which, through the environment.
#![no_main]

mod seeds;
mod targets;

// Private modules of other crates. They find each other at the root, as they do at home.
#[allow(dead_code, unused_imports)]
#[path = "../../../models/timm/src/card.rs"]
mod card;
#[allow(dead_code)]
#[path = "../../../models/spacy/src/msgpack.rs"]
mod msgpack;
#[path = "../../../models/spacy/src/pattern/mod.rs"]
mod pattern;
#[allow(dead_code)]
#[path = "../../../models/spacy/src/tokenizer/mod.rs"]
mod tokenizer;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use sinew_timm::Preprocessing;

use crate::targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = setting("FUZZ_TARGET");
    TARGETS.iter().find(|target| target.name == name).expect("there is no such target")
});

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| drop((TARGET.run)(input)));

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use the `run` script"))
}

fn write_seeds() {
    let Ok(corpus) = env::var("FUZZ_CORPUS") else { return };
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

/// Writes a file for a reader that takes a path.
fn scratch(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| setting("FUZZ_SCRATCH").into());
    let path = FOLDER.join(name);
    if name.contains('/') {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
    }
    fs::write(&path, bytes).unwrap();
    path
}
