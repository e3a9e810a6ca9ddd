//! Low-rank adaptation of a whole model: choosing its adapters, and merging them.

use super::{Model, Place};
use crate::{Error, PathPattern, Result, Role};

/// Low-rank adaptation (LoRA): a model's parameters are frozen, and chosen linear maps learn a small update.
///
/// Such a map computes `x · Wᵀ + b + alpha / rank · dropout(x) · Aᵀ · Bᵀ` before its activation, as in PEFT. `A` and `B`
/// are its parameters `lora_A` and `lora_B`. `B` starts at zero, so the model's output is at first what it was.
///
/// ```
/// use sinew_layers::{Init, Lora, chain, linear, relu};
///
/// let mut model = chain((relu(64).inputs(64).named("hidden"), linear(3).inputs(64).named("head")));
/// model.initialize(Init::new())?;
///
/// Lora::new(["hidden"]).rank(4).train(["head"]).apply(&mut model)?;
/// model.initialize(Init::new())?;
/// assert_eq!(model.parameter_paths(), ["0.lora_A", "0.lora_B", "1.W", "1.b"]);
/// # Ok::<(), sinew_layers::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Lora {
    targets: Vec<String>,
    train: Vec<String>,
    rank: usize,
    alpha: f64,
    dropout: f64,
}

impl Lora {
    /// Adapters for the linear maps whose weights match any of these [patterns](PathPattern), such as `"query"`.
    pub fn new(targets: impl IntoIterator<Item: Into<String>>) -> Self {
        let targets = targets.into_iter().map(Into::into).collect();
        Self { targets, train: Vec::new(), rank: 8, alpha: 8.0, dropout: 0.0 }
    }

    /// The number of rows of `A`. The default is 8.
    pub fn rank(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    /// The update is multiplied by `alpha / rank`. The default is 8, whatever the rank.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// In training, drops this share of each adapter's input. The default is none.
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }

