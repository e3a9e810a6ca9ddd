//! One vector from those of a text's tokens.

use serde::Deserialize;
use sinew_registry::prelude::*;

use crate::folder::Settings;

/// The results of several modes lie side by side.
pub(super) struct Pooling {
    modes: Vec<Mode>,
    includes_prompt: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Cls,
    Max,
    Mean,
    #[serde(rename = "mean_sqrt_len_tokens")]
    MeanSqrtLength,
    WeightedMean,
    LastToken,
}

/// Older folders have a flag for each mode. This is the order of their results.
const FLAGS: [(&str, Mode); 6] = [
    ("pooling_mode_cls_token", Mode::Cls),
    ("pooling_mode_max_tokens", Mode::Max),
    ("pooling_mode_mean_tokens", Mode::Mean),
    ("pooling_mode_mean_sqrt_len_tokens", Mode::MeanSqrtLength),
    ("pooling_mode_weightedmean_tokens", Mode::WeightedMean),
    ("pooling_mode_lasttoken", Mode::LastToken),
];

impl Pooling {
    pub(super) fn mean() -> Self {
        Self { modes: vec![Mode::Mean], includes_prompt: true }
    }

    pub(super) fn read(config: &Settings) -> Result<Self> {
        let mut modes = Vec::new();
        if config.get::<String>("pooling_mode").is_ok() {
            modes.extend(config.get::<Mode>("pooling_mode")?);
        } else {
            modes = config.require("pooling_mode")?;
        }
        for (flag, mode) in FLAGS {
            if !config.has("pooling_mode") && config.get_or(flag, false)? {
                modes.push(mode);
            }
        }
        if modes.is_empty() {
            modes.push(Mode::Mean);
        }
        Ok(Self { modes, includes_prompt: config.get_or("include_prompt", true)? })
    }

    pub(super) fn width(&self, token_width: usize) -> usize {
        self.modes.len() * token_width
    }

    /// Each sequence of `tokens` starts with `prompt_length` that stand for a prompt.
    pub(super) fn apply(&self, tokens: &Ragged, prompt_length: usize) -> Result<Tensor> {
        let skipped = if self.includes_prompt { 0 } else { prompt_length };
        let tokens = without_first(tokens, skipped)?;
        let pooled = self.modes.iter().map(|mode| mode.apply(&tokens, skipped)).collect::<Result<Vec<_>>>()?;
        Tensor::concat(&pooled, 1)
    }
}

impl Mode {
    fn apply(self, tokens: &Ragged, skipped: usize) -> Result<Tensor> {
        let rows = tokens.data();
        let as_column = |numbers: Tensor| numbers.cast(rows.dtype())?.unsqueeze(1);
        match self {
            Self::Cls => tokens.reduce_first(),
            Self::Max => Ok(tokens.reduce_max()?.0),
            Self::Mean => tokens.reduce_mean(),
            Self::LastToken => tokens.reduce_last(),
            Self::MeanSqrtLength => {
                tokens.reduce_sum()?.div(&as_column(tokens.lengths().to_tensor(rows.device())?)?.sqrt()?)
            }
            Self::WeightedMean => {
                let weights = as_column(tokens.lengths().positions(rows.device())?.add(skipped as i64 + 1)?)?;
                tokens.with_data(rows.mul(&weights)?)?.reduce_sum()?.div(&tokens.with_data(weights)?.reduce_sum()?)
            }
        }
    }
}

fn without_first(tokens: &Ragged, count: usize) -> Result<Ragged> {
    if count == 0 {
        return Ok(tokens.clone());
    }
    let kept: Vec<_> = tokens.lengths().ranges().flat_map(|rows| rows.skip(count)).map(|row| row as i64).collect();
    let lengths: Vec<_> = tokens.lengths().iter().map(|length| length.saturating_sub(count)).collect();
    let shape = [kept.len()];
    Ragged::new(tokens.data().take(&Tensor::from_vec(kept, shape, tokens.data().device())?, 0)?, lengths)
}
