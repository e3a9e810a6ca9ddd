//! What a conversion did to each layer, in a form that can be saved.

use std::fmt::{self, Display};
use std::str::FromStr;

use sinew_layers::Model;
use sinew_ops_core::{Error, Result};

use super::affine::substitute;
use super::aware::without_rounding;
use super::layers::int8_layer;
use crate::{Activation, QDType, Quantization};

/// Which layers of a model are int8, and which steps each of them does besides its own.
///
/// [`Quantizer::plan`](crate::Quantizer::plan) makes one. A saved model holds its [`lines`](Self::lines), so it loads
/// as it was converted even if later versions would convert it otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan(pub(super) Vec<(String, Form)>);

impl Plan {
    /// A line for each layer that changes: its path, a colon, and `fused` or `int8`. After `int8` come the layers that
    /// it absorbs, out of `batch_norm`, `residual` and an [`Activation`], and `quantized` if its output is.
    pub fn lines(&self) -> Vec<String> {
        self.0.iter().map(|(path, form)| format!("{path}: {form}")).collect()
    }

    /// The plan that has these [`lines`](Self::lines).
    pub fn from_lines(lines: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let parse = |line: &str| {
            let malformed = || Error::argument("int8", "plan", "lines like \"0.1: int8 relu quantized\"", line);
            let (path, form) = line.split_once(':').ok_or_else(malformed)?;
            Ok((path.to_owned(), form.parse().map_err(|()| malformed())?))
        };
        lines.into_iter().map(|line| parse(line.as_ref())).collect::<Result<_>>().map(Self)
    }

    /// The layers that `model` becomes, without weights, for [`Model::load`] to fill. `model` needs none either.
    pub fn blank(&self, model: &Model) -> Result<Model> {
        let mut model = without_rounding(model)?;
        model.untie();
        let any = Quantization::new(QDType::QUInt8, 1.0, 0)?;
        let mut int8 = model.clone();
        for (path, form) in &self.0 {
            let quantizations =
                [!form.is_fused, form.adds_residual, form.gives_quantized].map(|has| has.then_some(&any));
            let layer = model.at(path).and_then(|original| int8_layer(*form, original, quantizations));
            substitute(&mut int8, path, layer.map_err(|error| error.within(format_args!("the plan for `{path}`")))?)?;
        }
        Ok(int8)
    }
}

/// What takes the place of one layer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Form {
    /// Whether an earlier layer does its work.
    pub(super) is_fused: bool,
    pub(super) folds_batch_norm: bool,
    pub(super) adds_residual: bool,
    /// The function of the activation layer that it absorbs.
    pub(super) activation: Option<Activation>,
    pub(super) gives_quantized: bool,
}

impl Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            Some(if self.is_fused { "fused" } else { "int8" }),
            self.folds_batch_norm.then_some("batch_norm"),
            self.adds_residual.then_some("residual"),
            self.activation.map(Activation::name),
            self.gives_quantized.then_some("quantized"),
        ];
        f.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl FromStr for Form {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut form = Self::default();
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["fused"] => form.is_fused = true,
            ["int8", ref words @ ..] => {
                for &word in words {
                    match word {
                        "batch_norm" => form.folds_batch_norm = true,
                        "residual" => form.adds_residual = true,
                        "quantized" => form.gives_quantized = true,
                        _ => form.activation = Some(word.parse().map_err(drop)?),
                    }
                }
            }
            _ => return Err(()),
        }
        Ok(form)
    }
}
