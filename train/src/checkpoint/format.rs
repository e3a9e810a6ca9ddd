//! A checkpoint's bytes: a safetensors file, with all that is not a tensor as JSON in its metadata.
//!
//! It holds no time and no path, so equal runs give equal files.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sinew_layers::Model;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::cpu;

use super::SavedRun;
use crate::optimizer::{Memory, State, state_meta};
use crate::trainer::{Identity, LossScale, Position, Progress};
use crate::{Epoch, Evaluation};

const METADATA_KEY: &str = "sinew-checkpoint";
/// Version 1 lacks master weights, scaled mean squares, the identity's samples and the position's count. Versions 1 and 2
/// hold the frozen weights, and no momentum.
const FORMAT_VERSION: u32 = 3;
/// No run is this long, and counting on from here cannot overflow.
const MAX_STEPS: u64 = 1 << 53;

type Tensors = BTreeMap<String, Tensor>;

#[derive(Deserialize, Serialize)]
pub(crate) struct Header {
    format_version: u32,
    pub(crate) identity: Identity,
    is_finished: bool,
    /// Whether the frozen weights are left out, to be taken from the model that resumes.
    #[serde(default)]
    omits_frozen: bool,
    history: Vec<Scores>,
    /// The number of the best epoch.
    best: Option<usize>,
    position: Position,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    loss_scale: Option<LossScale>,
    steps: u64,
    /// How often each parameter has been updated.
    updates: BTreeMap<String, u64>,
}

#[derive(Deserialize, Serialize)]
struct Scores {
    loss: f64,
    dev_loss: Option<f64>,
    dev_accuracy: Option<f64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    dev_figures: BTreeMap<String, f64>,
}

impl Header {
    /// The bytes of a run that has come this far.
    pub(crate) fn encode(
        identity: &Identity,
        is_finished: bool,
        model: &Model,
        with_frozen: bool,
        memory: &Memory,
        progress: &Progress,
    ) -> Result<Vec<u8>> {
        let (mut tensors, mut updates) = (Tensors::new(), BTreeMap::new());
        let mut put = |part: &str, name: &str, tensor: Option<&Tensor>| {
            tensors.extend(tensor.map(|tensor| (format!("{part}/{name}"), tensor.clone())));
        };
        let frozen = model.frozen_mask();
        let is_kept = |id: usize| with_frozen || !frozen[id];
        for (id, (name, value)) in named_tensors(model).enumerate() {
            put("model", &name, value.filter(|_| is_kept(id)));
            if let Some(state) = memory.states.get(&id) {
                put("mean", &name, state.moments.as_ref().map(|[mean, _]| mean));
                put("mean_square", &name, state.moments.as_ref().map(|[_, mean_square]| mean_square));
                put("velocity", &name, state.velocity.as_ref());
                put("average", &name, state.average.as_ref());
                put("master", &name, state.master.as_ref());
                updates.insert(name, state.updates);
            }
        }
        for (id, (name, value)) in progress.best.iter().flat_map(|(_, best)| named_tensors(best)).enumerate() {
            put("best", &name, value.filter(|_| is_kept(id)));
        }
        let scores = |epoch: &Epoch| Scores {
            loss: epoch.loss,
            dev_loss: epoch.dev.as_ref().map(|dev| dev.loss),
            dev_accuracy: epoch.dev.as_ref().and_then(|dev| dev.accuracy),
            dev_figures: epoch.dev.as_ref().map(|dev| dev.figures.clone()).unwrap_or_default(),
        };
        let header = Self {
            format_version: FORMAT_VERSION,
            identity: identity.clone(),
            is_finished,
            omits_frozen: !with_frozen,
            history: progress.history.iter().map(scores).collect(),
            best: progress.best.as_ref().map(|(epoch, _)| epoch.number),
            position: progress.position,
            loss_scale: progress.loss_scale,
            steps: memory.steps,
            updates,
        };
        let header = serde_json::to_string(&header).map_err(Error::invalid)?;
        sinew_files::to_safetensors_with(&tensors, METADATA_KEY, &header)
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }

