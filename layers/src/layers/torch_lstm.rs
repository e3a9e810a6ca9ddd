//! An LSTM with PyTorch's parameters.

use sinew_ops_core::sequence::{GateOrder, LstmWeights};

use super::lstm::{MAX_DEPTH, Sizes, expect_depth};
use super::{DROPOUT_RATE, dropout_rate, expect_input_width};
use crate::{Init, Initializer, Layer, LstmBuilder, Model, Pass, Result, ShapeRule, Value, lstm, noop, with_padded};

pub(crate) struct TorchLstm {
    depth: usize,
    directions: usize,
    /// The input weights, recurrent weights and their biases, for each direction of each level.
    names: Vec<[String; 4]>,
}

impl Layer for TorchLstm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let weights = |[input, recurrent, input_bias, recurrent_bias]: &[String; 4]| {
            let bias = pass.param(input_bias)?.add(pass.param(recurrent_bias)?)?;
            LstmWeights::new(pass.param(input)?, pass.param(recurrent)?, &bias)
        };
        x.map_ragged(|mut x| {
            expect_input_width(x.data(), pass)?;
            for (level, names) in self.names.chunks(self.directions).enumerate() {
                if level > 0 {
                    x = x.with_data(pass.dropout(x.data(), dropout_rate(pass.model())?)?)?;
                }
                x = x.lstm(&names.iter().map(weights).collect::<Result<Vec<_>>>()?, GateOrder::Torch)?;
            }
            Ok(x)
        })
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nO", init.output_width()?.filter(|_| model.needs_output_width()))?;
        model.infer_dim("nI", init.input_width())
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model)?;
        expect_depth(model, self.depth)
    }
}

/// An LSTM with the parameter names, gate order and initial values of `torch.nn.LSTM`. It is Thinc's `PyTorchLSTM`, and
/// like that comes inside [`with_padded`], and is a [`noop`] at depth 0.
pub fn torch_lstm(outputs: impl Into<Option<usize>>) -> LstmBuilder {
    LstmBuilder { build, ..lstm(outputs) }
}

fn build(options: LstmBuilder) -> Model {
    let LstmBuilder { depth, directions, .. } = options;
    if depth == 0 {
        return noop();
    }
    let names_of = |run: usize| {
        let suffix = ["", "_reverse"][run % directions];
        ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].map(|kind| format!("{kind}_l{}{suffix}", run / directions))
    };
    let names: Vec<_> = (0..depth.min(MAX_DEPTH) * directions).map(names_of).collect();
    let model = Model::built_in("torch_lstm", TorchLstm { depth, directions, names: names.clone() }, &[DROPOUT_RATE]);
    let mut model =
        model.with_dim("nO", options.outputs).with_dim("nI", options.inputs).with_attr("dropout_rate", options.dropout);
    for (run, names) in names.into_iter().enumerate() {
        for (kind, name) in names.into_iter().enumerate() {
            let shape = ShapeRule::from_fn(move |model| {
                let sizes = Sizes { inputs: model.dim("nI")?, units: model.dim("nO")? / directions, depth, directions };
                let columns = [sizes.inputs_of(run / directions), sizes.units].get(kind).copied();
                Ok([sizes.units.saturating_mul(4)].into_iter().chain(columns).collect())
            });
            let chosen = if kind < 2 { &options.weights } else { &options.bias };
            model = model.with_param(name, shape, chosen.clone().unwrap_or_else(torch_initializer));
        }
    }
    with_padded(model)
}

/// Uniform within `1 / √units` of zero.
fn torch_initializer() -> Initializer {
    Initializer::from_fn(|key, shape, dtype| {
        let limit = (shape[0].max(1) as f64 / 4.0).sqrt().recip();
        Initializer::uniform(-limit, limit).draw(key, shape, dtype)
    })
}
