//! The low-rank adapter of one linear map.
//!
//! It is two more parameters and three attributes of that layer, so the tree and its paths stay as they are.

use sinew_ops_core::Tensor;

use super::{Model, ShapeRule, put};
use crate::{Epilogue, Initializer, Pass, Result};

const DOWN: &str = "lora_A";
const UP: &str = "lora_B";
const RANK: &str = "lora_rank";
const ALPHA: &str = "lora_alpha";
const DROPOUT: &str = "lora_dropout";

/// # Adapters
impl Model {
    /// Whether [`Lora`](crate::Lora) has given this very layer an adapter.
    pub fn has_adapter(&self) -> bool {
        self.slots.iter().any(|slot| slot.name == DOWN)
    }

    /// This layer with the adapter of `other`, if that has one. It is for a layer that takes the place of `other`, such
    /// as its int8 form.
    #[must_use]
    pub fn with_adapter_of(mut self, other: &Self) -> Self {
        self.remove_adapter();
        self.slots.extend(other.slots.iter().filter(|slot| is_parameter(&slot.name)).cloned());
        self.attrs.extend(other.attrs.iter().filter(|(name, _)| is_attribute(name)).cloned());
        self
    }

    pub(super) fn add_adapter(&mut self, rank: usize, alpha: f64, dropout: f64) {
        let down = ShapeRule::from_fn(move |layer| Ok(vec![rank, layer.dim("nI")?]));
        let up = ShapeRule::from_fn(move |layer| Ok(vec![layer.dim("nO")?, rank]));
        // PyTorch's default for a linear layer, which PEFT keeps.
        let random = Initializer::from_fn(|key, shape, dtype| {
            let limit = (shape[1].max(1) as f64).sqrt().recip();
            Initializer::uniform(-limit, limit).draw(key, shape, dtype)
        });
        *self = self.clone().with_param(DOWN, down, random).with_param(UP, up, Initializer::zeros());
        self.slots.iter_mut().filter(|slot| is_parameter(&slot.name)).for_each(|slot| slot.frozen = false);
        put(&mut self.attrs, RANK.into(), rank.into());
        put(&mut self.attrs, ALPHA.into(), alpha.into());
        put(&mut self.attrs, DROPOUT.into(), dropout.into());
    }

    /// Adds the adapter to `W`, which must not be tied, and removes it.
    pub(super) fn merge_adapter(&mut self) -> Result<()> {
        let update = self.param(UP)?.widen()?.matmul(&self.param(DOWN)?.widen()?)?.mul(self.adapter_scale()?)?;
        self.remove_adapter();
        *self = self.layer.dequantized(self)?;
        let weight = self.param("W")?;
        self.set_param("W", weight.widen()?.add(&update)?.cast(weight.dtype())?)
    }

    fn remove_adapter(&mut self) {
        self.slots.retain(|slot| !is_parameter(&slot.name));
        self.attrs.retain(|(name, _)| !is_attribute(name));
    }

    fn adapter_scale(&self) -> Result<f64> {
        Ok(self.attr::<f64>(ALPHA)? / self.attr::<usize>(RANK)? as f64)
    }
}

fn is_parameter(name: &str) -> bool {
    [DOWN, UP].contains(&name)
}

fn is_attribute(name: &str) -> bool {
    [RANK, ALPHA, DROPOUT].contains(&name)
}

impl Pass<'_> {
    /// What a layer that [takes an adapter](crate::Layer::takes_adapter) adds to `x · Wᵀ + b` before its activation:
    /// the adapter's output, if there is one, and `residual`. The sum serves as the residual of an [`Epilogue`].
    pub fn adapter_output(&self, x: &Tensor, residual: Option<&Tensor>) -> Result<Option<Tensor>> {
        let layer = self.model();
        let Some(down) = layer.slots.iter().find(|slot| slot.name == DOWN) else { return Ok(residual.cloned()) };
        // An adapter trains even in a frozen layer.
        let rate = if self.has_key() && !down.frozen { layer.attr(DROPOUT)? } else { 0.0 };
        let x = if rate == 0.0 { x.clone() } else { x.dropout(rate, &self.key()?)? };
        let narrow = x.linear(self.param(DOWN)?, None)?.mul(layer.adapter_scale()?)?;
        narrow.linear_with(self.param(UP)?, Epilogue::new().residual(residual)).map(Some)
    }
}
