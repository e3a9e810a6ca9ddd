//! How files become a model's input. Training decides it, and the saved model keeps it in `meta.json`.

use serde::{Deserialize, Serialize};
use sinew_registry::prelude::*;

use super::scaling::Scaling;
use super::words::Feature;
use crate::data::{Columns, DataFile, Examples, Inputs, TagColumn, Wanted};

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "input", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Preprocessing {
    Rows {
        columns: Columns,
        /// The shape of one example.
        shape: Vec<usize>,
        divide_by: f32,
        /// One for each input, in place of `divide_by`.
        scalings: Option<Vec<Scaling>>,
        label_scaling: Option<Scaling>,
    },
    Sentences {
        tags: TagColumn,
        /// With none, the model is given the words as strings.
        features: Vec<Feature>,
    },
    /// The examples are rows that hold the bytes of each crop.
    Images(sinew_timm::Preprocessing),
}

impl Preprocessing {
    /// Whether the parts agree, as they might not in a file that was edited.
    pub(super) fn is_consistent(&self) -> bool {
        let Self::Rows { columns, shape, scalings, .. } = self else { return true };
        let width = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size));
        width.is_some_and(|width| columns.fits(width) && scalings.as_ref().is_none_or(|all| all.len() == width))
    }

    pub(super) fn read(&self, file: &DataFile, wanted: Wanted) -> Result<Examples> {
        let examples = match self {
            Self::Rows { columns, .. } => file.rows(columns, wanted),
            Self::Sentences { tags, .. } => file.sentences(Some(*tags).filter(|_| wanted != Wanted::Nothing)),
            Self::Images(images) => file.images(images),
        }?;
        if examples.len() == 0 {
            let empty = file.error("there are no examples");
            if wanted != Wanted::Nothing {
                return Err(empty);
            }
            crate::report::note(format_args!("warning: {empty}"));
        }
        Ok(examples)
    }

    /// The examples in each batch of a prediction. Training scores in the same batches, so that its figure is the
    /// same to the bit.
    pub(crate) fn batch_size(&self) -> usize {
        if let Self::Images(_) = self { 16 } else { 256 }
    }

    pub(super) fn label_scaling(&self) -> Option<Scaling> {
        if let Self::Rows { label_scaling, .. } = self { *label_scaling } else { None }
    }

    /// An array with a row for each example, or a list with an item for each sentence.
    pub(super) fn inputs(&self, examples: &Examples, indices: &[usize], device: Device) -> Result<Value> {
        match (self, &examples.inputs) {
            (Self::Rows { shape, divide_by, scalings, .. }, Inputs::Rows(rows)) => {
                let mut values = room_for(indices.len().saturating_mul(rows.width))?;
                indices.iter().for_each(|&index| rows.append_row(index, &mut values));
                match scalings {
                    Some(all) => {
                        values.iter_mut().zip(all.iter().cycle()).for_each(|(x, scaling)| *x = scaling.apply(*x))
                    }
                    None => values.iter_mut().for_each(|x| *x /= divide_by),
                }
                Tensor::from_vec(values, [&[indices.len()], &shape[..]].concat(), device).map(Value::from)
            }
            (Self::Sentences { features, .. }, Inputs::Sentences(sentences)) => {
                let batch: Vec<_> = indices.iter().map(|&index| &sentences.words[sentences.span(index)]).collect();
                if features.is_empty() {
                    return Ok(batch.into());
                }
                let words = batch.iter().copied().flatten();
                let ids: Vec<_> = words.flat_map(|word| features.iter().map(|feature| feature.id(word))).collect();
                let shape = [ids.len() / features.len(), features.len()];
                self.per_example(Tensor::from_vec(ids, shape, device)?, examples, indices)
            }
            (Self::Images(images), Inputs::Rows(rows)) => {
                let mut crops = room_for(indices.len().saturating_mul(rows.width))?;
                indices.iter().filter_map(|&index| rows.bytes(index)).for_each(|crop| crops.extend_from_slice(crop));
                images.normalize(crops, device).map(Value::from)
            }
            _ => Err(Error::invalid("the data is not of the kind that the model takes")),
        }
    }

    /// A tensor with a row for each row or word of these examples, in the container that the model uses.
    pub(super) fn per_example(&self, rows: Tensor, examples: &Examples, indices: &[usize]) -> Result<Value> {
        let lengths = || indices.iter().map(|&index| examples.span(index).len()).collect::<Vec<_>>();
        match self {
            Self::Rows { .. } | Self::Images(_) => Ok(rows.into()),
            Self::Sentences { .. } => Ok(rows.split(lengths(), 0)?.into()),
        }
    }
}

fn room_for<T>(count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    room.try_reserve_exact(count)
        .map_err(|_| Error::invalid(format!("out of memory for a batch of {count} values")))?;
    Ok(room)
}
