//! What attention takes beside queries, keys and values.

use crate::{Key, Lengths, Tensor};

/// The options of [`Tensor::attention`].
///
/// Where a sequence has more keys than queries, as after a cached prefix, the queries are its last steps. That is what
/// [`causal`](Self::causal) and [`window`](Self::window) go by.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AttentionOptions {
    pub(super) scale: Option<f64>,
    pub(super) causal: bool,
    pub(super) window: Option<usize>,
    pub(super) lengths: Option<Lengths>,
    pub(super) key_lengths: Option<Lengths>,
    pub(super) bias: Option<Tensor>,
    pub(super) mask: Option<Tensor>,
    pub(super) dropout: Option<(f64, Key)>,
    pub(super) allows_int16: bool,
}

impl AttentionOptions {
    /// Every query sees every key, and the scale is `1 / √width`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the factor of the dot products.
    pub fn scale(self, scale: impl Into<Option<f64>>) -> Self {
        Self { scale: scale.into(), ..self }
    }

    /// Hides the keys that come after the query.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Hides the keys that are more than `distance` steps before or after the query. A causal query then sees
    /// `distance + 1` keys, its own included.
    pub fn window(self, distance: impl Into<Option<usize>>) -> Self {
        Self { window: distance.into(), ..self }
    }

    /// Cuts the time axis into sequences that don't see each other, as in a [`Ragged`](crate::Ragged).
    pub fn lengths(self, lengths: &Lengths) -> Self {
        Self { lengths: Some(lengths.clone()), ..self }
    }

    /// The lengths of the keys and values, where they differ from the queries' [`lengths`](Self::lengths).
    pub fn key_lengths(self, lengths: &Lengths) -> Self {
        Self { key_lengths: Some(lengths.clone()), ..self }
    }

    /// Adds to the scaled dot products. It broadcasts to `[…, heads, queries, keys]`, and `-inf` hides a key.
    ///
    /// With [`lengths`](Self::lengths), it covers at least the longest sequence, and each uses its top left corner.
    pub fn bias(self, bias: &Tensor) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    /// Hides the keys where `mask` is false. It is shaped like a [`bias`](Self::bias).
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Zeroes each attention weight with probability `rate`, and divides the others by `1 - rate`.
    pub fn dropout(self, rate: f64, key: &Key) -> Self {
        Self { dropout: Some((rate, key.clone())), ..self }
    }

    /// Lets a kernel round the factors of both products to 16-bit integers, which x86 multiplies twice as fast.
    ///
    /// Each number keeps 12 bits or so of the largest among its neighbours, hidden ones included. That suits a model whose
    /// activations are rounded to 8 bits anyway. Gradients are computed without the rounding.
    pub fn allow_int16(self, allows_int16: bool) -> Self {
        Self { allows_int16, ..self }
    }
}
