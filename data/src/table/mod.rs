//! Rows of numbers, categories and dates with a label, from CSV, JSON Lines and IDX.
//!
//! The training data decides the [`Columns`]. A model keeps them, and later files are matched against them.

mod categories;
mod columns;
mod csv;
mod date;
mod delimiter;
mod encoding;
mod feature;
mod header;
mod identifier;
mod idx;
mod kind;
mod layout;
mod names;
mod number;
mod positions;
mod range;
mod reader;
mod row;
mod sheet;
mod survey;

pub use self::columns::Columns;
pub use self::encoding::Encoder;
use self::layout::Layout;
use self::reader::TableReader;
use self::sheet::Sheet;
use crate::{Classes, Example, Examples, Format, Result, Source};

/// The most columns in a table, or values in an item of an IDX file.
const MAX_WIDTH: usize = 1 << 20;

/// What a table's label is.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// A class. These are the ones known so far: a mark of a missing value, such as `NA`, is a class only if it is here.
    Class(&'a Classes),
    /// A quantity.
    Number,
}

/// What an earlier file has taught about the one being read.
#[derive(Clone, Copy)]
struct Trained<'a> {
    columns: &'a Columns,
    target: Target<'a>,
    needs_label: bool,
}

/// Reads training data, which decides the columns.
///
/// Unless the options name it, the label is the one column called `label`, `target`, `class` or `y`; without a header
/// it is the last column. The others hold numbers, booleans, dates or categories, or are left out as identifiers.
/// [`Columns::fit`] then learns the rest from the examples that are not held out.
pub fn read_training(source: Source, target: Target) -> Result<(Columns, Vec<Example>)> {
    if source.format() == Format::Idx {
        let (width, examples) = idx::read(source, Some(target))?;
        return Ok((Columns::of_idx(width), examples.read_all()?));
    }
    let sheet = Sheet::open(source, None)?;
    if sheet.width() == 0 {
        return Err(sheet.origin().error("there are no rows"));
    }
    survey::read(sheet, target)
}

/// Reads more rows for a model that was trained on `columns`, with their labels if it `needs_label`.
///
/// If both files have a header, columns are found by name, and extra ones are left out. Otherwise they are found by
/// position, with or without the label.
pub fn read(source: Source, columns: &Columns, target: Target, needs_label: bool) -> Result<Examples> {
    let label = needs_label.then_some(target);
    if source.format() == Format::Idx {
        let (width, examples) = idx::read(source, label)?;
        if width != columns.input_count() {
            let message = format!("expected {} values in each item, got {width}", columns.input_count());
            return Err(examples.origin().error(message));
        }
        return Ok(examples);
    }
    let trained = Trained { columns, target, needs_label };
    let sheet = Sheet::open(source, Some(trained))?;
    if sheet.width() == 0 {
        return Ok(Examples::new(sheet.origin().clone(), std::iter::empty()));
    }
    let layout = Layout::find(&sheet, trained).map_err(|message| sheet.origin().error(message))?;
    let origin = sheet.origin().clone();
    Ok(Examples::from_reader(origin, TableReader::new(sheet, layout, columns.features.clone(), columns, label)))
}

/// A cell in quotes, short enough for a message.
fn quoted(cell: &str) -> String {
    format!("{:?}", format!("{cell:.40}"))
}
