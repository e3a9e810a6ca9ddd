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

/// A narrow form for the weights of linear maps, which needs no calibration. It parses from its name, `int8` or `int4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// 8-bit integers, by which each token's activations are multiplied in 8 bits too.
    Int8,
    /// 4-bit integers. They halve the memory again, and cost accuracy, most of all in a small model.
    Int4,
}

impl Weights {
    /// Converts the linear maps in the blocks of a model that this crate has loaded. A language model's table of tokens
    /// and its head become 8 bits, and all else stays as it is. The converted weights no longer train, but gradients
    /// pass through them.
    pub fn convert(self, model: &mut Model) -> Result<()> {
        let paths_of = |model: &Model, name: &str| {
            Vec::from_iter(model.walk().filter(|(_, layer)| layer.name() == name).map(|(path, _)| path))
        };
        let blocks = paths_of(model, "block");
        if blocks.is_empty() {
            return Err(Error::invalid("the model has no transformer blocks whose weights could be converted"));
        }
        let form = match self {
            // One scale for a whole token is faster, but a decoder's few huge activations would leave the rest no bits.
            Self::Int8 if paths_of(model, "decoder").is_empty() => Form::Rows,
            Self::Int8 => Form::Blocks(Bits::Eight),
            Self::Int4 => Form::Blocks(Bits::Four),
        };
        let mut converted = model.clone();
        for path in blocks {
            if convert_block(converted.at_mut(&path)?, form).map_err(|error| error.within(&path))? == 0 {
                return Err(Error::invalid("the model's weights are quantized already; convert the model in floats"));
            }
        }
        for path in paths_of(model, "language_model") {
            convert_ends(converted.at_mut(&path)?)?;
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

/// A small language model has a fifth of its weights in its head, which each token reads whole.
fn convert_ends(model: &mut Model) -> Result<()> {
    // The table of tokens is the decoder's first layer.
    const TABLE: &str = "0.0";
    let is_tied = !model.tied_paths().is_empty() && !model.at("lm_head")?.has_adapter();
    model.untie();
    *model.at_mut(TABLE)? = block_table(model.at(TABLE)?)?;
    let head = model.at_mut("lm_head")?;
    if is_tied {
        *head = Model::from_fn(TIED_HEAD, |_, _| Err(Error::invalid("the table of tokens stands in for this head")));
        return Ok(());
    }
    convert_all(head, Form::Blocks(Bits::Eight)).map(drop)
}

impl FromStr for Weights {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "int8" => Ok(Self::Int8),
            "int4" => Ok(Self::Int4),
            _ => Err(Error::invalid(format_args!("expected int8 or int4, got {name:?}"))),
        }
    }
}

impl Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Int8 => "int8",
            Self::Int4 => "int4",
        })
    }
}
