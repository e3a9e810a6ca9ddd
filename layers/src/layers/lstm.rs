//! Thinc's LSTM.

use std::borrow::Cow;

use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{Ragged, Tensor};

use super::{DROPOUT_RATE, dropout_rate, expect_input_width};
use crate::{Error, Init, Initializer, Layer, Model, Pass, Result, ShapeRule, Value};

/// Far more levels than can be trained.
pub(super) const MAX_DEPTH: usize = 1024;

pub(crate) struct Lstm {
    weights: Initializer,
    bias: Initializer,
}

/// The sizes that the parameters follow from.
pub(super) struct Sizes {
    pub(super) inputs: usize,
    pub(super) units: usize,
    pub(super) depth: usize,
    pub(super) directions: usize,
}

impl Sizes {
    fn of(model: &Model) -> Result<Self> {
        let (depth, directions) = (model.dim("depth")?, model.dim("dirs")?.max(1));
        Ok(Self { inputs: model.dim("nI")?, units: model.dim("nO")? / directions, depth, directions })
    }

    pub(super) fn inputs_of(&self, level: usize) -> usize {
        if level == 0 { self.inputs } else { self.units * self.directions }
    }

    /// The shape of one gate's part of each piece of the vector `LSTM`: `Wx`, `bx`, `Wh` and `bh` for each direction
    /// of each level.
    fn pieces(&self) -> impl Iterator<Item = Vec<usize>> {
        let (units, levels) = (self.units, (0..self.depth * self.directions).map(|run| run / self.directions));
        levels.flat_map(move |level| [vec![units, self.inputs_of(level)], vec![units], vec![units, units], vec![units]])
    }

    fn piece_lengths(&self) -> Vec<usize> {
        self.pieces().map(|shape| shape.into_iter().fold(4, usize::saturating_mul)).collect()
    }
}

impl Layer for Lstm {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        // Thinc's dropout falls on the weights, not on the states.
        let all = pass.dropout(pass.param("LSTM")?, dropout_rate(pass.model())?)?;
        let sizes = Sizes::of(pass.model())?;
        let states = pass.param("HC0")?.reshape([2 * sizes.depth * sizes.directions, sizes.units])?.unstack(0)?;
        let (pieces, (cells, hiddens)) = (all.split(sizes.piece_lengths(), 0)?, states.split_at(states.len() / 2));
        let weights = |run: usize| {
            let ([input, input_bias, recurrent, recurrent_bias], rows) = (&pieces.as_chunks().0[run], 4 * sizes.units);
            let input = input.reshape([rows, sizes.inputs_of(run / sizes.directions)])?;
            let weights =
                LstmWeights::new(&input, &recurrent.reshape([rows, sizes.units])?, &input_bias.add(recurrent_bias)?)?;
            Ok(weights.with_initial_state(&hiddens[run], &cells[run]))
        };
        let weights = (0..cells.len()).map(weights).collect::<Result<Vec<_>>>()?;
        x.map_ragged(|x| {
            expect_input_width(x.data(), pass)?;
            weights.chunks(sizes.directions).try_fold(x, |x: Ragged, level| x.lstm(level, GateOrder::Thinc))
        })
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.infer_widths(model)?;
        if model.param("LSTM").is_ok() {
            return Ok(());
        }
        let mut gates = Vec::new();
        for shape in Sizes::of(model)?.pieces() {
            for _ in 0..4 {
                gates.push(
                    init.draw(if shape.len() == 2 { &self.weights } else { &self.bias }, &shape)?.flatten(0, -1)?,
                );
            }
        }
        model.set_param("LSTM", Tensor::concat(&gates, 0)?)
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model)?;
        expect_depth(model, model.dim("depth")?)
    }
}

pub(super) fn expect_depth(model: &Model, depth: usize) -> Result<()> {
    match depth {
        1..=MAX_DEPTH => Ok(()),
        _ => Err(Error::argument(model.name(), "depth", format_args!("from 1 to {MAX_DEPTH}"), depth)),
    }
}

/// An LSTM with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct LstmBuilder {
    pub(super) outputs: Option<usize>,
    pub(super) inputs: Option<usize>,
    pub(super) directions: usize,
    pub(super) depth: usize,
    pub(super) dropout: f64,
    pub(super) weights: Option<Initializer>,
    pub(super) bias: Option<Initializer>,
    pub(super) build: fn(Self) -> Model,
}

/// A long short-term memory over each sequence of a list, or of a ragged or padded batch. Its first states are learned.
pub fn lstm(outputs: impl Into<Option<usize>>) -> LstmBuilder {
    let outputs = outputs.into();
    LstmBuilder { outputs, inputs: None, directions: 1, depth: 1, dropout: 0.0, weights: None, bias: None, build }
}

fn build(options: LstmBuilder) -> Model {
    let weights = options.weights.unwrap_or_else(Initializer::glorot_uniform);
    let length = |model: &Model| Ok(vec![Sizes::of(model)?.piece_lengths().into_iter().fold(0, usize::saturating_add)]);
    let states = |model: &Model| Sizes::of(model).map(|sizes| vec![2, sizes.depth, sizes.directions, sizes.units]);
    Model::built_in("lstm", Lstm { weights, bias: options.bias.unwrap_or_else(Initializer::zeros) }, &[DROPOUT_RATE])
        .with_dim("nO", options.outputs)
        .with_dim("nI", options.inputs)
        .with_dim("depth", options.depth)
        .with_dim("dirs", options.directions)
        .with_label("registry_name", "LSTM.v1")
        .with_attr("dropout_rate", options.dropout)
        .with_param("LSTM", ShapeRule::from_fn(length), Initializer::zeros())
        .with_param("HC0", ShapeRule::from_fn(states), Initializer::zeros())
}

impl LstmBuilder {
    /// The width of the input, `nI`. By default it is inferred.
    pub fn inputs(self, width: impl Into<Option<usize>>) -> Self {
        Self { inputs: width.into(), ..self }
    }

    /// Also runs backwards. Each direction gives half of the outputs, rounded down.
    pub fn bidirectional(self, both: bool) -> Self {
        Self { directions: 1 + usize::from(both), ..self }
    }

    /// The number of levels. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// The rate of dropout: on the weights of an [`lstm`], and between the levels of a [`torch_lstm`](crate::torch_lstm).
    pub fn dropout(self, rate: impl Into<Option<f64>>) -> Self {
        Self { dropout: rate.into().unwrap_or(0.0), ..self }
    }

    /// How the weights are drawn. `None` keeps the default, which for [`lstm`] is Glorot uniform for each gate.
    pub fn init_weights(self, initializer: impl Into<Option<Initializer>>) -> Self {
        Self { weights: initializer.into(), ..self }
    }

    /// How the biases are drawn. `None` keeps the default, which for [`lstm`] is zero.
    pub fn init_bias(self, initializer: impl Into<Option<Initializer>>) -> Self {
        Self { bias: initializer.into(), ..self }
    }

    /// The layer.
    pub fn build(self) -> Model {
        (self.build)(self)
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }
}

impl From<LstmBuilder> for Model {
    fn from(builder: LstmBuilder) -> Self {
        builder.build()
    }
}
