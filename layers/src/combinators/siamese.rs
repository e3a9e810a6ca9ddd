//! One layer over both halves of a pair.

use super::sample;
use crate::{Init, Layer, Model, Pass, Result, Value};

struct Siamese;

impl Layer for Siamese {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let ([first, second], encoder) = (x.tuple()?, pass.child(0)?);
        pass.child(1)?.forward(&(encoder.forward(first)?, encoder.forward(second)?).into())
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let first = sample(init, |x| Ok(x.tuple::<2>()?[0].clone()))?;
        init.child(model, 0, first.clone(), None)?;
        let encoded = init.predict(model, 0, first.as_ref())?;
        init.child(model, 1, encoded.map(|x| (&x, &x).into()), init.y())?;
        model.report_dim("nI", model.child(0)?.maybe_dim("nI"));
        model.report_dim("nO", model.child(1)?.maybe_dim("nO"));
        Ok(())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(1)
    }
}

/// Runs `layer` on both halves of a pair, with one set of parameters, and gives the pair of results to `similarity`.
pub fn siamese(layer: impl Into<Model>, similarity: impl Into<Model>) -> Model {
    let (layer, similarity) = (layer.into(), similarity.into());
    let model = Model::built_in("siamese", Siamese, &[]).with_dim("nI", layer.maybe_dim("nI"));
    model.with_dim("nO", similarity.maybe_dim("nO")).with_child(layer).with_child(similarity)
}
