//! Which columns of a file hold its texts and their labels.

use serde::{Deserialize, Serialize};
use sinew_ops_core::did_you_mean;

use crate::Column;
use crate::classes::nfc;

pub(super) const TEXT: &str = "text";
pub(super) const TEXT_PAIR: &str = "text_pair";
const LABELS: [&str; 4] = ["label", "target", "class", "y"];

/// Where CSV or JSON Lines has its texts and their labels. What is unset goes by its usual name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TextColumns {
    /// By default `text` or, of two columns, the one that is not the label.
    pub text: Option<Column>,
    /// The second text of a pair: by default `text_pair`, if there is one.
    pub text_pair: Option<Column>,
    /// By default the one called `label`, `target`, `class` or `y` or, of two columns, the one that is not the text.
    pub label: Option<Column>,
}

/// The columns of one file.
pub(super) struct Header {
    /// They are empty if there is no header.
    pub(super) names: Vec<String>,
}

/// Where a file has what [`TextColumns`] asks for.
pub(super) struct Positions {
    pub(super) text: usize,
    pub(super) text_pair: Option<usize>,
    pub(super) label: Option<usize>,
}

impl TextColumns {
    /// The columns of a text and of the second of a pair.
    pub fn new(text: Option<Column>, text_pair: Option<Column>) -> Self {
        Self { text, text_pair, label: None }
    }

    /// Where the label is, for a message.
    pub fn describe_label(&self) -> String {
        match &self.label {
            Some(Column::Position(at)) => format!("column {at}"),
            Some(Column::Name(name)) => format!("column {name:?}"),
            None => format!("column {:?}", LABELS[0]),
        }
    }

    /// For a file after the training data: these columns where it has them, and otherwise the usual ones.
    pub(super) fn as_far_as_in(&self, header: &Header) -> Self {
        let kept = |column: &Option<Column>| {
            column.clone().filter(|column| {
                matches!(column, Column::Position(_)) != header.has_names() && header.find(column).is_ok()
            })
        };
        Self { text: kept(&self.text), text_pair: kept(&self.text_pair), label: kept(&self.label) }
    }

    pub(super) fn find_in(&self, header: &Header, needs_label: bool) -> Result<Positions, String> {
        let named = |column: &Option<Column>| column.as_ref().map(|column| header.find(column)).transpose();
        let usual = |name: &str| header.find(&Column::Name(name.into())).ok();
        let other_of_two = |at: Option<usize>| Some(1 - at.filter(|_| header.names.len() == 2)?);

        let text_pair = named(&self.text_pair)?.or(usual(TEXT_PAIR));
        let mut label = named(&self.label)?;
        let usual_labels = Vec::from_iter(LABELS.into_iter().filter_map(usual));
        if let (None, &[only]) = (label, &usual_labels[..]) {
            label = Some(only);
        }
        let Some(text) = named(&self.text)?.or(usual(TEXT)).or(other_of_two(label)) else {
            return Err(format!(
                "there is no column `{TEXT}`{}; in training, task.text names another",
                header.listing()
            ));
        };
        if !needs_label {
            // A reader of pairs must know that they are graded.
            label = label.or(usual_labels.first().copied()).or(usual("score")).filter(|&at| at != text);
        }
        if needs_label && label.is_none() {
            label = other_of_two(Some(text)).filter(|&other| Some(other) != text_pair);
        }
        if needs_label && label.is_none() {
            let problem =
                if usual_labels.is_empty() { "no column is called `label`" } else { "two could be the label" };
            return Err(format!("{problem}{}; name it with data.label or --label", header.listing()));
        }
        if label == Some(text) || text_pair == Some(text) || label.is_some() && label == text_pair {
            return Err("one column cannot be more than one of the text, its pair and the label".into());
        }
        Ok(Positions { text, text_pair, label })
    }
}

impl Header {
    /// The columns at these positions, as later files are asked for them.
    pub(super) fn columns(&self, positions: &Positions) -> TextColumns {
        let column = |at: usize| match self.names[at].trim() {
            "" => Column::Position(at as i64),
            name => Column::Name(name.into()),
        };
        let Positions { text, text_pair, label } = *positions;
        TextColumns { text: Some(column(text)), text_pair: text_pair.map(column), label: label.map(column) }
    }

    pub(super) fn find(&self, column: &Column) -> Result<usize, String> {
        let width = self.names.len();
        let name = match column {
            Column::Name(name) => name,
            &Column::Position(at) => {
                let position =
                    usize::try_from(if at < 0 { at + width as i64 } else { at }).ok().filter(|&at| at < width);
                return position.ok_or_else(|| format!("there is no column {at} among {width}, counted from 0"));
            }
        };
        let key = |name: &str| nfc(name.trim()).to_lowercase();
        let mut found = Vec::from_iter((0..width).filter(|&at| key(&self.names[at]) == key(name)));
        if found.len() > 1 {
            found.retain(|&at| self.names[at] == *name);
        }
        match found[..] {
            [at] => Ok(at),
            [] => {
                Err(format!("there is no column `{name}`{}", did_you_mean(name, self.names.iter().map(String::as_str))))
            }
            _ => Err(format!("there is more than one column `{name}`")),
        }
    }

    fn has_names(&self) -> bool {
        self.names.iter().any(|name| !name.is_empty())
    }

    fn listing(&self) -> String {
        const LISTED: usize = 8;
        if !self.has_names() {
            return ", as there is no header".into();
        }
        let names = Vec::from_iter(self.names.iter().take(LISTED).map(|name| format!("{:?}", format!("{name:.30}"))));
        format!(" among {}{}", names.join(", "), if self.names.len() > LISTED { ", …" } else { "" })
    }
}
