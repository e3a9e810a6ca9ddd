//! Whole training steps: forward, cross-entropy, backward and Adam.

use sinew_layers::{
    Init, Model, Value, chain, clone, concatenate, expand_window, hash_embed, maxout, relu, residual, softmax,
    with_array,
};
use sinew_ops_core::{DType, Ragged, Result};
use sinew_train::{CategoricalCrossentropy, Loss, Optimizer};

use super::sequences::{WORDS, sentences};
use super::{Cost, Inputs, Step, Workload, step};

/// A step has three products for each weight. The first layer of the MLP lacks the gradient of its input.
const MLP_FLOPS: usize = 2 * 128 * (2 * 784 * 512 + 3 * 512 * (512 + 10));
/// Nominal, since maxout's gradients skip the pieces that lost.
const TAGGER_FLOPS: usize = 2 * WORDS * 3 * (288 * (384 + 4 * 288) + 96 * 17);

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("mlp_train", mlp_train).target(1.5).cost(Cost::Flops(MLP_FLOPS)),
    Workload::new("tagger_train", tagger_train).target(2.5).cost(Cost::NominalFlops(TAGGER_FLOPS)),
];

fn mlp_train(inputs: &Inputs) -> Result<Step> {
    let (x, labels) = (inputs.batch(&[128, 784])?, inputs.key()?.integers(10, [128 * inputs.scale])?);
    training_step(inputs, chain((relu(512), relu(512), softmax(10))), x.into(), labels.into())
}

/// The windows see a ragged batch, so they stay inside their sentences.
fn tagger_train(inputs: &Inputs) -> Result<Step> {
    let lengths = sentences(inputs)?;
    let ids = inputs.key()?.integers(20_000, [lengths.total(), 4])?.cast(DType::U64)?;
    let labels = inputs.key()?.integers(17, [lengths.total()])?;
    let table = |column: u32, rows| hash_embed(96, rows, column + 1).column(column as isize);
    let tables = concatenate((table(0, 5000), table(1, 1000), table(2, 2500), table(3, 2500)));
    let mix = || maxout(96, 3).normalize(true);
    let model = chain((
        with_array(chain((tables, mix()))),
        clone(residual(chain((expand_window(1), with_array(mix())))), 4),
        with_array(softmax(17)),
    ));
    let (x, labels) = (Ragged::from_parts(ids, lengths.clone())?, Ragged::from_parts(labels, lengths)?);
    training_step(inputs, model, x.into(), labels.into())
}

fn training_step(inputs: &Inputs, mut model: Model, x: Value, labels: Value) -> Result<Step> {
    model.initialize(Init::new().input(&x))?;
    let loss: Loss =
        if x.ragged().is_ok() { CategoricalCrossentropy::over_sequences() } else { CategoricalCrossentropy::new() }
            .into();
    let (mut adam, key) = (Optimizer::adam(0.001).with_averages(false).with_grad_clip(0.0), inputs.key()?);
    step(move || {
        let value = loss.backward(&mut model, &x, &labels, key.clone())?;
        adam.step(&mut model).map(|()| value)
    })
}
