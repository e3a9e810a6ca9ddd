//! Numbers with either decimal mark.

const FIX: &str = "write numbers with a decimal point and no thousands separator";

/// Whether a cell is meant as a number in some locale, even if it cannot be read as one.
pub(super) fn is_number(cell: &str) -> bool {
    cell.replace(|c: char| ".,'−".contains(c) || c.is_whitespace(), "").parse::<f64>().is_ok()
}

/// Reads a table's numbers, and checks that together they leave no doubt about what a comma means.
pub(super) struct NumberReader {
    allows_commas: bool,
    /// The first number with each mark, and its line.
    with_comma: Option<(usize, String)>,
    with_point: Option<(usize, String)>,
    /// Whether some comma could not have been between thousands.
    comma_is_decimal: bool,
}

impl NumberReader {
    pub(super) fn new(commas_between_cells: bool) -> Self {
        Self { allows_commas: !commas_between_cells, with_comma: None, with_point: None, comma_is_decimal: false }
    }

    pub(super) fn read(&mut self, cell: &str, line: usize) -> Result<f32, String> {
        // Spreadsheets in some locales write a true minus sign.
        if cell.contains('−') {
            return self.read(&cell.replace('−', "-"), line);
        }
        let parsed = cell.parse().or_else(|error| match cell.split_once(',') {
            Some((whole, fraction)) if self.allows_commas => {
                let digits = whole.trim_start_matches(['-', '+']);
                let could_group = fraction.len() == 3 && (1..=3).contains(&digits.len()) && !digits.starts_with('0');
                self.comma_is_decimal |= !could_group;
                self.with_comma.get_or_insert_with(|| (line, cell.to_owned()));
                format!("{whole}.{fraction}").parse()
            }
            _ => Err(error),
        });
        if self.allows_commas && self.with_point.is_none() && cell.contains('.') {
            self.with_point = Some((line, cell.to_owned()));
        }
        match parsed {
            Ok(value) if f32::is_finite(value) => Ok(value),
            Ok(_) => Err(format!("expected a finite number that fits in 32 bits, got {cell:.40}")),
            Err(_) if cell.is_empty() => Err("expected a number, but the cell is empty".into()),
            Err(_) if is_number(cell) => Err(format!("cannot read {cell:.40}; {FIX}")),
            Err(_) => Err(format!("expected a number, got {:?}", format!("{cell:.40}"))),
        }
    }

    /// Fails with a line and a message if the commas were ambiguous.
    pub(super) fn finish(self) -> Result<(), (usize, String)> {
        match (self.with_comma, self.with_point) {
            (Some((line, comma)), Some((other, point))) => {
                Err((line, format!("{comma} has a comma, but {point} on line {other} has a point; {FIX}")))
            }
            (Some((line, comma)), None) if !self.comma_is_decimal => {
                Err((line, format!("the comma in {comma} could mark decimals or thousands; {FIX}")))
            }
            _ => Ok(()),
        }
    }
}
