//! Numbers with either decimal mark, and the marks of a missing value.

use super::quoted;
use crate::Decimal;

const ASK: &str = "set data.decimal or --decimal to \".\" or \",\"";
/// What stands between thousands in any locale, and nowhere else in a number.
const GROUP_MARKS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
/// What R, pandas, databases, Weka and Excel write for a value that they lack.
const MISSING: [&str; 17] = [
    "NA", "N/A", "<NA>", "NaN", "-NaN", "NaT", "NULL", r"\N", "?", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!",
    "#NAME?", "#NUM!", "#NULL!",
];

/// Python's `None` counts only in that case, since `none` is a common class.
pub(super) fn is_missing(cell: &str) -> bool {
    cell.is_empty() || cell == "None" || MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Among inputs, a dash or a full stop marks a missing value too. As a label it is often a class.
pub(super) fn is_gap(cell: &str) -> bool {
    is_missing(cell) || ["-", "--", "–", "—", ".", "n.a.", "N.A."].contains(&cell)
}

/// A boolean, which in a column of nothing else may also be `yes` or `no`.
pub(super) fn truth(cell: &str) -> Option<f64> {
    let position = ["no", "yes"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    position.map(|position| position as f64).or_else(|| boolean(cell))
}

pub(super) fn is_number(cell: &str) -> bool {
    rough_value(cell).is_some()
}

/// The value under whichever decimal mark gives one.
pub(super) fn rough_value(cell: &str) -> Option<f64> {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell)).or_else(|| boolean(cell))
}

fn boolean(cell: &str) -> Option<f64> {
    let position = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    position.map(|position| position as f64)
}

impl Decimal {
    fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        if (self == Self::Point || !cell.contains('.'))
            && let Ok(value) = cell.parse()
        {
            return Some(value);
        }
        // Spreadsheets in some locales write a true minus sign.
        let cell = cell.replace('−', "-");
        let (sign, unsigned) = cell.split_at(usize::from(cell.starts_with(['-', '+'])));
        let (whole, fraction) = unsigned.split_once(self.mark()).map_or((unsigned, None), |(a, b)| (a, Some(b)));
        let whole = self.without_groups(whole)?;
        match fraction {
            None => format!("{sign}{whole}").parse().ok(),
            Some(fraction) if fraction.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("{sign}{whole}.{fraction}").parse().ok()
            }
            Some(_) => None,
        }
    }

    /// The digits without the marks between their thousands, if those are where they belong.
    fn without_groups(self, whole: &str) -> Option<String> {
        let groups: Vec<_> = whole.split(|c| c == self.other().mark() || GROUP_MARKS.contains(&c)).collect();
        let are_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        let starts_well = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        let are_thousands = are_digits && starts_well && groups[1..].iter().all(|group| group.len() == 3);
        (groups.len() == 1 || are_thousands).then(|| groups.concat())
    }
}

/// Reads a table's numbers, which must agree on the decimal mark and leave no doubt about it.
pub(super) struct Numbers {
    decimal: Option<Decimal>,
    /// The cell that showed the mark, and its line. There is none if the user named it.
    witness: Option<(String, usize)>,
    /// Whether the other mark is known to stand between thousands.
    is_grouped: bool,
    /// Whether `2.684` needs no witness. It does in the formats that spreadsheets write in their own locale.
    is_point_usual: bool,
}

impl Numbers {
    pub(super) fn new(decimal: Option<Decimal>, is_point_usual: bool) -> Self {
        Self { decimal, witness: None, is_grouped: decimal.is_some(), is_point_usual }
    }

    /// Notes what a cell shows about the marks.
    pub(super) fn learn(&mut self, cell: &str, line: usize) {
        if !cell.contains(['.', ',']) {
            return;
        }
        let shown = match (Decimal::Point.parse(cell), Decimal::Comma.parse(cell)) {
            (Some(_), None) => Decimal::Point,
            (None, Some(_)) => Decimal::Comma,
            _ => return,
        };
        if self.decimal.is_none() {
            self.settle(shown, cell, line);
        }
        self.is_grouped |= self.decimal == Some(shown) && cell.contains(shown.other().mark());
    }

    fn settle(&mut self, decimal: Decimal, cell: &str, line: usize) {
        self.decimal = Some(decimal);
        self.witness = Some((quoted(cell), line));
    }

    pub(super) fn read(&mut self, cell: &str, line: usize) -> Result<f64, String> {
        // Pixels and counts are parsed several times faster as integers.
        if let Ok(whole) = cell.parse::<u32>() {
            return Ok(whole.into());
        }
        let plain = cell.parse().ok().filter(|_| self.decimal == Some(Decimal::Point) || !cell.contains('.'));
        let value = match plain.or_else(|| boolean(cell)) {
            Some(value) => value,
            None => self.read_marked(cell, line)?,
        };
        if (value as f32).is_finite() {
            Ok(value)
        } else {
            Err(format!("expected a finite number that fits in 32 bits, got {cell:.40}"))
        }
    }

    fn read_marked(&mut self, cell: &str, line: usize) -> Result<f64, String> {
        self.learn(cell, line);
        let own = if cell.contains(',') { Decimal::Comma } else { Decimal::Point };
        if let (Some(fraction), Some(whole)) = (own.parse(cell), own.other().parse(cell))
            && fraction != whole
        {
            if self.decimal.is_none() && own == Decimal::Point && self.is_point_usual {
                self.settle(own, cell, line);
            }
            if self.decimal != Some(own) && !self.is_grouped {
                return Err(format!("{cell} could be {whole}, or have three decimals; {ASK}"));
            }
        }
        let decimal = self.decimal.unwrap_or(own);
        decimal.parse(cell).ok_or_else(|| match &self.witness {
            _ if cell.is_empty() => "expected a number, but the cell is empty".to_owned(),
            _ if !is_number(cell) => format!("expected a number, got {}", quoted(cell)),
            Some((other, line)) => format!("{cell:.40} has another decimal mark than {other} on line {line}"),
            None => format!("{cell:.40} is no number where the decimal mark is \"{}\"; {ASK}", decimal.mark()),
        })
    }

    /// The value under the mark that is known, or else under either.
    pub(super) fn rough_value(&self, cell: &str) -> Option<f64> {
        self.decimal.and_then(|decimal| decimal.parse(cell)).or_else(|| rough_value(cell))
    }

    /// The integer that a class label stands for. Tools that hold a column as floats write 3 as `3.0` or `3E+00`.
    pub(super) fn integer(&self, cell: &str) -> Option<i64> {
        if !cell.contains(['.', ',']) && !cell.contains("E+") && !cell.contains("e+") {
            return None;
        }
        let value = self.rough_value(cell)?;
        (value.fract() == 0.0 && value.abs() < 1e15).then_some(value as i64)
    }
}
