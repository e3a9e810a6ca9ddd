//! Tells a column that numbers the rows from a quantity.

use std::collections::HashSet;

use super::range::Range;

/// Fewer numbers than this may all differ by chance.
const ENOUGH: usize = 20;
/// What data frames and spreadsheets call their row numbers.
const ROW_NAMES: [&str; 8] = ["", "unnamed 0", "index", "idx", "row", "rowid", "rownames", "rownum"];
/// Words that make any name that of an identifier.
const ID_WORDS: [&str; 4] = ["id", "uid", "uuid", "identifier"];
/// Words that end the names of identifiers, and of some quantities.
const LAST_WORDS: [&str; 11] = ["no", "nr", "num", "number", "index", "key", "code", "record", "row", "serial", "case"];
/// Quantities that go up by one from row to row.
const TIMES: [&str; 12] = ["t", "x", "time", "step", "second", "minute", "hour", "day", "week", "month", "year", "age"];

pub(super) enum Role {
    Quantity,
    Identifier,
    /// It numbers the rows, but under a name that doesn't say so.
    Either,
}

/// `may_count` says that this is the first column, that it has no gaps, and that other inputs follow it.
pub(super) fn role(name: Option<&str>, may_count: bool, values: impl Iterator<Item = f64>) -> Role {
    let words = name.map(words).unwrap_or_default();
    let last = words.last().map_or("", String::as_str);
    let is_id_name = name.is_some() && ROW_NAMES.contains(&&*words.join(" "))
        || words.iter().any(|word| ID_WORDS.contains(&&**word));
    if !is_id_name && !may_count && !LAST_WORDS.contains(&last) {
        return Role::Quantity;
    }
    let values: Vec<_> = values.collect();
    if values.iter().any(|value| value.fract() != 0.0) {
        return Role::Quantity;
    }
    let distinct = HashSet::<u64>::from_iter(values.iter().map(|value| value.to_bits())).len();
    let are_unique = distinct == values.len() && distinct >= ENOUGH;
    if is_id_name && 2 * distinct > values.len() || are_unique && LAST_WORDS.contains(&last) {
        return Role::Identifier;
    }
    // The rows may have been shuffled, and some taken out. Years and times in seconds count up too.
    let counts_rows = |Range(low, high)| {
        let are_times = low >= 1800.0 && high < 2200.0 || high > 1e9;
        low >= 0.0 && high - low < 2.0 * distinct as f64 && !are_times
    };
    match name {
        _ if !may_count || !are_unique || !Range::of(values).is_some_and(counts_rows) => Role::Quantity,
        Some(_) if words.iter().any(|word| TIMES.contains(&word.trim_end_matches('s'))) => Role::Quantity,
        Some(_) if !last.ends_with("id") => Role::Either,
        _ => Role::Identifier,
    }
}

/// The words of `PassengerId` or `row_id`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut is_after_lower = false;
    for c in name.chars() {
        if is_after_lower && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        is_after_lower = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
