//! Storing a model's linear maps in fewer bits.

use std::fmt::{self, Display};
use std::str::FromStr;

use sinew_registry::json;
use sinew_registry::prelude::*;
use sinew_registry::quant::Bits;

use crate::folder::Settings;
use crate::layers::{Form, Linear, block_table};

/// The section of `config.json` that says how the weights are stored.
const SECTION: &str = "quantization_config";
const METHOD: &str = "sinew";
const VERSION: u64 = 1;

/// What stands in the place of a tied head once its table is in blocks, since the table then does its work.
pub(crate) const TIED_HEAD: &str = "tied_head";

/// The path of the part that scores the tokens: the `head`, unless the `table` stands in for it.
#[cfg(any(feature = "generation", feature = "speech"))]
pub(crate) fn head_or_table<'a>(pass: &Pass, head: &'a str, table: &'a str) -> Result<&'a str> {
    use crate::layers::Parts;
    Ok(if pass.part(head)?.name() == TIED_HEAD { table } else { head })
}

/// A narrow form for the weights of linear maps, which needs no calibration. It parses from its name: `bf16`, `int8`
/// or `int4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// 8-bit integers, by which each token's activations are multiplied in 8 bits too.
    Int8,
    /// 4-bit integers. They halve the memory again, and cost accuracy, most of all in a small model.
    Int4,
    /// `bf16` numbers, by which each token's activations are multiplied in `bf16` too. It is the most exact of the three,
    /// and speeds up long texts on AMD's Zen 4 and later.
    Bf16,
}

impl Weights {
    /// Converts the linear maps in the blocks of a model that this crate has loaded. They no longer train, but gradients
    /// pass through them.
    ///
    /// In integers, a decoder's table of tokens and its head become 8 bits and don't train either. In `bf16` those two are
    /// only cast. All else stays as it is.
    pub fn convert(self, model: &mut Model) -> Result<()> {
        let paths_of = |model: &Model, name: &str| {
            Vec::from_iter(model.walk().filter(|(_, layer)| layer.name() == name).map(|(path, _)| path))
        };
        let blocks = paths_of(model, "block");
        if blocks.is_empty() {
            return Err(Error::invalid("the model has no transformer blocks whose weights could be converted"));
        }
        let decoders = paths_of(model, "decoder");
        let mut converted = model.clone();
        for path in blocks {
            let is_inside = |decoder: &String| decoder.is_empty() || path.starts_with(&format!("{decoder}."));
            let form = match self {
                // One scale for a whole token is faster, but a decoder's few huge activations would leave the rest no bits.
                Self::Int8 if !decoders.iter().any(is_inside) => Form::Rows,
                Self::Int8 => Form::Blocks(Bits::Eight),
                Self::Int4 => Form::Blocks(Bits::Four),
                Self::Bf16 => Form::Bf16,
            };
            if convert_block(converted.at_mut(&path)?, form).map_err(|error| error.within(&path))? == 0 {
                return Err(Error::invalid("the model's weights are quantized already; convert the model in floats"));
            }
        }
        for ends in ENDS {
            for path in paths_of(model, ends.model) {
                match self {
                    Self::Bf16 => ends.cast_to_bf16(converted.at_mut(&path)?)?,
                    Self::Int8 | Self::Int4 => ends.convert(converted.at_mut(&path)?)?,
                }
            }
        }
        *model = converted;
        Ok(())
    }

    /// The form in which the weights of a folder with this `config` are stored, unless that is floats.
    pub(crate) fn of(config: &Settings) -> Result<Option<Self>> {
        if !config.has(SECTION) {
            return Ok(None);
        }
        let section = config.section(SECTION)?;
        if section.get::<String>("quant_method")?.as_deref() != Some(METHOD) {
            return Err(config.unimplemented(SECTION, "weights in f32, f16 or bf16, or those that sinew has quantized"));
        }
        section.expect("version", VERSION)?;
        section.require::<String>("weights")?.parse().map(Some).map_err(|error| section.error("weights", error))
    }

    /// Records this form in the `config` of a folder.
    pub(crate) fn describe_in(self, config: &mut Settings) {
        config.set(SECTION, json!({"quant_method": METHOD, "version": VERSION, "weights": self.to_string()}));
    }
}

/// Returns how many linear maps it converted.
fn convert_block(block: &mut Model, form: Form) -> Result<usize> {
    // In four bits, a decoder's values would cost a fifth of all the loss, and they are few.
    if let (Form::Blocks(_), Ok(values)) = (form, block.at_mut("self_attn.v_proj")) {
        convert_all(values, Form::Blocks(Bits::Eight))?;
    }
    convert_all(block, form)
}

fn convert_all(layer: &mut Model, form: Form) -> Result<usize> {
    match Linear::converted(layer, form)? {
        Some(converted) => {
            *layer = converted;
            Ok(1)
        }
        None => layer.children_mut().iter_mut().map(|child| convert_all(child, form)).sum(),
    }
}

/// Where a kind of model has its table of tokens and its head.
struct Ends {
    model: &'static str,
    table: &'static str,
    head: &'static str,
}

const ENDS: [Ends; 2] = [
    // The table is a decoder's first layer, whatever its name.
    Ends { model: "language_model", table: "0.0", head: "lm_head" },
    Ends { model: "whisper", table: "model.decoder.embed_tokens", head: "proj_out" },
];

impl Ends {
    /// Logits are wanted for few rows, so the head's input need not be rounded.
    fn cast_to_bf16(&self, model: &mut Model) -> Result<()> {
        for (path, name) in [(self.table, "E"), (self.head, "W")] {
            let layer = model.at_mut(path)?;
            // A tied head has no weight of its own, nor has a model that is yet to be filled.
            if let Ok(matrix) = layer.param(name) {
                layer.set_param(name, matrix.cast(DType::BF16)?)?;
            }
        }
        Ok(())
    }

    /// A small model has a fifth of its weights or more in its head, which each token reads whole.
    fn convert(&self, model: &mut Model) -> Result<()> {
        let is_tied = !model.tied_paths().is_empty() && !model.at(self.head)?.has_adapter();
        model.untie();
        *model.at_mut(self.table)? = block_table(model.at(self.table)?)?;
        let head = model.at_mut(self.head)?;
        if is_tied {
            *head =
                Model::from_fn(TIED_HEAD, |_, _| Err(Error::invalid("the table of tokens stands in for this head")));
            return Ok(());
        }
        convert_all(head, Form::Blocks(Bits::Eight)).map(drop)
    }
}

impl FromStr for Weights {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "bf16" => Ok(Self::Bf16),
            "int8" => Ok(Self::Int8),
            "int4" => Ok(Self::Int4),
            _ => Err(Error::invalid(format_args!("expected bf16, int8 or int4, got {name:?}"))),
        }
    }
}

impl Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bf16 => "bf16",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
        })
    }
}
