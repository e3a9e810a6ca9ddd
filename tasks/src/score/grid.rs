//! Text in columns.

use crate::printable;

/// The first column is set to the left, and the others to the right.
pub(crate) fn grid(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (at, (cell, width)) in row.iter().zip(&widths).enumerate() {
            // A width in a format string is limited to 16 bits.
            let padding = " ".repeat(width - cell.chars().count());
            line += &if at == 0 { format!("{cell}{padding}") } else { format!("  {padding}{cell}") };
        }
        lines.push(line);
    }
    lines.join("\n")
}
