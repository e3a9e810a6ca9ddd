//! The cells of one row.

use super::number::is_number;

#[derive(Default)]
pub(super) struct Row {
    /// The line that it starts on.
    pub(super) line: usize,
    /// Whether it stood above the table, after a `#`.
    pub(super) is_comment: bool,
    /// The cells, end to end.
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub(super) fn new<S: AsRef<str>>(line: usize, cells: impl IntoIterator<Item = S>) -> Self {
        let mut row = Self { line, ..Self::default() };
        for cell in cells {
            row.text.push_str(cell.as_ref().trim());
            row.ends.push(row.text.len());
        }
        row
    }

    /// `text` is the trimmed cells end to end, and `ends` is where each ends.
    pub(super) fn from_parts(line: usize, text: String, ends: Vec<usize>) -> Self {
        Self { line, is_comment: false, text, ends }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The length without empty cells at the end, which spreadsheets add.
    pub(super) fn filled_len(&self) -> usize {
        if self.text.is_empty() { 0 } else { 1 + self.ends.partition_point(|&end| end < self.text.len()) }
    }

    /// About the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    /// A cell past the end is empty.
    pub(super) fn cell(&self, at: usize) -> &str {
        let Some(&end) = self.ends.get(at) else { return "" };
        &self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.filled_len()).map(|at| self.cell(at))
    }

    pub(super) fn number_count(&self) -> usize {
        self.cells().filter(|cell| is_number(cell)).count()
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.cells().any(is_number)
    }
}

/// The commonest length among `rows`, or the greatest of those that tie.
pub(super) fn usual_len(rows: &[Row]) -> usize {
    let mut lengths: Vec<_> = rows.iter().map(Row::len).collect();
    lengths.sort_unstable();
    lengths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// The rows from the first that holds a number, or all of them if none does.
pub(super) fn body(rows: &[Row]) -> &[Row] {
    &rows[rows.iter().position(|row| !row.is_comment && row.has_numbers()).unwrap_or(0)..]
}
