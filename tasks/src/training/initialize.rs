//! Sizes a model for its data.

use sinew_data::{Classes, Example};
use sinew_registry::ErrorKind;
use sinew_registry::prelude::*;

use super::corpus::Corpus;
use crate::output::as_matrix;
use crate::{Output, Settings, Task};

/// Initializes `model` from the first examples, and checks that the task can decode its output.
///
/// If the model has more outputs than there are classes, the corpus gains a name for each.
pub(super) fn initialize(model: &mut Model, task: &dyn Task, corpus: &mut Corpus, settings: &Settings) -> Result<()> {
    let sample: Vec<&Example> = corpus.train.examples.iter().take(2).collect();
    let device = settings.environment().device;
    let needed = if corpus.is_binary { 1 } else { corpus.classes.len() };
    let x = task.inputs(&sample, device)?;
    let mut y = corpus.truths(task, &sample)?.to_device(device)?;
    if needed > 0 {
        y = y.map(|ids| Tensor::zeros([ids.size(0)?, needed], DType::F32, device))?;
    }
    let blame = |error: Error| match error.kind() {
        ErrorKind::OutOfMemory { .. } => error,
        _ if needed == 0 => settings.error("model", error),
        _ if corpus.is_binary => {
            settings.error("model", format!("{error} (a sigmoid needs one output for two classes)"))
        }
        _ => settings.error("model", format!("{error} (the data has {needed} classes)")),
    };
    let init = Init::new().input(&x).output(y).seed(settings.get("training.seed")?).device(device);
    model.initialize(init).map_err(blame)?;

    let outputs = if needed > 0 { as_matrix(&model.predict(&x).map_err(blame)?).map_err(blame)?.size(1)? } else { 0 };
    if outputs < needed {
        return Err(settings.error("model", format!("there are {outputs} outputs, but the data has {needed} classes")));
    }
    if outputs > needed && corpus.is_binary {
        return Err(
            settings.error("model", format!("a sigmoid needs one output for two classes, but there are {outputs}"))
        );
    }
    if outputs > needed {
        log::warn!("the model has {outputs} outputs, but the data has {needed} classes");
        let unused = (needed..outputs).map(|output| format!("(unused output {output})"));
        corpus.classes = Classes::new(corpus.classes.names().iter().cloned().chain(unused).collect());
    }
    let decoded = Output::of(model, x, &corpus.classes).and_then(|output| task.decode(&sample, &output));
    decoded.map(drop).map_err(|error| settings.error("model", error))
}
