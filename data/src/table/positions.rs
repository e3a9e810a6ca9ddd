//! Matches a later file's columns by position, and looks in its first rows for signs that they have moved.

use super::categories::Categories;
use super::columns::{Columns, describe};
use super::header::even_step;
use super::names::is_label_name;
use super::number::{Numbers, is_gap, is_missing, is_number, rough_value};
use super::range::Range;
use super::sheet::Sheet;
use super::{Target, Trained, quoted};

/// With fewer rows than this, a value must be well outside a range to count as evidence.
const FEW_ROWS: usize = 10;
/// The most columns that are compared with each other, pair by pair.
const MOST_COMPARED: usize = 64;
/// Data may drift this far outside a range, in units of its width.
const DRIFT: f64 = 1.0;

/// The values that a column had in training.
#[derive(Clone, Copy)]
enum Domain<'a> {
    Numbers(Range),
    Categories(&'a Categories),
}

pub(super) struct Positions<'a> {
    sheet: &'a Sheet,
    trained: Trained<'a>,
    /// The file's columns, without those that the user said to ignore.
    kept: Vec<usize>,
    numbers: Numbers,
}

impl<'a> Positions<'a> {
    pub(super) fn new(sheet: &'a Sheet, trained: Trained<'a>) -> Result<Self, String> {
        let mut is_kept = vec![true; sheet.width()];
        for column in &sheet.options.ignore {
            is_kept[sheet.position(column, "--ignore")?] = false;
        }
        let mut kept: Vec<_> = (0..sheet.width()).filter(|&at| is_kept[at]).collect();
        leave_out_notes(&mut kept, sheet, trained.columns);
        Ok(Self { sheet, trained, kept, numbers: sheet.numbers() })
    }

    /// The inputs' positions and the label's, given the position that the user named for it, if any.
    pub(super) fn find(&self, label: Option<usize>) -> Result<(Vec<usize>, Option<usize>), String> {
        let Trained { columns, needs_label, .. } = self.trained;
        if let Some(label) = label {
            let rest: Vec<_> = self.kept.iter().copied().filter(|&at| at != label).collect();
            return Ok((self.inputs_among(&rest)?, Some(label)));
        }
        if self.sheet.options.no_label && !needs_label {
            return Ok((self.inputs_among(&self.kept)?, None));
        }
        self.expect_no_label_elsewhere()?;
        if self.kept.len() == columns.count() {
            let inputs: Vec<_> = columns.input_positions().into_iter().map(|at| self.kept[at]).collect();
            let label = self.kept[columns.label()];
            if !self.sheet.options.as_trained {
                self.expect_known_labels(label)?;
                self.expect_no_ids(&inputs, label)?;
                self.expect_no_better_fit(&inputs, Some(label))?;
                self.expect_no_swaps(&inputs, Some(label))?;
            }
            return Ok((inputs, Some(label)));
        }
        if needs_label {
            let empty = if self.sheet.is_padded { " and an empty one" } else { "" };
            return Err(format!("expected {} columns with the label, got {}{empty}", columns.count(), self.kept.len()));
        }
        let inputs = self.inputs_among(&self.kept)?;
        self.expect_no_labels_among(&inputs)?;
        self.expect_no_better_fit(&inputs, None)?;
        self.expect_no_swaps(&inputs, None)?;
        Ok((inputs, None))
    }

    /// Where the training data had no names, a header that has the label in another place may have moved the inputs too.
    fn expect_no_label_elsewhere(&self) -> Result<(), String> {
        let Some(names) = &self.sheet.names else { return Ok(()) };
        let columns = self.trained.columns;
        if self.sheet.options.as_trained || self.kept.len() > columns.count() {
            return Ok(());
        }
        let usual = self.kept.get(columns.label()).filter(|_| self.kept.len() == columns.count());
        // Without a column to spare, a `y` is a coordinate.
        let is_label =
            |&&at: &&usize| is_label_name(&names[at]) && (usual.is_some() || !names[at].eq_ignore_ascii_case("y"));
        let Some(&named) = self.kept.iter().find(is_label).filter(|_| !usual.is_some_and(|usual| is_label(&usual)))
        else {
            return Ok(());
        };
        Err(format!(
            "the label could be {:?}, or column {} as in the training data, which had no header; give --label with the \
             one that is meant, if the inputs are in the same order",
            names[named],
            columns.label() + 1
        ))
    }

