//! Whole texts, one on each line, read a little at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use sinew_registry::{Error, Result};

use super::file::MAX_LINE;

/// Plain text, or JSON Lines with a `text` field. Either may be gzipped.
pub(crate) struct Texts {
    name: String,
    source: BufReader<Box<dyn Read>>,
    is_json: bool,
    lines_read: usize,
}

#[derive(Deserialize)]
struct Record {
    text: String,
}

impl Texts {
    /// The path `-` is standard input, as plain text.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let open = || {
            let file: Box<dyn Read> = if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            let mut plain = BufReader::with_capacity(1 << 20, file);
            if plain.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                plain = BufReader::with_capacity(1 << 20, Box::new(MultiGzDecoder::new(plain)));
            }
            Ok(plain)
        };
        let is_json = name.to_lowercase().trim_end_matches(".gz").ends_with(".jsonl");
        Ok(Self { source: open().map_err(|error| Error::io(&name, error))?, name, is_json, lines_read: 0 })
    }

    /// Appends the next line's text with its line number, and those that have arrived with it. So a program that
    /// sends one line and waits gets its answer. Returns whether there may be more.
    pub(crate) fn read_some(&mut self, texts: &mut Vec<(usize, String)>) -> Result<bool> {
        loop {
            let mut bytes = Vec::new();
            let read = self.source.by_ref().take(MAX_LINE as u64 + 1).read_until(b'\n', &mut bytes);
            if read.map_err(|error| Error::io(&self.name, error))? == 0 {
                return Ok(false);
            }
            let lines = decode(&bytes).map_err(|error| self.blame(self.lines_read + 1, error))?;
            for line in lines.trim_end_matches(['\r', '\n']).split('\r') {
                self.lines_read += 1;
                let text = self.parse(line.trim_start_matches('\u{feff}'));
                texts.extend(
                    text.map_err(|error| self.blame(self.lines_read, error))?.map(|text| (self.lines_read, text)),
                );
            }
            if !self.source.buffer().contains(&b'\n') {
                return Ok(true);
            }
        }
    }

    pub(crate) fn blame(&self, line: usize, error: Error) -> Error {
        error.within(format_args!("{}:{line}", self.name))
    }

    /// A blank line is an empty text, but no JSON record.
    fn parse(&self, line: &str) -> Result<Option<String>> {
        if !self.is_json {
            return Ok(Some(line.to_owned()));
        }
        if !line.trim_start().starts_with('{') {
            let is_blank = line.trim().is_empty();
            return if is_blank { Ok(None) } else { Err(Error::invalid("expected a JSON object with a `text` field")) };
        }
        let Record { text } = serde_json::from_str(line).map_err(|error| {
            // The parser sees one line at a time, so its own line number would mislead.
            Error::invalid(error.to_string().replace(" at line 1 column ", " at column "))
        })?;
        Ok(Some(text))
    }
}

fn decode(line: &[u8]) -> Result<&str> {
    if line.len() > MAX_LINE {
        return Err(Error::invalid(format_args!("the line is past the limit of {} MiB", MAX_LINE >> 20)));
    }
    str::from_utf8(line).map_err(|_| Error::invalid("this is not UTF-8 text; save the file as UTF-8"))
}
