//! A linear model over hashed features.

use sinew_ops_core::Lengths;
use sinew_ops_core::sequence::{self, SparseIndexing};

use super::expect_positive;
use crate::setting::Setting;
use crate::{Initializer, Layer, Model, Pass, Result, ShapeRule, Value};

const SETTINGS: &[Setting] = &[Setting::of::<bool>("v1_indexing")];

struct SparseLinear;

impl Layer for SparseLinear {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let [keys, values, lengths] = x.tuple()?;
        let (lengths, weight, bias) = (Lengths::from_tensor(lengths.array()?)?, pass.param("W")?, pass.param("b")?);
        let indexing = if pass.attr("v1_indexing")? { SparseIndexing::V1 } else { SparseIndexing::V2 };
        sequence::sparse_linear(keys.array()?, values.array()?, &lengths, weight, bias, indexing).map(Value::Array)
    }

    fn check(&self, model: &Model) -> Result<()> {
        expect_positive(model, "length")
    }
}

/// Scores bags of features, with `length` hashed weights for each of `classes`. It takes a tuple of three vectors:
/// the features' keys, their values, and the number of features in each example.
pub fn sparse_linear(classes: impl Into<Option<usize>>, length: usize) -> Model {
    let weights = ShapeRule::from_fn(|model| Ok(vec![model.dim("nO")?.saturating_mul(model.dim("length")?)]));
    let model =
        Model::built_in("sparse_linear", SparseLinear, SETTINGS).with_dim("nO", classes).with_dim("length", length);
    let model = model.with_param("W", weights, Initializer::zeros()).with_param("b", ["nO"], Initializer::zeros());
    model.with_attr("v1_indexing", false)
}

/// [`sparse_linear`] as in Thinc's first version, whose classes share weights. Models trained with it need it.
pub fn sparse_linear_v1(classes: impl Into<Option<usize>>, length: usize) -> Model {
    sparse_linear(classes, length).with_attr("v1_indexing", true)
}