        let text = sinew_files::safetensors_metadata(bytes, METADATA_KEY);
        let text =
            text.map_err(|cause| cause.within("this is not a checkpoint, or is damaged"))?.ok_or_else(foreign)?;
        let version = serde_json::from_str::<Version>(&text).map_err(damaged)?.format_version;
        if !(1..=FORMAT_VERSION).contains(&version) {
            let message = format!("the format version is {version}, but this sinew reads 1 to {FORMAT_VERSION}");
            return Err(Error::invalid(message));
        }
        let mut header: Self = serde_json::from_str(&text).map_err(damaged)?;
        if version < 3 {
            header.identity.forget_sources();
        }
        let has_best = header.best.map_or(header.history.is_empty(), |best| (1..=header.history.len()).contains(&best));
        let are_counts = header.updates.values().chain([&header.steps]).all(|&count| count < MAX_STEPS);
        if !has_best || !are_counts || header.position.batches as u64 > header.steps {
            return Err(damaged("its counts of epochs and steps contradict each other"));
        }
        if !header.loss_scale.is_none_or(LossScale::is_valid) {
            return Err(damaged("its loss scale is out of range"));
        }
        Ok(header)
    }

    pub(crate) fn saved_run(&self) -> SavedRun {
        SavedRun {
            epochs: self.history.len(),
            batches: self.position.batches,
            is_finished: self.is_finished,
            settings: self.identity.settings.clone(),
        }
    }

    /// The run in `bytes`, whose header this is. Its model has the layers and the devices of `like`.
    pub(crate) fn decode(&self, bytes: &[u8], like: &Model) -> Result<(Model, Memory, Progress)> {
        let tensors = sinew_files::from_safetensors(bytes, cpu())?;
        let mut memory = Memory { steps: self.steps, ..Memory::default() };
        for (id, (name, value)) in named_tensors(like).enumerate() {
            let Some((&updates, value)) = self.updates.get(&name).zip(value) else { continue };
            let like = state_meta(value);
            let has = |part: &str| tensors.contains_key(&format!("{part}/{name}"));
            let get = |part: &str| fitting(&tensors, part, &name, &like);
            let moments = if has("mean") { Some([get("mean")?, get("mean_square")?]) } else { None };
            let velocity = has("velocity").then(|| get("velocity")).transpose()?;
            let average = has("average").then(|| get("average")).transpose()?;
            let has_master = value.dtype().is_half() && has("master");
            let master = has_master.then(|| get("master")).transpose()?;
            memory.states.insert(id, State { updates, moments, velocity, average, master });
        }
        let epoch = |(number, scores): (usize, &Scores)| {
            let figures = scores.dev_figures.clone();
            let dev = scores.dev_loss.map(|loss| Evaluation { loss, accuracy: scores.dev_accuracy, figures });
            Epoch { number, loss: scores.loss, dev, duration: Duration::ZERO }
        };
        let history: Vec<_> = (1..).zip(&self.history).map(epoch).collect();
        let best = self
            .best
            .map(|number| self.filled(like, &tensors, "best").map(|model| (history[number - 1].clone(), model)));
        let progress =
            Progress { best: best.transpose()?, history, position: self.position, loss_scale: self.loss_scale };
        Ok((self.filled(like, &tensors, "model")?, memory, progress))
    }

    fn filled(&self, like: &Model, tensors: &Tensors, part: &str) -> Result<Model> {
        let mut model = like.clone();
        let slots =
            like.walk().flat_map(|(path, layer)| layer.param_names().map(move |name| (path.clone(), layer, name)));
        for ((path, layer, name), is_frozen) in slots.zip(like.frozen_mask()) {
            let Some(old) = layer.param(name).ok().filter(|_| !(is_frozen && self.omits_frozen)) else { continue };
            model.at_mut(&path)?.set_param(name, fitting(tensors, part, &full_name(&path, name), old.meta())?)?;
        }
        Ok(model)
    }
}

/// Every parameter and piece of state by its path, such as `1.0.W`, in the order of the optimizer's ids.
pub(crate) fn named_tensors(model: &Model) -> impl Iterator<Item = (String, Option<&Tensor>)> {
    let of_layer = |(path, layer): (String, _)| {
        Model::param_names(layer).map(move |name| (full_name(&path, name), layer.param(name).ok()))
    };
    model.walk().flat_map(of_layer)
}

fn full_name(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// The tensor on the device of `like`, whose shape and dtype it must have.
fn fitting(tensors: &Tensors, part: &str, name: &str, like: &Meta) -> Result<Tensor> {
    match tensors.get(&format!("{part}/{name}")) {
        Some(tensor) if tensor.shape() == &like.shape[..] && tensor.dtype() == like.dtype => {
            tensor.to_device(like.device)
        }
        Some(tensor) => Err(damaged(format!("the tensor {part}/{name} is {}, not {like}", tensor.meta()))),
        None => Err(damaged(format!("the tensor {part}/{name} is missing"))),
    }
}

pub(super) fn foreign() -> Error {
    Error::invalid("this is not a checkpoint")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the checkpoint is damaged: {cause}"))
}