    /// `rest` is the columns without the label. It may or may not have those that training ignored.
    fn inputs_among(&self, rest: &[usize]) -> Result<Vec<usize>, String> {
        let columns = self.trained.columns;
        let positions = columns.input_positions();
        if rest.len() == positions.len() {
            Ok(rest.to_vec())
        } else if rest.len() + 1 == columns.count() {
            Ok(positions.into_iter().map(|at| rest[at - usize::from(at > columns.label())]).collect())
        } else if rest.len() < self.kept.len() {
            Err(format!("expected {} columns beside the label, got {}", columns.count() - 1, rest.len()))
        } else {
            let count = columns.count();
            let hint = if rest.len() > count { "; --ignore leaves one out" } else { "" };
            Err(format!(
                "expected {count} columns with the label, or {} without it, got {}{hint}",
                count - 1,
                rest.len()
            ))
        }
    }

    /// A column that isn't read must hold labels, or it may be the last input, with a column such as an id in front.
    fn expect_known_labels(&self, label: usize) -> Result<(), String> {
        let is_named = self.sheet.names.as_ref().is_some_and(|names| is_label_name(&names[label]));
        if is_named || self.trained.needs_label || matches!(self.trained.target, Target::Number) {
            return Ok(());
        }
        let mut rows = self.sheet.sample().iter();
        let Some(row) = rows.find(|row| !is_missing(row.cell(label)) && !self.could_be_label(row.cell(label))) else {
            return Ok(());
        };
        Err(format!(
            "these rows could be the inputs with their label, or the inputs with some other column, since {} in line {} \
             is no label of this model; give --label {label} for the first, or --ignore with that column's position",
            quoted(row.cell(label)),
            row.line
        ))
    }

    /// A first input that numbers the rows, and didn't in training, may be an id in front of the inputs.
    fn expect_no_ids(&self, inputs: &[usize], label: usize) -> Result<(), String> {
        let Trained { columns, needs_label, .. } = self.trained;
        let first = self.kept[0];
        if needs_label || columns.ranges.is_empty() || columns.trends.contains(&0) || inputs[0] != first {
            return Ok(());
        }
        let numbers: Vec<_> = self.sheet.sample().iter().filter_map(|row| rough_value(row.cell(first))).collect();
        let is_named = self.sheet.names.as_ref().is_some_and(|names| names[first].eq_ignore_ascii_case("id"));
        if !is_named && (numbers.len() < 4 || even_step(&numbers) != Some(1.0)) {
            return Ok(());
        }
        Err(format!(
            "these rows could be the inputs with their label, or the inputs behind an id, since {} numbers the rows; \
             give --label {label} for the first, or --ignore {first}",
            describe(&self.sheet.names, first)
        ))
    }

    /// The input in the label's place must not be the label, with an input missing before it.
    fn expect_no_labels_among(&self, inputs: &[usize]) -> Result<(), String> {
        let Trained { columns, target, .. } = self.trained;
        let place = self.kept[columns.label().min(self.kept.len() - 1)];
        let Some(input) = inputs.iter().position(|&at| at == place).filter(|_| inputs.len() > 1) else { return Ok(()) };
        let Some(domain) = self.domain(input) else { return Ok(()) };
        let rows = self.sheet.sample();
        let is_outside = match target {
            Target::Class(_) => self.count_outside(place, domain, 0.0) > 0,
            // Any number could be a label, so it takes more to tell them from rows that extrapolate.
            Target::Number if rows.len() < FEW_ROWS || columns.trends.contains(&input) => {
                self.is_strange(place, domain, 3.0 * DRIFT)
            }
            Target::Number => self.is_strange(place, domain, 0.0),
        };
        let labels = rows.iter().filter(|row| self.could_be_label(row.cell(place))).count();
        let are_labels = if let Target::Number = target { 10 * labels >= 9 * rows.len() } else { labels == rows.len() };
        if !is_outside || !are_labels {
            return Ok(());
        }
        Err(format!(
            "these rows could be the {} inputs, or lack one of them and have the label, since {} holds only labels and \
             lies outside its range in training; give --no-label for the first, or add the missing column",
            inputs.len(),
            describe(&self.sheet.names, place)
        ))
    }

    /// The first or the last columns must not be more like the training data's inputs than the chosen ones are.
    fn expect_no_better_fit(&self, inputs: &[usize], label: Option<usize>) -> Result<(), String> {
        let columns = self.trained.columns;
        // With a trend among the inputs, the label may have one too.
        let label_range = columns.label_range.filter(|_| columns.trends.is_empty());
        let is_label_strange =
            label.zip(label_range).is_some_and(|(at, range)| self.is_strange(at, Domain::Numbers(range), DRIFT));
        if !is_label_strange && self.strange(inputs, DRIFT).next().is_none() {
            return Ok(());
        }
        let fits = |other: &&[usize]| *other != inputs && self.strange(other, 0.0).next().is_none();
        let others = [&self.kept[..inputs.len()], &self.kept[self.kept.len() - inputs.len()..]];
        let Some(better) = others.into_iter().find(fits) else { return Ok(()) };
        let first = confirmation(label);
        Err(format!(
            "these rows could have their columns where the training data did, or the inputs in columns {} to {}, whose \
             values are more like those in training; give {first} for the first, or --label or --ignore with the \
             position of the other column",
            better[0] + 1,
            better[better.len() - 1] + 1
        ))
    }

