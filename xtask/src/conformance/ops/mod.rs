//! The ops of the cases by name, one file for each family.

mod losses;
mod quant;
mod sequence;
mod spatial;
mod tensor;
mod vision;

use super::case::{Failure, Outcome};
use super::data::Data;
use super::op::Call;

/// The outputs, or `None` for a name that belongs to another family.
type Found = Outcome<Option<Vec<Data>>>;

const FAMILIES: &[fn(&str, &Call<'_>) -> Found] = &[
    // One family a line.
    spatial::call,
    sequence::call,
    tensor::call,
    losses::call,
    quant::call,
    vision::call,
];

pub(super) fn call(name: &str, call: &Call<'_>) -> Outcome<Vec<Data>> {
    let found = FAMILIES.iter().find_map(|family| family(name, call).transpose());
    found.unwrap_or_else(|| Err(Failure::lacking(format_args!("the op {name:?}"))))
}
