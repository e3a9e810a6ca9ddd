//! A step of training, without tokenizing.

use sinew_registry::losses::{CrossEntropy, Reduction};
use sinew_registry::prelude::*;
use sinew_transformers::{Encoder, Hub, NewHead};

use crate::encoders::ENCODER;
use crate::{Prepared, Workload, texts};

const CLASSES: usize = 5;

pub(crate) const WORKLOADS: &[Workload] = &[("finetune", finetune)];

/// The encoder as a classifier, with its dropout, under AdamW.
fn finetune() -> Result<Prepared> {
    let hub = Hub::from_env();
    let encoder = Encoder::open(ENCODER, NewHead::Classes, &hub)?;
    let processor = encoder.text_processor(&hub)?;
    let tokens = processor.tokenize_all(texts::batch()?.iter().map(String::as_str))?;
    let x = processor.inputs(&tokens, cpu())?;
    let labels = Tensor::from_vec((0..tokens.len()).map(|at| (at % CLASSES) as i64).collect(), [tokens.len()], cpu())?;

    let mut model = encoder.build(&hub)?;
    model.initialize(Init::new().input(&x).output(&labels))?;
    let loss = Loss::from_fn(|logits, ids| CrossEntropy::new().apply(logits.array()?, ids.array()?, Reduction::Mean));
    let mut optimizer = Optimizer::adamw(2e-5);
    let dropout = Key::new(0, cpu())?;
    let step = move || {
        loss.backward(&mut model, &x, &labels, dropout.fold_in(optimizer.steps())?)?;
        optimizer.step(&mut model)
    };
    let count: usize = tokens.iter().map(|text| text.ids.len()).sum();
    Ok(Prepared { step: Box::new(step), quality: vec![("tokens", count as f64)] })
}
