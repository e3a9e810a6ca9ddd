//! How tokens are chosen, and when to stop.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinew_registry::{Error, Result, json};

use crate::folder::{CONFIG, Folder, Settings};

/// How tokens are chosen, and when to stop. Start from a clone of the model's own
/// [`options`](crate::LanguageModel::options), which know its stop tokens.
///
/// The penalty, the temperature, `top_k` and `top_p` apply in that order, as in Python.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GenerationOptions {
    /// The most new tokens. Without a limit, generation ends at a stop or when the context is full.
    pub max_tokens: Option<usize>,
    /// What the logits are divided by. 0 is greedy: the likeliest token is taken.
    pub temperature: f64,
    /// Draws from only so many of the likeliest tokens. 0 keeps all.
    pub top_k: usize,
    /// Draws from the fewest tokens that have this much probability together. 1 keeps all.
    pub top_p: f64,
    /// Divides the positive logits, and multiplies the negative ones, of tokens that have occurred, in the prompt too.
    pub repetition_penalty: f64,
    /// The same seed and prompt give the same draws.
    pub seed: u64,
    /// Any of these ends the text. It is the last of the ids, and is left out of the text.
    pub stop_tokens: Vec<u32>,
    /// The text ends before the first of these.
    pub stop_strings: Vec<String>,
}

impl GenerationOptions {
    /// As in Python, `config.json` stands in for a `generation_config.json` that is absent. `end` is the architecture's
    /// usual stop token.
    pub(super) fn read(folder: &Folder, config: &Settings, end: Option<u32>) -> Result<Self> {
        const FILE: &str = "generation_config.json";
        let own = if folder.has(FILE)? { Some(folder.settings(FILE)?) } else { None };
        let settings = own.as_ref().unwrap_or(config);
        expect_implemented(settings)?;
        let stop_tokens = list(settings, "eos_token_id")?.or(list(config, "eos_token_id")?);
        let options = Self {
            max_tokens: settings.get("max_new_tokens")?,
            temperature: if settings.get_or("do_sample", false)? { settings.get_or("temperature", 1.0)? } else { 0.0 },
            top_k: settings.get_or("top_k", 50_usize)?,
            top_p: settings.get_or("top_p", 1.0)?,
            repetition_penalty: settings.get_or("repetition_penalty", 1.0)?,
            seed: 0,
            stop_tokens: stop_tokens.unwrap_or_else(|| Vec::from_iter(end)),
            stop_strings: list(settings, "stop_strings")?.unwrap_or_default(),
        };
        options.check().map_err(|error| error.within(folder.place(if own.is_some() { FILE } else { CONFIG })))?;
        Ok(options)
    }

    /// Refuses values that make no sense, as generating would.
    pub fn check(&self) -> Result<()> {
        let refuse = |name, expected: &str, got: f64| Err(Error::argument("generate", name, expected, got));
        if !(self.temperature >= 0.0 && self.temperature.is_finite()) {
            return refuse("temperature", "0 or more", self.temperature);
        }
        if !(0.0..=1.0).contains(&self.top_p) {
            return refuse("top_p", "a share from 0 to 1", self.top_p);
        }
        if !(self.repetition_penalty > 0.0 && self.repetition_penalty.is_finite()) {
            return refuse("repetition_penalty", "a positive number", self.repetition_penalty);
        }
        if self.stop_strings.iter().any(String::is_empty) {
            return Err(Error::argument("generate", "stop_strings", "no empty string", &self.stop_strings));
        }
        Ok(())
    }
}

/// A setting that is a list, or its one item.
fn list<T: DeserializeOwned>(settings: &Settings, key: &str) -> Result<Option<Vec<T>>> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected one of the right type, or a list of them")]
    enum Items<T> {
        One(T),
        Many(Vec<T>),
    }

    Ok(settings.get(key)?.map(|items| match items {
        Items::One(item) => vec![item],
        Items::Many(items) => items,
    }))
}

/// Refuses the settings with which Python would choose other tokens.
fn expect_implemented(settings: &Settings) -> Result<()> {
    let neutral = [
        ("num_beams", 1.0),
        ("typical_p", 1.0),
        ("guidance_scale", 1.0),
        ("min_p", 0.0),
        ("epsilon_cutoff", 0.0),
        ("eta_cutoff", 0.0),
        ("penalty_alpha", 0.0),
        ("no_repeat_ngram_size", 0.0),
        ("min_length", 0.0),
        ("min_new_tokens", 0.0),
    ];
    for (key, value) in neutral {
        if settings.get_or::<f64>(key, value)? != value {
            return Err(settings.unimplemented(key, value));
        }
    }
    for key in ["bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"] {
        settings.expect(key, json!([]))?;
    }
    let unset = ["forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty", "top_h"];
    unset.into_iter().try_for_each(|key| settings.expect(key, ()))
}
