//! Whisper: an encoder of a window's spectrogram, and a decoder of tokens that attends to its output.

use sinew_registry::layers::{Activation, Epilogue, chain};
use sinew_registry::ops::AttentionOptions;
use sinew_registry::ops::spatial::ConvOptions;
use sinew_registry::prelude::*;

use super::MAX_LAYERS;
use crate::Weights;
use crate::folder::Settings;
use crate::layers::{Linear, Parts, assemble, has_integer_maps, layer_norm, small_weights, table};
use crate::quantize::head_or_table;

pub(crate) const ENCODER: &str = "model.encoder";
pub(crate) const DECODER: &str = "model.decoder";
const TABLE: &str = "model.decoder.embed_tokens";
const HEAD: &str = "proj_out";
/// The frames of the spectrogram for each of the encoder's positions.
pub(crate) const STRIDE: usize = 2;

/// The sizes that `config.json` gives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Whisper {
    width: usize,
    pub(crate) bins: usize,
    /// The frames of a window.
    pub(crate) frames: usize,
    pub(crate) max_tokens: usize,
    pub(crate) vocabulary: usize,
}

impl Whisper {
    pub(crate) fn read(config: &Settings) -> Result<Self> {
        config.expect("architectures", ["WhisperForConditionalGeneration"].as_slice())?;
        config.expect("scale_embedding", false)?;
        Ok(Self {
            width: config.size("d_model", 384)?,
            bins: config.size("num_mel_bins", 80)?,
            frames: STRIDE * config.size("max_source_positions", 1500)?,
            max_tokens: config.size("max_target_positions", 448)?,
            vocabulary: config.size("vocab_size", 51_865)?,
        })
    }

    /// It takes ids, with the [encoder](ENCODER)'s output as the context's memory, and scores the token after the last.
    pub(crate) fn layers(&self, config: &Settings) -> Result<Model> {
        let head = Linear::new(self.width, self.vocabulary).bias(false).build();
        let parts = [(ENCODER, self.encoder(config)?), (DECODER, self.decoder(config)?), (HEAD, head)];
        let mut model = assemble("whisper", parts, |ids, pass| {
            let states = pass.call(DECODER, ids.array()?)?;
            pass.call(head_or_table(pass, HEAD, TABLE)?, &states.narrow(0, states.size(0)?.saturating_sub(1), 1)?)
                .map(Value::from)
        });
        if config.get_or("tie_word_embeddings", true)? {
            model.tie(&format!("{HEAD}.W"), &format!("{TABLE}.E"))?;
        }
        Weights::of(config)?.map_or(Ok(()), |weights| weights.convert(&mut model))?;
        Ok(model)
    }

    /// From `[bins, frames]` to `[positions, width]`.
    fn encoder(&self, config: &Settings) -> Result<Model> {
        let parts = [
            ("conv1", self.convolution(self.bins, 1)),
            ("conv2", self.convolution(self.width, STRIDE)),
            ("embed_positions", table(self.frames / STRIDE, self.width)),
            ("layers", self.blocks(config, "encoder")?),
            ("layer_norm", self.norm()),
        ];
        Ok(assemble("audio_encoder", parts, |x, pass| {
            let x = pass.call("conv2", &pass.call("conv1", &x.array()?.unsqueeze(0)?)?)?;
            let x = x.squeeze(0)?.transpose(0, 1)?.contiguous()?;
            pass.run(["layers", "layer_norm"], &with_positions(&x, pass)?.into())
        }))
    }

    fn decoder(&self, config: &Settings) -> Result<Model> {
        let parts = [
            ("embed_tokens", table(self.vocabulary, self.width)),
            ("embed_positions", table(self.max_tokens, self.width)),
            ("layers", self.blocks(config, "decoder")?),
            ("layer_norm", self.norm()),
        ];
        Ok(assemble("decoder", parts, |ids, pass| {
            let x = pass.embed("embed_tokens", ids.array()?, "layer_norm")?;
            pass.run(["layers", "layer_norm"], &with_positions(&x, pass)?.into())
        }))
    }

