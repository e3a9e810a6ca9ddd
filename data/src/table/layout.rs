//! Finds a model's columns in a later file.

use super::Trained;
use super::names::Header;
use super::positions::Positions;
use super::sheet::Sheet;

/// Where one file has each input, and the label.
pub(super) struct Layout {
    pub(super) inputs: Vec<usize>,
    pub(super) label: Option<usize>,
    /// Whether this is the training data, whose settings choose the columns.
    pub(super) is_chosen_here: bool,
}

impl Layout {
    pub(super) fn find(sheet: &Sheet, trained: Trained) -> Result<Self, String> {
        let label = sheet.options.label.as_ref().map(|column| sheet.position(column, "--label")).transpose()?;
        let (inputs, label) = match (&sheet.names, trained.columns.label_name()) {
            (Some(names), Some(label_name)) => {
                let hint = if sheet.is_json() { "; a key that every record lacks can be given as null" } else { "" };
                let inputs = trained.columns.inputs_named_in(names).map_err(|message| message + hint)?;
                let by_name = || Header::new(names).position(label_name);
                (inputs, if trained.needs_label { Some(label.map_or_else(by_name, Ok)?) } else { None })
            }
            _ if sheet.is_json() => {
                return Err("this is JSON Lines, whose keys have no order, but the training data had no header".into());
            }
            _ => Positions::new(sheet, trained)?.find(label)?,
        };
        Ok(Self { inputs, label, is_chosen_here: false })
    }
}
