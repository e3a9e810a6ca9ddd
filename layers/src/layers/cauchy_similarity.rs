//! A learned similarity of two vectors.

use super::expect_input_width;
use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

struct CauchySimilarity;

impl Layer for CauchySimilarity {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let [first, second] = x.tuple()?;
        first.zip_with(second, |a, b| a.sub(b))?.map_array(|difference| {
            let distance = expect_input_width(difference, pass)?.mul(difference)?.matmul(pass.param("W")?)?;
            1.0 / distance.add(1.0)?
        })
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", init.input_width())
    }
}

/// Takes a pair of `[rows, width]` arrays, and gives the vector `1 / (1 + (a - b)² · W)`.
pub fn cauchy_similarity(width: impl Into<Option<usize>>) -> Model {
    let model = Model::built_in("cauchy_similarity", CauchySimilarity, &[]).with_dim("nI", width).with_dim("nO", 1);
    model.with_param("W", ["nI"], Initializer::constant(1.0))
}
