//! CSV whose cells are prose. Nothing in it is a comment or a number, and a stray quote never swallows a row.

use crate::Result;
use crate::lines::{Lines, MAX_LINE};

/// On a tie the first wins, since prose is full of commas.
pub(super) const DELIMITERS: [char; 4] = ['\t', ',', ';', '|'];

pub(super) struct Cells {
    pub(super) lines: Lines,
    pub(super) delimiter: char,
    /// The number of cells in a row.
    pub(super) width: usize,
}

pub(super) enum BadQuote {
    /// The text ends inside quotes.
    Open,
    /// Something other than a delimiter follows a closing quote.
    Stray,
}

impl Cells {
    /// The next row that holds anything, and the line that it starts on.
    pub(super) fn next(&mut self) -> Result<Option<(Vec<String>, usize)>> {
        while let Some(line) = self.lines.next()? {
            let origin = self.lines.origin().at_line(line.number);
            let mut cells = self.row(line.text)?.map_err(|problem| origin.error(problem))?;
            if cells.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            if cells.len() < self.width || cells[self.width..].iter().any(|cell| !cell.trim().is_empty()) {
                let advice = format!("a text with {:?} or a line break in it needs quotes", self.delimiter);
                return Err(origin.error(format!("expected {} cells, got {}; {advice}", self.width, cells.len())));
            }
            cells.truncate(self.width);
            return Ok(Some((cells, line.number)));
        }
        Ok(None)
    }

    fn row(&mut self, mut text: String) -> Result<Result<Vec<String>, &'static str>> {
        let mut cells = split(&text, self.delimiter);
        if let Err(quote) = &cells
            && self.is_unquoted(&text, quote)?
        {
            return Ok(Ok(text.split(self.delimiter).map(String::from).collect()));
        }
        while let Err(BadQuote::Open) = cells {
            let Some(line) = self.lines.next()?.filter(|_| text.len() <= MAX_LINE) else { break };
            text.extend(["\n", &line.text]);
            // Only a lone quote can close the cell, and trying each line would take quadratic time.
            let has_lone_quote = line.text.replace("\"\"", "").contains('"');
            if has_lone_quote {
                cells = split(&text, self.delimiter);
            }
        }
        Ok(cells.map_err(|quote| match quote {
            BadQuote::Open => "a closing quote is missing",
            BadQuote::Stray => "a cell in quotes goes on after its closing quote; write a quote inside one as \"\"",
        }))
    }

    /// Files with tabs often quote nothing, so that a text may start with a quotation.
    fn is_unquoted(&mut self, line: &str, quote: &BadQuote) -> Result<bool> {
        let width = self.width;
        let is_row = |line: &str| line.split('\t').count() == width;
        if self.delimiter != '\t' || !is_row(line) {
            return Ok(false);
        }
        Ok(match quote {
            BadQuote::Stray => true,
            BadQuote::Open => width > 1 && self.lines.peek(0)?.is_none_or(|next| is_row(&next.text)),
        })
    }
}

pub(super) fn split(mut rest: &str, delimiter: char) -> Result<Vec<String>, BadQuote> {
    let mut cells = Vec::new();
    loop {
        let (cell, after) = match rest.trim_start_matches(' ').strip_prefix('"') {
            Some(inside) => quoted(inside)?,
            None => {
                let (cell, after) = rest.split_at(rest.find(delimiter).unwrap_or(rest.len()));
                (cell.to_owned(), after)
            }
        };
        cells.push(cell);
        match after.trim_start_matches(' ') {
            "" => return Ok(cells),
            after => rest = after.strip_prefix(delimiter).ok_or(BadQuote::Stray)?,
        }
    }
}

/// The cell that starts after an opening quote, and what follows the closing one.
fn quoted(mut rest: &str) -> Result<(String, &str), BadQuote> {
    let mut cell = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or(BadQuote::Open)?;
        cell.push_str(part);
        let Some(after_double) = after.strip_prefix('"') else { return Ok((cell, after)) };
        cell.push('"');
        rest = after_double;
    }
}
