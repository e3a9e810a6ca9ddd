//! Which columns are inputs and which is the label.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use sinew_registry::did_you_mean;

use super::CsvOptions;
use crate::data::MAX_WIDTH;

/// A column as a config names it. Positions count from 0, or from -1 at the end.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's name or position")]
pub(crate) enum Column {
    Position(i64),
    Name(String),
}

/// The layout of a table. A saved model keeps that of its training data.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Columns {
    count: usize,
    names: Option<Vec<String>>,
    label: Option<usize>,
    ignored: Vec<usize>,
    /// The inputs' positions, where they are not simply the remaining columns in order.
    #[serde(skip)]
    reordered: Option<Vec<usize>>,
}

impl Columns {
    pub(in crate::data) fn label_last(inputs: usize) -> Self {
        Self { count: inputs + 1, names: None, label: Some(inputs), ignored: Vec::new(), reordered: None }
    }

    pub(super) fn choose(names: Option<Vec<String>>, count: usize, options: &CsvOptions) -> Result<Self, String> {
        let mut columns = Self { count, names, label: None, ignored: Vec::new(), reordered: None };
        let label = columns.position(options.label.as_ref().unwrap_or(&Column::Position(-1)), "data.label")?;
        columns.ignored =
            options.ignore.iter().map(|column| columns.position(column, "data.ignore")).collect::<Result<_, _>>()?;
        columns.label = Some(label);
        if columns.input_count() == 0 {
            return Err(
                "there is no column of inputs beside the label; separate cells with commas, semicolons or tabs".into(),
            );
        }
        if let Some(names) = &columns.names {
            if let Some(at) = columns.input_positions().into_iter().find(|&at| names[at].is_empty()) {
                return Err(format!(
                    "column {} has no name; name it or, if it numbers the rows, set data.ignore = [{at}]",
                    at + 1
                ));
            }
            // Later files are matched by name, so each name must be clear now.
            columns.find(Some(names.clone()), count, true)?;
        }
        Ok(columns)
    }

    fn position(&self, column: &Column, setting: &str) -> Result<usize, String> {
        match column {
            &Column::Position(at) => usize::try_from(if at < 0 { at + self.count as i64 } else { at })
                .ok()
                .filter(|&at| at < self.count)
                .ok_or_else(|| format!("{setting} is {at}, but there are {} columns, counted from 0", self.count)),
            Column::Name(name) => {
                let names = self.names.as_deref().ok_or(format!("{setting} is a name, but data.header is false"))?;
                Header::new(names).position(name).map_err(|message| format!("{setting}: {message}"))
            }
        }
    }

    /// Whether `row` holds the names of all the inputs.
    pub(super) fn are_named_in(&self, row: Vec<&str>) -> bool {
        self.names.is_some() && self.find(Some(row.into_iter().map(str::to_owned).collect()), 0, false).is_ok()
    }

    /// Where these columns are in another table: by name if both have headers, and otherwise by position.
    pub(super) fn find(&self, names: Option<Vec<String>>, count: usize, needs_label: bool) -> Result<Self, String> {
        let mut inputs = self.input_positions();
        let mut label = self.label.filter(|_| needs_label);
        if let (Some(trained), Some(names)) = (&self.names, &names) {
            let header = Header::new(names);
            inputs = inputs.iter().map(|&at| header.position(&trained[at])).collect::<Result<_, _>>()?;
            label = label.map(|at| header.position(&trained[at])).transpose()?;
        } else if count == inputs.len() && !needs_label {
            inputs = (0..count).collect();
        } else if count + 1 == self.count && !needs_label {
            inputs.iter_mut().filter(|at| Some(**at) > self.label).for_each(|at| *at -= 1);
        } else if count != self.count {
            let or_without = if needs_label { String::new() } else { format!(", or {} without it", self.count - 1) };
            return Err(format!("expected {} columns with the label{or_without}, got {count}", self.count));
        }
        Ok(Self { count, names, label, ignored: Vec::new(), reordered: Some(inputs) })
    }

    /// Whether a layout that was read from a saved model makes sense for `inputs` values in each row.
    pub(crate) fn fits(&self, inputs: usize) -> bool {
        (1..=MAX_WIDTH).contains(&inputs)
            && self.count <= inputs.saturating_add(self.ignored.len() + 1)
            && self.names.as_ref().is_none_or(|names| names.len() == self.count)
            && self.label.is_some_and(|label| label < self.count)
            && self.input_count() == inputs
    }

    pub(super) fn input_positions(&self) -> Vec<usize> {
        let others: HashSet<_> = self.ignored.iter().chain(&self.label).collect();
        let is_input = |at: &usize| !others.contains(at);
        self.reordered.clone().unwrap_or_else(|| (0..self.count).filter(is_input).collect())
    }

    pub(crate) fn input_count(&self) -> usize {
        self.input_positions().len()
    }

    /// Whether the config's settings chose these columns, rather than those of an earlier file.
    pub(super) fn are_chosen_here(&self) -> bool {
        self.reordered.is_none()
    }

    pub(super) fn label(&self) -> Option<usize> {
        self.label
    }

    pub(super) fn describe(&self, at: usize) -> String {
        match &self.names {
            Some(names) => format!("column {:?}", names[at]),
            None => format!("column {}", at + 1),
        }
    }
}

/// Looks names up exactly or, failing that, in any case.
struct Header<'a> {
    names: &'a [String],
    by_lowercase: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    fn new(names: &'a [String]) -> Self {
        let mut by_lowercase = HashMap::<_, Vec<_>>::new();
        names.iter().enumerate().for_each(|(at, name)| by_lowercase.entry(name.to_lowercase()).or_default().push(at));
        Self { names, by_lowercase }
    }

    fn position(&self, name: &str) -> Result<usize, String> {
        let Some(alike) = self.by_lowercase.get(&name.to_lowercase()) else {
            let hint = did_you_mean(name, self.names.iter().map(String::as_str));
            return Err(format!("the header has no column `{name}`{hint}"));
        };
        let exact: Vec<_> = alike.iter().filter(|&&at| self.names[at] == name).collect();
        match (&exact[..], &alike[..]) {
            (&[&at], _) | (_, &[at]) => Ok(at),
            _ => Err(format!("the header has more than one column `{name}`")),
        }
    }
}
