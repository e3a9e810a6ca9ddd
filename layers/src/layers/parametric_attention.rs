//! Weighing the rows of a sequence by a learned query.

use crate::{Init, Initializer, Layer, Model, Pass, Result, Value};

struct ParametricAttention;

impl Layer for ParametricAttention {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (x, query) = (x.ragged()?, pass.param("Q")?);
        let rows = Value::from(x.data());
        let keys =
            pass.over(Some(x.lengths())).children().try_fold(rows, |rows, transform| transform.forward(&rows))?;
        let attention = x.with_data(keys.array()?.linear(&query.unsqueeze(0)?, None)?)?.softmax_sequences()?;
        x.with_data(x.data().mul(attention.data())?).map(Value::Ragged)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let rows = init.x().map(|x| x.ragged().map(|x| Value::from(x.data()))).transpose()?;
        model.infer_dim("nO", init.input_width())?;
        (0..model.children().len()).try_for_each(|index| init.child(model, index, rows.clone(), rows.clone()))
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }
}

/// Scales each row of a ragged batch by the softmax, over its sequence, of `row · Q`. Followed by
/// [`reduce_sum`](crate::reduce_sum), it is attention pooling.
pub fn parametric_attention(width: impl Into<Option<usize>>) -> Model {
    let model = Model::built_in("parametric_attention", ParametricAttention, &[]).with_dim("nO", width);
    model.with_param("Q", ["nO"], Initializer::uniform(-0.1, 0.1))
}

/// [`parametric_attention`] that scores `key_transform(row) · Q`. That layer keeps the width.
pub fn parametric_attention_with(width: impl Into<Option<usize>>, key_transform: impl Into<Model>) -> Model {
    let mut model = parametric_attention(width).with_child(key_transform);
    model.refs.push(("key_transform".into(), Some(vec![0])));
    model
}
