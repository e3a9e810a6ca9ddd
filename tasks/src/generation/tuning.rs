//! Teaches a pretrained language model texts, or the replies of conversations.

use std::collections::BTreeMap;

use serde::Deserialize;
use sinew_data::{Classes, Example, Examples, Source, text};
use sinew_registry::layers::FinalActivation;
use sinew_registry::losses::{Reduction, cross_entropy};
use sinew_registry::prelude::*;
use sinew_registry::{Json, json};
use sinew_transformers::{Decoder, LanguageModel, Targets};

use super::{perplexity, targets};
use crate::{Answer, Outcomes, Output, Score, Settings, Task};

const TASK: &str = "transformers.language_modeling.v1";
const LOSS: &str = "next_token_cross_entropy.v1";

pub(crate) fn register(registry: &mut Registry) {
    register! { registry,
        /// Predicts each token of a text, or of a conversation's replies. It reads up to `max_tokens` at a time.
        TASK(max_tokens: usize = 1024) -> Box<dyn Task> {
            if max_tokens == 0 {
                return Err(Error::argument("language_modeling", "max_tokens", "at least 1", max_tokens));
            }
            Ok(Box::new(LanguageModeling { max_tokens, files: Files::new(), reader: None }))
        }
        /// The mean cross-entropy of the tokens that a language model predicts.
        LOSS() -> Loss {
            let loss = Loss::from_fn(|logits, ids| cross_entropy(logits.array()?, ids.array()?, Reduction::Mean));
            Ok(loss.with_count(|_, ids| Ok(ids.array()?.len())))
        }
    }
}

/// This task, if the config's model is a language model.
pub(crate) fn choose(settings: &Settings) -> Result<Option<&'static str>> {
    Ok(Decoder::source_in(settings.config())?.map(|_| TASK))
}

/// A model that this task trained, ready to generate.
pub(super) fn language_model(saved: SavedModel) -> Result<LanguageModel> {
    let files =
        files_of(&saved)?.ok_or_else(|| Error::invalid("this is no language model; `sinew predict` runs it"))?;
    let mut tuned = LanguageModel::from_files(&files)?;
    tuned.model = saved.model;
    tuned.model.merge_adapters()?;
    Ok(tuned)
}

type Files = BTreeMap<String, String>;

/// Those that a model keeps if this task trained it.
pub(crate) fn files_of(saved: &SavedModel) -> Result<Option<Files>> {
    if saved.preprocessing["task"]["@tasks"] != TASK {
        return Ok(None);
    }
    saved_files(&saved.preprocessing["state"]).map(Some)
}

fn saved_files(state: &Json) -> Result<Files> {
    Files::deserialize(&state["files"]).map_err(|error| Error::invalid(error).within("the task's `files`"))
}

struct LanguageModeling {
    max_tokens: usize,
    /// The tokenizer, the template and the configs, which the saved model keeps.
    files: Files,
    /// What they describe. It has no weights, and only tokenizes.
    reader: Option<LanguageModel>,
}

impl LanguageModeling {
    fn set_files(&mut self, files: Files) -> Result<()> {
        self.reader = Some(LanguageModel::from_files(&files)?);
        self.files = files;
        Ok(())
    }

    fn reader(&self) -> Result<&LanguageModel> {
        self.reader.as_ref().ok_or_else(|| Error::invalid("the task has no tokenizer"))
    }

    fn targets(&self, examples: &[&Example]) -> Result<Vec<Targets>> {
        let context = self.reader()?.context_length();
        let limit = self.max_tokens.min(context);
        let mut all = Vec::new();
        for example in examples {
            let found = targets(self.reader()?, example, limit)?;
            match found.iter().map(|targets| targets.read().len()).max() {
                None => return Err(example.origin.error("there is nothing to predict: the text has no two tokens")),
                Some(count) if count > limit => {
                    let cause = if limit == context { "the model's context" } else { "task.max_tokens" };
                    return Err(example
                        .origin
                        .error(format!("the conversation has {count} tokens, but {cause} is {limit}")));
                }
                Some(_) => all.extend(found),
            }
        }
        Ok(all)
    }

    fn predicted(&self, examples: &[&Example]) -> Result<Tensor> {
        let ids = Vec::from_iter(self.targets(examples)?.iter().flat_map(Targets::predicted).map(i64::from));
        let shape = [ids.len()];
        Tensor::from_vec(ids, shape, cpu())
    }
}

impl Task for LanguageModeling {
    fn describe(&self) -> String {
        "language modeling; it learns each token of a text, and the replies of a conversation".into()
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        let Some(pretrained) = Decoder::source_in(settings.config())? else {
            return Err(settings.error("task", "this task needs a transformers.Decoder.v1 in [model]"));
        };
        self.set_files(LanguageModel::read_files(pretrained, settings.environment().hub())?)?;
        let examples = self.read(source, &Classes::default(), true)?.read_all()?;
        // An example that is too long is found now, and not hours into the run.
        examples.iter().try_for_each(|example| self.targets(&[example]).map(drop))?;
        Ok(examples)
    }

    /// Texts of less than two tokens, such as blank lines, are left out of training and scoring.
    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        let origin = source.origin().clone();
        let reader = self.reader()?.clone();
        let is_idle = move |example: &Example| targets(&reader, example, usize::MAX).is_ok_and(|all| all.is_empty());
        let examples = text::read_texts_or_chats(source)?;
        if !needs_label {
            return Ok(examples);
        }
        Ok(Examples::new(origin, examples.filter(move |example| !example.as_ref().is_ok_and(&is_idle))))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.reader()?.target_inputs(&self.targets(examples)?)?.to_device(device)
    }

    fn truths(&self, examples: &[&Example], _: &Classes) -> Result<Value> {
        self.predicted(examples).map(Value::from)
    }

    fn default_loss(&self, _: Option<FinalActivation>) -> &str {
        LOSS
    }

    /// The perplexity of each example.
    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let logits = output.value.array()?;
        let mut answers = Vec::new();
        let mut first = 0;
        for example in examples {
            let ids = self.predicted(&[example])?.to_device(logits.device())?;
            let loss = cross_entropy(&logits.narrow(0, first, ids.len())?, &ids, Reduction::Mean)?;
            answers.push(Answer::Number(loss.cast(DType::F64)?.item::<f64>()?.exp()));
            first += ids.len();
        }
        Ok(answers)
    }

    fn score(&self, outcomes: Outcomes, _: &Classes) -> Result<Score> {
        let mut total = 0.0;
        let mut count = 0;
        for (example, answer) in outcomes {
            let Answer::Number(perplexity) = answer else { return Err(Error::invalid("expected a perplexity")) };
            let tokens = self.predicted(&[&example])?.len();
            total += perplexity.ln() * tokens as f64;
            count += tokens;
        }
        perplexity(total, count)
    }

    fn is_lower_better(&self, _: &str) -> bool {
        true
    }

    /// Each token's logits are as long as the vocabulary.
    fn batch_size(&self) -> usize {
        2
    }

    fn save(&self) -> Result<Json> {
        Ok(json!({"files": self.files}))
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        self.set_files(saved_files(&state)?)
    }
}
