//! Vectors for ids.

use std::borrow::Cow;

use sinew_ops_core::Tensor;

use super::{DROPOUT_RATE, dropout_rate, expect_positive};
use crate::setting::Setting;
use crate::{Attr, Error, Init, Initializer, Layer, Model, Pass, Result, Value, chain};

const SETTINGS: &[Setting] = &[DROPOUT_RATE];

const HASH_SETTINGS: &[Setting] = &[DROPOUT_RATE, Setting::of::<Option<u32>>("seed")];

struct Embed;

impl Layer for Embed {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|ids| {
            ids.meta().expect_integer("embed", "ids")?;
            drop_columns(pass.param("E")?.take(ids, 0)?, pass)
        })
    }

    fn check(&self, model: &Model) -> Result<()> {
        dropout_rate(model).map(drop)
    }
}

struct HashEmbed;

impl Layer for HashEmbed {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|ids| drop_columns(pass.param("E")?.hash_embed(ids, pass.attr("seed")?)?, pass))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let drawn = init.next_seed() as u32;
        model.set_attr("seed", model.attr::<Option<u32>>("seed")?.unwrap_or(drawn))
    }

    fn check(&self, model: &Model) -> Result<()> {
        model.attr::<Option<u32>>("seed")?;
        dropout_rate(model)?;
        expect_positive(model, "nV")
    }
}

/// One mask serves all rows, so that an id has one vector throughout a batch.
fn drop_columns(vectors: Tensor, pass: &Pass) -> Result<Tensor> {
    let rate = if pass.is_training() { dropout_rate(pass.model())? } else { 0.0 };
    if rate == 0.0 {
        return Ok(vectors);
    }
    vectors.mul(&pass.dropout(&Tensor::ones([pass.dim("nO")?], vectors.dtype(), vectors.device())?, rate)?)
}

/// An embedding with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbedBuilder {
    model: Model,
    column: Option<isize>,
}

/// Looks up a vector `width` wide for each id in `0..rows`. Any other id is an error.
pub fn embed(width: impl Into<Option<usize>>, rows: impl Into<Option<usize>>) -> EmbedBuilder {
    EmbedBuilder::new(Model::built_in("embed", Embed, SETTINGS).with_dim("nO", width).with_dim("nV", rows))
}

/// Gives any id a vector: the sum of four of the table's `rows`, chosen by hashing. If `seed` is `None`, the hash's
/// seed is drawn when the model is initialized.
pub fn hash_embed(width: usize, rows: usize, seed: impl Into<Option<u32>>) -> EmbedBuilder {
    let model = Model::built_in("hash_embed", HashEmbed, HASH_SETTINGS)
        .with_dim("nO", width)
        .with_dim("nV", rows)
        .with_dim("nI", None);
    EmbedBuilder::new(model.with_label("column", None::<isize>).with_data_attr("seed", seed.into()))
}

impl EmbedBuilder {
    fn new(model: Model) -> Self {
        Self { model: model.with_param("E", ["nV", "nO"], Initializer::uniform(-0.1, 0.1)), column: None }
    }

    /// Takes the ids from one column of a matrix. By default the input is a vector of ids.
    pub fn column(self, column: impl Into<Option<isize>>) -> Self {
        Self { column: column.into(), ..self }
    }

    /// How the table `E` is drawn. `None` keeps it uniform between -0.1 and 0.1.
    pub fn init_weights(mut self, initializer: impl Into<Option<Initializer>>) -> Self {
        if let Some(initializer) = initializer.into() {
            self.model.slots[0].initializer = initializer;
        }
        self
    }

    /// In training, drops out whole columns of the output.
    pub fn dropout(mut self, rate: impl Into<Option<f64>>) -> Self {
        if let Some(rate) = rate.into() {
            self.model = self.model.with_attr("dropout_rate", rate);
        }
        self
    }

    /// The layer, in a chain after [`take_column`] if it has a column.
    pub fn build(self) -> Model {
        let Self { mut model, column } = self;
        if model.has_attr("column") {
            model = model.with_label("column", column);
        }
        match column {
            Some(column) => chain((take_column(column).named("column"), model.inline())).with_label("column", column),
            None => model.with_label("column", column),
        }
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }
}

impl From<EmbedBuilder> for Model {
    fn from(builder: EmbedBuilder) -> Self {
        builder.build()
    }
}

struct TakeColumn(isize);

impl Layer for TakeColumn {
    fn forward(&self, x: &Value, _: &Pass) -> Result<Value> {
        x.map_array(|x| column_of(x, self.0))
    }

    fn built_with(&self) -> Option<(&'static str, Attr)> {
        Some(("column", self.0.into()))
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// One column of a matrix, as a vector. A negative one counts from the end.
pub fn take_column(column: isize) -> Model {
    Model::built_in("take_column", TakeColumn(column), &[])
}

pub(crate) fn column_of(x: &Tensor, column: isize) -> Result<Tensor> {
    match *x.shape() {
        [_, width, ..] if (-(width as isize)..width as isize).contains(&column) => x.at(1, column),
        [0] => Ok(x.clone()),
        _ => Err(Error::invalid(format!("expected a matrix that has column {column}, got shape {:?}", x.shape()))),
    }
}