    /// Trains the parameters that match these patterns in full, such as those of a new head. A map whose weight is
    /// among them gets no adapter.
    pub fn train(self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { train: patterns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds the adapters and freezes the rest. [`initialize`](Model::initialize) then draws them, or loading fills them.
    ///
    /// A pattern that matches nothing is an error, after which the model is as it was. So is a new layer among trained
    /// ones that would be frozen before it has any weights.
    pub fn apply(&self, model: &mut Model) -> Result<()> {
        self.check()?;
        if model.walk().any(|(_, layer)| layer.has_adapter()) {
            return Err(Error::invalid("lora: the model has adapters already; merge them first"));
        }
        let (parameters, maps) = (parameters(model), linear_maps(model));
        let mut trained = Vec::new();
        for place in matching(&parameters, &self.train, "train", "parameter")? {
            trained.push(model.holder(place)?);
        }
        let is_trained = |place: &Place| model.holder(place.clone()).is_ok_and(|holder| trained.contains(&holder));
        expect_values(model, parameters.iter().filter(|(_, place)| !is_trained(place)))?;
        let maps: Vec<_> = maps.into_iter().filter(|(_, weight)| !is_trained(weight)).collect();
        let targets = matching(&maps, &self.targets, "targets", "frozen linear map")?;

        let mut adapted = model.clone();
        // Layers are not frozen whole, so their dropout goes on. But running statistics belong to the base model.
        for (_, place) in &parameters {
            if !is_trained(place) && matches!(model.follow(&place.route).role(), Role::BatchNorm { .. }) {
                adapted.follow_mut(&place.route).freeze();
            }
        }
        for (_, place) in &parameters {
            adapted.slot_at_mut(place).set_frozen(!is_trained(place));
        }
        // Quantized weights are state. Once they are frozen, checkpoints leave them out.
        for (_, weight) in &maps {
            let slots = &mut adapted.follow_mut(&weight.route).slots;
            slots.iter_mut().filter(|slot| !slot.trainable).for_each(|slot| slot.set_frozen(true));
        }
        for weight in targets {
            adapted.follow_mut(&weight.route).add_adapter(self.rank, self.alpha, self.dropout);
        }
        *model = adapted;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if self.targets.is_empty() {
            return Err(Error::argument("lora", "targets", "at least one pattern", &self.targets));
        }
        if self.rank == 0 {
            return Err(Error::argument("lora", "rank", "at least 1", self.rank));
        }
        if !(self.alpha.is_finite() && self.alpha > 0.0) {
            return Err(Error::argument("lora", "alpha", "a positive number", self.alpha));
        }
        if !(0.0..1.0).contains(&self.dropout) {
            return Err(Error::argument("lora", "dropout", "a rate from 0 to below 1", self.dropout));
        }
        Ok(())
    }
}

/// A parameter's named path, and its place.
type Named = (String, Place);

fn parameters(model: &Model) -> Vec<Named> {
    model.named_places().into_iter().filter(|(_, place)| model.slot_at(place).trainable).collect()
}

/// The weight of each layer that can take an adapter.
fn linear_maps(model: &Model) -> Vec<Named> {
    let is_map = |place: &Place| model.follow(&place.route).layer.takes_adapter() && model.slot_at(place).name == "W";
    model.named_places().into_iter().filter(|(_, place)| is_map(place)).collect()
}

/// Those of `all` that any of the `patterns` matches.
fn matching(all: &[Named], patterns: &[String], argument: &str, kind: &str) -> Result<Vec<Place>> {
    let patterns = patterns.iter().map(|pattern| pattern.parse()).collect::<Result<Vec<PathPattern>>>();
    let patterns = patterns.map_err(|error| error.within(format_args!("lora: `{argument}`")))?;
    for pattern in &patterns {
        let found = pattern.expect_match(all.iter().map(|(path, _)| path.as_str()), kind);
        found.map_err(|error| error.within(format_args!("lora: `{argument}`")))?;
    }
    let chosen = all.iter().filter(|(path, _)| patterns.iter().any(|pattern| pattern.matches(path)));
    Ok(chosen.map(|(_, place)| place.clone()).collect())
}

/// A model without any values is waiting to be loaded. In any other, a frozen parameter without one would stay as it is
/// drawn, and a head of zeros would let no gradient through.
fn expect_values<'a>(model: &Model, mut frozen: impl Iterator<Item = &'a Named>) -> Result<()> {
    let is_blank = |place: &Place| model.slot_at(place).value.is_none() && model.slot_at(place).alias_of.is_none();
    match frozen.find(|(_, place)| is_blank(place)) {
        Some((path, _)) if model.param_count() > 0 => Err(Error::invalid(format!(
            "lora: `{path}` has no weights yet and would never train; name its layer in `train`"
        ))),
        _ => Ok(()),
    }
}

/// # Merging adapters
impl Model {
    /// Adds each adapter of [`Lora`] to its layer's weight and removes it, and unfreezes the model. The output stays
    /// the same, and the parameters have the paths of the model that was adapted.
    ///
    /// An int8 weight becomes floats, since rounding it again would lose much of the update. A [tied](Self::tie) weight
    /// is untied. A model without adapters doesn't change, and after an error none does.
    pub fn merge_adapters(&mut self) -> Result<()> {
        let mut routes = self.routes();
        routes.retain(|route| self.follow(route).has_adapter());
        if routes.is_empty() {
            return Ok(());
        }
        let mut merged = self.clone();
        let changes = |place: &Place| routes.contains(&place.route) && self.slot_at(place).name == "W";
        for tie in self.ties().iter().filter(|tie| changes(&tie.alias) || changes(&tie.owner)) {
            merged.release(&tie.alias, self.slot_at(&tie.owner).value.clone());
        }
        for route in &routes {
            merged.follow_mut(route).merge_adapter().map_err(|error| self.locate(route, error))?;
        }
        merged.unfreeze();
        *self = merged;
        Ok(())
    }
}
