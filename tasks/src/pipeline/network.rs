//! A model with its task, and their place in a saved model.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinew_data::{Classes, Example};
use sinew_registry::prelude::*;
use sinew_registry::{Json, json};

use crate::builtin::{CLASSIFICATION, IMAGES, REGRESSION, TAGGING};
use crate::{Answer, Environment, Output, Task};

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) saved: SavedModel,
    pub(crate) registry: Registry,
    pub(crate) task: Arc<dyn Task>,
    pub(crate) classes: Classes,
}

/// What `preprocessing` holds in `meta.json`.
#[derive(Deserialize, Serialize)]
struct SavedTask {
    /// The config's `[task]`.
    task: Json,
    state: Json,
}

impl Network {
    /// `config` has the `[task]` that built `task`.
    pub(crate) fn new(
        config: Config,
        model: Model,
        task: Box<dyn Task>,
        classes: Classes,
        registry: &Registry,
    ) -> Result<Self> {
        let section = config.get("task").cloned().unwrap_or_default();
        let mut saved = SavedModel::new(config, model);
        saved.labels = classes.names().to_vec();
        saved.preprocessing = json!(SavedTask { task: section, state: task.save()? });
        Ok(Self { saved, registry: registry.clone(), task: task.into(), classes })
    }

    pub(super) fn restore(saved: SavedModel, registry: &Registry) -> Result<Self> {
        let classes = Classes::new(saved.labels.clone());
        let restore = || {
            let SavedTask { task, state } = SavedTask::read(&saved)?;
            let mut task: Box<dyn Task> = registry.build(&Config::from_json(json!({"task": task}))?, "task")?;
            task.load(state, &classes).map(|()| task)
        };
        let task = restore()?;
        Ok(Self { saved, registry: registry.clone(), task: task.into(), classes })
    }

    /// What the task saved.
    #[cfg(feature = "transformers")]
    pub(super) fn task_state(&self) -> &Json {
        &self.saved.preprocessing["state"]
    }

    pub(super) fn inputs(&self, examples: &[&Example]) -> Result<Value> {
        self.task.inputs(examples, self.saved.model.device())
    }

    pub(super) fn run(&self, x: Value) -> Result<Output<'_>> {
        Output::of(&self.saved.model, x, &self.classes)
    }

    pub(crate) fn answer(&self, examples: &[&Example]) -> Result<Vec<Answer>> {
        let answers = self.task.answer(examples, &self.saved.model, &self.classes)?;
        if answers.len() != examples.len() {
            return Err(Error::invalid(format!(
                "the task gave {} answers to {} inputs",
                answers.len(),
                examples.len()
            )));
        }
        Ok(answers)
    }
}

impl SavedTask {
    fn read(saved: &SavedModel) -> Result<Self> {
        let mut state = saved.preprocessing.clone();
        // The first release named no task, only the kind of input beside its state.
        let input = state.as_object_mut().and_then(|state| state.shift_remove("input"));
        let name = match input.as_ref().and_then(Json::as_str) {
            Some("rows") if saved.labels.is_empty() => REGRESSION,
            Some("rows") => CLASSIFICATION,
            Some("sentences") => TAGGING,
            Some("images") => IMAGES,
            _ => {
                let unknown =
                    |_| Error::invalid("this model was saved without a task, so how to read its input is not known");
                return Self::deserialize(state).map_err(unknown);
            }
        };
        Ok(Self { task: json!({"@tasks": name}), state })
    }
}

/// A saved model, or a published one as it would be saved.
pub(super) fn load(source: &Path, environment: &Environment) -> Result<SavedModel> {
    if is_spacy(source) {
        return Err(only_predicts().within(source.display()));
    }
    #[cfg(feature = "transformers")]
    if let Some(network) = crate::transformers::open(source, environment)? {
        return Ok(network.saved);
    }
    #[cfg(feature = "images")]
    if sinew_timm::Pretrained::is_source(source) {
        let pretrained = sinew_timm::Pretrained::load(source, environment.hub(), environment.device)?;
        return of_timm(pretrained, environment);
    }
    SavedModel::load(source, &environment.registry, environment.device)
}

#[cfg(feature = "images")]
pub(super) fn of_timm(pretrained: sinew_timm::Pretrained, environment: &Environment) -> Result<SavedModel> {
    let mut saved = SavedModel::new(environment.registry.fill(&pretrained.config)?, pretrained.model);
    saved.labels = pretrained.labels;
    saved.preprocessing = json!(SavedTask { task: json!({"@tasks": IMAGES}), state: json!(pretrained.preprocessing) });
    Ok(saved)
}

/// Either sign is enough, so that a pipeline that lacks a file is told so.
pub(super) fn is_spacy(folder: &Path) -> bool {
    (folder.join("tokenizer").is_file() || folder.join("vocab").is_dir()) && !folder.join("model.safetensors").exists()
}

pub(super) fn only_predicts() -> Error {
    let lack = if cfg!(feature = "spacy") { "which can only predict" } else { "which needs the feature `spacy`" };
    Error::invalid(format!("this is a spaCy pipeline, {lack}"))
}
