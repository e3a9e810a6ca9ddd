//! What a column of text holds, going by all its cells.

use std::collections::{HashMap, HashSet};

use super::categories::key;
use super::date::{self, Dates, is_date};
use super::feature::{Feature, Gaps};
use super::number::{is_number, rough_value, truth};
use super::quoted;

/// Up to so many different numbers can be the codes of categories, as in 1, 2, 3 and `4+`.
const FEW_NUMBERS: usize = 12;
/// Words in up to one cell in so many are slips.
const STRAY: usize = 20;
/// With more different texts than this, in less than twice as many cells, a column names its rows.
const MANY_TEXTS: usize = 20;
/// What may stand before a quantity. Accountants put a negative one in brackets.
const SIGNS: [char; 12] = ['(', '$', '€', '£', '¥', '₹', '<', '>', '~', '≤', '≥', ' '];

pub(super) enum Verdict {
    Input(Feature),
    /// With the reason.
    LeftOut(String),
}

/// Why a column could be read in two ways.
pub(super) struct Doubt {
    /// The first of the cells that shows it.
    pub(super) cell: usize,
    pub(super) message: String,
}

/// `cells` are those that are not missing.
pub(super) fn judge(cells: &[&str], day_first: Option<bool>) -> Result<Verdict, Doubt> {
    if cells.is_empty() {
        return Ok(Verdict::LeftOut("every cell is missing".into()));
    }
    if cells.iter().all(|cell| truth(cell).is_some()) {
        return Ok(Verdict::Input(Feature::Boolean(Gaps::default())));
    }
    if cells.iter().all(|cell| is_number(cell)) {
        return Ok(Verdict::Input(Feature::Number(Gaps::default())));
    }
    if 2 * cells.iter().filter(|cell| is_date(cell)).count() > cells.len() {
        return Ok(Verdict::Input(Feature::Date(Dates::new(date_order(cells, day_first)?))));
    }
    expect_no_quantities(cells)?;
    let distinct = count_distinct(cells.iter().copied());
    let is_all_distinct = distinct == cells.len() && distinct > 3;
    if is_all_distinct || distinct > MANY_TEXTS && 2 * distinct > cells.len() {
        let reason = format!("an identifier or free text, with {distinct} different values in {} cells", cells.len());
        return Ok(Verdict::LeftOut(reason));
    }
    Ok(Verdict::Input(Feature::Category(Box::default())))
}

/// The rest of the message for a word among numbers.
pub(super) fn stray_word_remedy(word: &str) -> String {
    format!(
        "; correct it, or add {} to data.missing; if the column holds no quantities, list it in data.categories or \
         data.ignore",
        quoted(word)
    )
}

fn count_distinct<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    HashSet::<_>::from_iter(cells.map(key)).len()
}

/// Numbers with a few words among them, or with a unit, must not become categories or be taken for identifiers.
fn expect_no_quantities(cells: &[&str]) -> Result<(), Doubt> {
    let is_numeral = |cell: &str| is_number(cell) && truth(cell).is_none();
    let (numbers, words): (Vec<&str>, Vec<&str>) = cells.iter().partition(|cell| is_numeral(cell));
    let first = cells.iter().position(|cell| !is_number(cell)).unwrap_or(0);
    let expected = format!("expected a number, got {}", quoted(cells[first]));

    let mut units = HashMap::<_, usize>::new();
    words.iter().filter_map(|word| unit(word)).for_each(|unit| *units.entry(unit).or_default() += 1);
    let has_unit = units.values().any(|&count| 2 * count > words.len());
    if has_unit && count_distinct(cells.iter().copied()) > FEW_NUMBERS {
        let remedy = "; if these are quantities, remove their unit, and if not, list the column in data.categories or \
                      data.ignore";
        return Err(Doubt { cell: first, message: expected + remedy });
    }

    let are_stray = !numbers.is_empty() && (words.len() == 1 || STRAY * words.len() <= cells.len());
    let are_quantities = count_distinct(numbers.iter().copied()) > FEW_NUMBERS;
    let are_marks = count_distinct(words.iter().copied()) <= 3;
    let has_fractions = numbers.iter().filter_map(|cell| rough_value(cell)).any(|value| value.fract() != 0.0);
    if are_stray || are_quantities && (are_marks || has_fractions && numbers.len() > words.len()) {
        return Err(Doubt { cell: first, message: expected + &stray_word_remedy(cells[first]) });
    }
    Ok(())
}

/// What stands before and behind the number in a cell such as `$5`, `5%` or `5 kg`.
fn unit(cell: &str) -> Option<[&str; 2]> {
    let unsigned = cell.trim_start_matches(SIGNS);
    let number = unsigned.trim_end_matches(|c: char| !c.is_ascii_digit());
    is_number(number).then(|| [cell[..cell.len() - unsigned.len()].trim(), unsigned[number.len()..].trim()])
}

/// Whether the day comes first. It is `None` if no date leaves that open.
fn date_order(cells: &[&str], day_first: Option<bool>) -> Result<Option<bool>, Doubt> {
    let needs_order = |cell: &&str| is_date(cell) && date::parse(cell, None).is_none();
    let Some(first) = cells.iter().position(needs_order).filter(|_| day_first.is_none()) else { return Ok(day_first) };
    // A cell that disagrees with the first to show the order is refused when it is read.
    let shown = cells.iter().find_map(|cell| match [true, false].map(|order| date::parse(cell, Some(order))) {
        [Some(_), None] => Some(true),
        [None, Some(_)] => Some(false),
        _ => None,
    });
    let message = format!("{} could have the day or the month first; set data.day_first", quoted(cells[first]));
    shown.map(Some).ok_or(Doubt { cell: first, message })
}
