//! Computes a vector for each token, which later components listen to.

use sinew_ops_core::Result;

use super::Component;
use crate::architectures::Architecture;
use crate::batch::Batch;
use crate::encoder::Encoder;
use crate::load::Setup;

pub(super) struct Tok2Vec {
    name: String,
    encoder: Encoder,
}

impl Component for Tok2Vec {
    fn load(setup: &mut Setup) -> Result<Self> {
        let Architecture { model, input } = setup.architecture()?;
        Ok(Self { name: setup.name.to_owned(), encoder: setup.encoder(&model, &input)? })
    }

    fn annotate(&self, batch: &mut Batch) -> Result<()> {
        let vectors = self.encoder.encode(batch)?;
        // Where there are word vectors, a document's vector is made of those.
        if batch.vocabulary.vectors.is_none() {
            let width = vectors.size(1)?;
            let rows = vectors.as_slice::<f32>()?;
            for (draft, first_row) in batch.with_first_rows() {
                draft.document.vector = mean(&rows[first_row * width..][..draft.len() * width], width);
            }
        }
        batch.shared.push((self.name.clone(), vectors));
        Ok(())
    }
}

/// The mean of no rows is zeros.
fn mean(rows: &[f32], width: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    for row in rows.chunks_exact(width) {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    }
    let count = (rows.len() / width).max(1) as f32;
    sum.into_iter().map(|sum| sum / count).collect()
}
