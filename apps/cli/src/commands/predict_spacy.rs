//! `sinew predict` with a spaCy pipeline.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use sinew_registry::prelude::*;
use sinew_spacy::{Document, Pipeline};

use crate::data::Texts;
use crate::report;

pub(super) fn load(folder: &Path, device: Device) -> Result<Pipeline> {
    if device != cpu() {
        return Err(Error::invalid(format!("spaCy pipelines run on the CPU, not on {device}")));
    }
    let pipeline = Pipeline::load(folder)?;
    if !pipeline.skipped().is_empty() {
        report::note(format_args!("note: these components are not run: {}", pipeline.skipped().join(", ")));
    }
    Ok(pipeline)
}

/// Prints a line for each text, up to the first that is bad.
pub(super) fn predict_file(pipeline: &Pipeline, path: &Path, as_json: bool) -> Result<()> {
    let (mut input, mut output) = (Texts::open(path)?, BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    loop {
        let mut batch = Vec::new();
        let more = input.read_some(&mut batch);
        let (lines, texts): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        for (line, document) in lines.into_iter().zip(pipeline.pipe(texts)) {
            let document = document.map_err(|error| input.blame(line, error))?;
            print(&mut output, &document, as_json).map_err(report::output_error)?;
        }
        output.flush().map_err(report::output_error)?;
        if !more? {
            return Ok(());
        }
    }
}

#[derive(Serialize)]
struct Record<'a> {
    tokens: Vec<&'a str>,
    starts: Vec<usize>,
    norms: Vec<&'a str>,
    tags: Vec<&'a str>,
    ents: Vec<(usize, usize, &'a str)>,
}

fn print(output: &mut impl Write, document: &Document, as_json: bool) -> io::Result<()> {
    if !as_json {
        return writeln!(output, "{}", report::printable(&document.to_string()));
    }
    let (tokens, entities) = (|| document.tokens.iter(), document.entities.iter());
    let record = Record {
        tokens: document.words().collect(),
        starts: tokens().map(|token| token.chars.start).collect(),
        norms: tokens().map(|token| &*token.norm).collect(),
        tags: tokens().map(|token| token.tag.as_deref().unwrap_or_default()).collect(),
        ents: entities.map(|entity| (entity.tokens.start, entity.tokens.end, &*entity.label)).collect(),
    };
    serde_json::to_writer(&mut *output, &record)?;
    writeln!(output)
}
