//! An open file, and what kind it is.

use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::lines::{Bytes, Lines};
use crate::{Error, Format, Origin, ReadOptions, Result, json};

/// The most blank lines and comments that are passed over to find the line that shows a file's format.
const MAX_PREAMBLE: usize = 256;
/// CoNLL-2003 has a line that starts so before each document.
pub(crate) const DOCUMENT_START: &str = "-DOCSTART-";

/// A file, a folder or a stream that is ready for a reader. It may be gzipped.
pub struct Source {
    origin: Origin,
    format: Format,
    options: ReadOptions,
    content: Content,
}

enum Content {
    Folder,
    Binary(Bytes),
    Text(Lines),
}

impl Source {
    /// Opens a file or a folder. The path `-` is standard input.
    pub fn open(path: impl AsRef<Path>, options: ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::from_reader("standard input", io::stdin(), options);
        }
        if path.is_dir() {
            return Ok(Self { origin: Origin::file(path), format: Format::Folder, options, content: Content::Folder });
        }
        let file = File::open(path).map_err(|error| Error::io(path, error))?;
        Self::new(path, Box::new(file), options, !path.is_file())
    }

    /// Reads any stream. Errors call it `name`, whose extension may tell the format.
    pub fn from_reader(
        name: impl AsRef<Path>,
        reader: impl Read + Send + 'static,
        options: ReadOptions,
    ) -> Result<Self> {
        Self::new(name.as_ref(), Box::new(reader), options, true)
    }

    fn new(name: &Path, bytes: Bytes, options: ReadOptions, is_pipe: bool) -> Result<Self> {
        let origin = Origin::file(name);
        let (start, bytes) = unzip(bytes).map_err(|error| origin.io_error(error))?;
        let is_ascii_based = options.encoding.is_none_or(|named| named.0.is_ascii_compatible());
        let binary = match start[..] {
            [0, 0, ..] => Some(Format::Idx),
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => Some(Format::Image),
            [b'P', b'K', 3, 4, ..] => {
                return Err(origin.error("this is a zip archive or a workbook; unpack it, or save the sheet as CSV"));
            }
            [0, ..] | [_, 0, ..] if is_ascii_based => {
                return Err(origin.error("this is not text, or is UTF-16 that needs data.encoding or --encoding"));
            }
            _ => None,
        };
        if let Some(format) = binary {
            return Ok(Self { origin, format, options, content: Content::Binary(bytes) });
        }
        let mut lines = Lines::new(origin.clone(), bytes, &start, options.encoding, is_pipe);
        let format = match options.format {
            Some(format) => format,
            None => format_by_content(&mut lines)?.or_else(|| format_by_name(name)).unwrap_or(Format::Text),
        };
        Ok(Self { origin, format, options, content: Content::Text(lines) })
    }

    /// The file, for errors.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The kind of file, as the options, its first line or its name tell.
    pub fn format(&self) -> Format {
        self.format
    }

    /// What it was opened with.
    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// Whether this is JSON Lines whose first record has the `key`.
    pub fn has_key(&mut self, key: &str) -> Result<bool> {
        let (Content::Text(lines), Format::JsonLines) = (&mut self.content, self.format) else { return Ok(false) };
        let record = first_filled_line(lines)?.and_then(|line| serde_json::from_str::<serde_json::Value>(&line).ok());
        Ok(record.is_some_and(|record| record.get(key).is_some()))
    }

    /// The error for a model that takes `expected`, which this format does not hold.
    pub fn mismatch(&self, expected: &str) -> Error {
        let remedy = if matches!(self.content, Content::Text(_)) { "; --format names another format" } else { "" };
        self.origin.error(format!("this is {}, but the model takes {expected}{remedy}", self.format))
    }

    /// The content of an image or an IDX file, unzipped.
    pub fn into_bytes(self) -> Result<impl Read + Send> {
        match self.content {
            Content::Binary(bytes) => Ok(bytes),
            _ => Err(self.origin.error(format!("expected a binary file, but this is {}", self.format))),
        }
    }

    /// For peeking at a text.
    pub(crate) fn lines(&mut self) -> Option<&mut Lines> {
        if let Content::Text(lines) = &mut self.content { Some(lines) } else { None }
    }

    pub(crate) fn into_lines(self) -> Result<(Lines, ReadOptions)> {
        match self.content {
            Content::Text(lines) => Ok((lines, self.options)),
            _ => Err(self.origin.error(format!("expected text, but this is {}", self.format))),
        }
    }
}

impl Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("origin", &self.origin).field("format", &self.format).finish_non_exhaustive()
    }
}

/// The first bytes of the content, and all of it.
fn unzip(bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut bytes = BufReader::new(bytes);
    if bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        bytes = BufReader::new(Box::new(Unzipped(MultiGzDecoder::new(bytes))));
    }
    let start = bytes.fill_buf()?.iter().take(4).copied().collect();
    Ok((start, Box::new(bytes)))
}

/// Says in its errors that they come from unzipping.
struct Unzipped(MultiGzDecoder<BufReader<Bytes>>);

impl Read for Unzipped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), format!("cannot unzip: {error}")))
    }
}

fn format_by_name(name: &Path) -> Option<Format> {
    let name = name.file_name()?.to_string_lossy().to_lowercase();
    match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
        "json" => Some(Format::JsonLines),
        extension => extension.parse().ok(),
    }
}

fn format_by_content(lines: &mut Lines) -> Result<Option<Format>> {
    Ok(first_filled_line(lines)?.as_deref().and_then(format_of_line))
}

/// The format that one line shows beyond doubt, if any.
pub(crate) fn format_of_line(line: &str) -> Option<Format> {
    if json::starts_record(line) {
        return Some(Format::JsonLines);
    }
    if line.starts_with(DOCUMENT_START) {
        return Some(Format::Conll);
    }
    let fields = || line.trim().split('\t');
    let is_first_word = line.starts_with("1\t") || line.starts_with("1-");
    // Ten columns of numbers are a table, even if they start with 1.
    let is_conllu = is_first_word && fields().count() == 10 && fields().filter(|field| is_text(field)).count() > 5;
    is_conllu.then_some(Format::Conllu)
}

fn is_text(field: &str) -> bool {
    let is_boolean = field.eq_ignore_ascii_case("true") || field.eq_ignore_ascii_case("false");
    !is_boolean && field.replace(',', ".").parse::<f64>().is_err()
}

/// Passes over blank lines and comments, but waits for no more than one line: a program may send that and expect
/// its answer.
fn first_filled_line(lines: &mut Lines) -> Result<Option<String>> {
    for ahead in 0..MAX_PREAMBLE {
        let Some(line) = lines.peek(ahead)? else { break };
        if !line.is_blank() && !line.text.starts_with('#') {
            return Ok(Some(line.text.clone()));
        }
        if line.text.len() > u16::MAX.into() || lines.would_wait_to_peek() {
            break;
        }
    }
    Ok(None)
}
