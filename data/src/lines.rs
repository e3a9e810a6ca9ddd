//! A stream of bytes as numbered lines of text.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Encoding, Error, Origin, Result};

/// The most bytes in a line, since a small file may unzip without end. A million characters fit, however JSON escapes
/// them.
pub(crate) const MAX_LINE: usize = 16 << 20;
const BUFFER: usize = 256 << 10;

pub(crate) type Bytes = Box<dyn Read + Send>;

#[derive(Clone)]
pub(crate) struct Line {
    /// Counted from 1.
    pub(crate) number: usize,
    pub(crate) text: String,
}

impl Line {
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

/// Lines end with a line feed, a carriage return or both.
pub(crate) struct Lines {
    origin: Origin,
    reader: BufReader<Bytes>,
    /// What the bytes are decoded from.
    encoding: &'static encoding_rs::Encoding,
    /// Whether a read may wait for another program.
    is_pipe: bool,
    peeked: VecDeque<Line>,
    count: usize,
    is_after_return: bool,
}

impl Lines {
    /// `start` is the first of the `bytes`. A byte-order mark there counts for more than `encoding`.
    pub(crate) fn new(origin: Origin, bytes: Bytes, start: &[u8], encoding: Option<Encoding>, is_pipe: bool) -> Self {
        let marked = encoding_rs::Encoding::for_bom(start).map(|(marked, _)| marked);
        let encoding = marked.or(encoding.map(|named| named.0)).unwrap_or(UTF_8);
        // UTF-8 is checked line by line, where the decoder would put replacement characters.
        let decoded: Bytes = if encoding == UTF_8 {
            bytes
        } else {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes))
        };
        let reader = BufReader::with_capacity(BUFFER, decoded);
        Self { origin, reader, encoding, is_pipe, peeked: VecDeque::new(), count: 0, is_after_return: false }
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(crate) fn next(&mut self) -> Result<Option<Line>> {
        match self.peeked.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.read(),
        }
    }

    /// The line that comes after `ahead` others, which all stay to be read.
    pub(crate) fn peek(&mut self, ahead: usize) -> Result<Option<&Line>> {
        while self.peeked.len() <= ahead {
            let Some(line) = self.read()? else { break };
            self.peeked.push_back(line);
        }
        Ok(self.peeked.get(ahead))
    }

    /// Whether no line that holds anything has arrived yet.
    pub(crate) fn would_wait(&self) -> bool {
        self.would_wait_to_peek() && self.peeked.iter().all(Line::is_blank)
    }

    pub(crate) fn would_wait_to_peek(&self) -> bool {
        self.is_pipe && memchr::memchr2(b'\n', b'\r', self.reader.buffer().trim_ascii_start()).is_none()
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        loop {
            let buffer = self.reader.fill_buf().map_err(|error| self.origin.io_error(error))?;
            if std::mem::take(&mut self.is_after_return) && buffer.first() == Some(&b'\n') {
                self.reader.consume(1);
                continue;
            }
            if buffer.is_empty() && bytes.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            let is_whole = end.is_some() || buffer.is_empty();
            bytes.extend_from_slice(&buffer[..length]);
            self.is_after_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if bytes.len() > MAX_LINE {
                return Err(self.error(format!("the line is past the limit of {} MiB", MAX_LINE >> 20)));
            }
            if is_whole {
                let text = self.decode(bytes)?;
                self.count += 1;
                return Ok(Some(Line { number: self.count, text }));
            }
        }
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<String> {
        let is_valid = |text: &String| self.encoding == UTF_8 || !text.contains(char::REPLACEMENT_CHARACTER);
        let Some(mut text) = String::from_utf8(bytes).ok().filter(is_valid) else {
            return Err(self.error(format!(
                "this is not {} text; name the file's encoding, such as windows-1252, with data.encoding or --encoding",
                self.encoding.name()
            )));
        };
        // Files that were joined end to end have a byte-order mark at each seam.
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        Ok(text)
    }

    fn error(&self, message: String) -> Error {
        self.origin.at_line(self.count + 1).error(message)
    }
}