    /// No two columns may be unlike their own input and like another that is missing its values.
    fn expect_no_swaps(&self, inputs: &[usize], label: Option<usize>) -> Result<(), String> {
        let strange: Vec<_> = self.strange(inputs, 0.0).take(MOST_COMPARED).collect();
        let fits_elsewhere =
            |&&(at, _): &&(usize, _)| strange.iter().any(|&(_, domain)| !self.is_strange(at, domain, 0.0));
        let mut moved = strange.iter().filter(fits_elsewhere).map(|&(at, _)| describe(&self.sheet.names, at));
        let (Some(one), Some(other)) = (moved.next(), moved.next()) else { return Ok(()) };
        Err(format!(
            "these columns could be in the training data's order, or in another, since {one} and {other} have the \
             values of other inputs; give {} for the first, or reorder them",
            confirmation(label)
        ))
    }

    fn domain(&self, input: usize) -> Option<Domain<'a>> {
        let columns = self.trained.columns;
        let range = columns.ranges.get(input).copied().flatten();
        range.map(Domain::Numbers).or_else(|| columns.categories(input).map(Domain::Categories))
    }

    /// The columns that are mostly more than `slack` widths outside their input's domain, with that domain.
    fn strange(&self, inputs: &[usize], slack: f64) -> impl Iterator<Item = (usize, Domain<'a>)> {
        let trends = &self.trained.columns.trends;
        let steady = inputs.iter().enumerate().filter(|(input, _)| trends.binary_search(input).is_err());
        let known = steady.filter_map(|(input, &at)| Some((at, self.domain(input)?)));
        known.filter(move |&(at, domain)| self.is_strange(at, domain, slack))
    }

    fn is_strange(&self, at: usize, domain: Domain, slack: f64) -> bool {
        2 * self.count_outside(at, domain, slack) > self.sheet.sample().len()
    }

    fn could_be_label(&self, cell: &str) -> bool {
        match self.trained.target {
            Target::Class(classes) => {
                let integer = self.numbers.integer(cell).map(|integer| integer.to_string());
                classes.position(integer.as_deref().unwrap_or(cell)).is_some()
            }
            Target::Number => {
                let range = self.trained.columns.label_range;
                rough_value(cell).zip(range).is_some_and(|(value, range)| range.distance(value) <= 0.0)
            }
        }
    }

    /// How many of the first rows have a cell that is foreign to the domain, or more than `slack` widths outside it.
    fn count_outside(&self, at: usize, domain: Domain, slack: f64) -> usize {
        let rows = self.sheet.sample();
        let slack = if rows.len() < FEW_ROWS { slack.max(0.1) } else { slack };
        let is_outside = |cell: &&str| match (domain, self.numbers.rough_value(cell)) {
            (Domain::Numbers(range), Some(value)) if value.is_finite() => range.distance(value) > slack,
            (Domain::Numbers(_), _) => !is_gap(cell),
            (Domain::Categories(known), _) => !is_gap(cell) && known.position(cell).is_none(),
        };
        rows.iter().map(|row| row.cell(at)).filter(is_outside).count()
    }
}

/// Where the inputs are numbers, a header names the label, and the columns of text beside it are all that the file has
/// too many, those are notes.
fn leave_out_notes(kept: &mut Vec<usize>, sheet: &Sheet, columns: &Columns) {
    let Some(names) = sheet.names.as_ref().filter(|_| !columns.has_text()) else { return };
    let is_note = |at: usize| !is_label_name(&names[at]) && sheet.sample().iter().all(|row| !is_number(row.cell(at)));
    let others: Vec<_> = kept.iter().copied().filter(|&at| !is_note(at)).collect();
    // Columns that training ignored may hold text too, and could not be told from notes.
    let is_whole = others.len() == columns.count() && columns.count() == columns.input_count() + 1;
    if is_whole && sheet.options.label.is_none() && is_label_name(&names[others[columns.label()]]) {
        *kept = others;
    }
}

/// The flag that says that the label is where it was expected.
fn confirmation(label: Option<usize>) -> String {
    label.map_or("--no-label".to_owned(), |label| format!("--label {label} (or data.label)"))
}
