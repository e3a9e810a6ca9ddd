//! Between images and rows.

use crate::{Error, Model};

/// Turns each example of a batch into one row, in row-major order: channels, then height, then width.
pub fn flatten() -> Model {
    Model::from_fn("flatten", |x, _| x.map_array(|x| if x.rank() == 1 { x.unsqueeze(1) } else { x.flatten(1, -1) }))
}

/// Gives each example of a batch this shape, such as `[1, 28, 28]` for rows of 784 pixels.
pub fn reshape(shape: impl AsRef<[usize]>) -> Model {
    let model = Model::from_fn("reshape", |x, pass| {
        let (x, shape) = (x.array()?, pass.attr::<Vec<usize>>("shape")?);
        let count = |sizes: &[usize]| sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        match x.shape().split_first() {
            Some((&batch, example)) if count(example) == count(&shape) => {
                x.reshape([&[batch], &shape[..]].concat()).map(Into::into)
            }
            _ => Err(Error::invalid(format!(
                "expected examples of {} numbers, to make {shape:?}, got shape {:?}",
                count(&shape),
                x.shape()
            ))),
        }
    });
    model.with_attr("shape", shape.as_ref().to_vec())
}
