//! Between images and rows.

use sinew_ops_core::Tensor;

use crate::setting::Setting;
use crate::{Error, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<Vec<usize>>("shape")];

/// What each example of a batch becomes.
enum Reshape {
    Row,
    /// The attribute `shape`.
    Given,
}

impl Layer for Reshape {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.rearrange(|x| match self {
            Self::Row if x.rank() == 1 => x.unsqueeze(1),
            Self::Row => x.flatten(1, -1),
            Self::Given => reshape_examples(x, &pass.attr::<Vec<usize>>("shape")?),
        })
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }

    fn takes_quantized(&self) -> bool {
        true
    }
}

fn reshape_examples(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let count = |sizes: &[usize]| sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    match x.shape().split_first() {
        Some((&batch, example)) if count(example) == count(shape) => x.reshape([&[batch], shape].concat()),
        _ => Err(Error::invalid(format!(
            "expected examples of {} numbers, to make {shape:?}, got shape {:?}",
            count(shape),
            x.shape()
        ))),
    }
}

/// Turns each example of a batch into one row, in row-major order: channels, then height, then width.
pub fn flatten() -> Model {
    Model::built_in("flatten", Reshape::Row, &[])
}

/// Gives each example of a batch this shape, such as `[1, 28, 28]` for rows of 784 pixels.
pub fn reshape(shape: impl AsRef<[usize]>) -> Model {
    Model::built_in("reshape", Reshape::Given, SETTINGS).with_attr("shape", shape.as_ref().to_vec())
}
