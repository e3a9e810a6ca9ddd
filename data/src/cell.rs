//! One value in a row.

/// A cell of a table, for a row that holds more than numbers.
///
/// A text is read as it would be in a file, so `"4.5"`, `"yes"`, `"2024-03-01"` and `"NA"` all mean what they say.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// No value.
    Missing,
    /// A number. In a column of dates, it is the seconds since 1970.
    Number(f64),
    /// A category, or any other cell as it is written.
    Text(String),
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Cell {
    fn from(flag: bool) -> Self {
        Self::Text(flag.to_string())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