    /// The pre-norm blocks of a `side`. Those of the decoder are causal, and also attend to the memory.
    fn blocks(&self, config: &Settings, side: &str) -> Result<Model> {
        let is_decoder = side == "decoder";
        let key = format!("{side}_attention_heads");
        let heads = config.size(&key, 6)?;
        if !self.width.is_multiple_of(heads) {
            return Err(config.error(&key, format_args!("{heads} heads don't divide the width, {}", self.width)));
        }
        let hidden = config.size(&format!("{side}_ffn_dim"), 1536)?;
        let activation = config.activation("activation_function")?;
        let block = |_| {
            let own = self.attention(heads, if is_decoder { Keys::Past } else { Keys::All });
            let mut parts = vec![("self_attn_layer_norm", self.norm()), ("self_attn", own)];
            if is_decoder {
                parts.push(("encoder_attn_layer_norm", self.norm()));
                parts.push(("encoder_attn", self.attention(heads, Keys::Memory)));
            }
            parts.push(("final_layer_norm", self.norm()));
            parts.push(("fc1", Linear::new(self.width, hidden).activation(activation).build()));
            parts.push(("fc2", Linear::new(hidden, self.width).build()));
            assemble("block", parts, move |x, pass| {
                let x = x.array()?;
                let mut x = pass.call_adding("self_attn", &pass.call("self_attn_layer_norm", x)?, x)?;
                if is_decoder {
                    x = pass.call_adding("encoder_attn", &pass.call("encoder_attn_layer_norm", &x)?, &x)?;
                }
                let hidden = pass.call("fc1", &pass.call("final_layer_norm", &x)?)?;
                pass.call_adding("fc2", &hidden, &x).map(Value::from)
            })
        };
        Ok(chain(Vec::from_iter((0..config.size_up_to(&format!("{side}_layers"), 4, MAX_LAYERS)?).map(block))))
    }

    /// It takes the rows that attend, and a residual.
    fn attention(&self, heads: usize, keys: Keys) -> Model {
        let head_width = self.width / heads;
        let projection = |name| (name, Linear::new(self.width, self.width).bias(name != "k_proj").build());
        assemble("attention", ["q_proj", "k_proj", "v_proj", "out_proj"].map(projection), move |x, pass| {
            let [x, residual] = x.tuple()?;
            let x = x.array()?;
            let split = |rows: Tensor| rows.reshape([rows.size(0)?, heads, head_width]);
            let project = |name, x: &Tensor| split(pass.call(name, x)?);
            let options = AttentionOptions::new().causal(keys == Keys::Past);
            let options = options.allow_int16(keys == Keys::All && has_integer_maps(pass.model()));
            let mixed = if keys == Keys::Memory {
                let absent = || Error::invalid("Whisper's decoder needs the encoder's output as the context's memory");
                let memory = pass.context().memory.as_ref().ok_or_else(absent)?.array()?;
                // Every token reads these whole, so each head's lie together.
                let by_head = |name| pass.cached(name, memory, |x| project(name, x)?.transpose(0, 1)?.contiguous());
                project("q_proj", x)?.attention(
                    &by_head("k_proj")?.transpose(0, 1)?,
                    &by_head("v_proj")?.transpose(0, 1)?,
                    &options,
                )?
            } else {
                let [queries, keys, values] = pass.call_each(["q_proj", "k_proj", "v_proj"], x)?.map(split);
                pass.attend([&queries?, &keys?, &values?], None, options)?
            };
            pass.call_adding("out_proj", &mixed.flatten(1, 2)?, residual.array()?).map(Value::from)
        })
    }

    fn convolution(&self, inputs: usize, stride: usize) -> Model {
        let options = ConvOptions::default().stride(stride).padding(1);
        let forward = move |x: &Value, pass: &Pass| {
            let epilogue = Epilogue::new().bias(Some(pass.param("b")?)).activation(Activation::Gelu);
            x.array()?.conv1d_with(pass.param("W")?, options, epilogue).map(Value::from)
        };
        let model = Model::from_fn("conv1d", forward).with_dim("nO", self.width).with_dim("nI", inputs);
        let model = model.with_dim("taps", 3).with_param("W", ["nO", "nI", "taps"], small_weights());
        model.with_param("b", ["nO"], Initializer::zeros())
    }

    fn norm(&self) -> Model {
        layer_norm(self.width, 1e-5, true)
    }
}

fn with_positions(x: &Tensor, pass: &Pass) -> Result<Tensor> {
    let positions = pass.part("embed_positions")?.param("E")?.narrow(0, pass.past_len(), x.size(0)?)?;
    x.add(&positions.cast(x.dtype())?)
}

/// What a row attends to.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    All,
    Past,
    Memory,
}
