//! Tensors, parameters and checkpoints.

use std::time::Duration;

use sinew_files::{from_npy, from_safetensors, to_npy};
use sinew_registry::layers::*;
use sinew_registry::prelude::*;
use sinew_registry::train::Checkpoint;

use super::{REGISTRY, Target, halves, pick};
use crate::scratch;
use crate::seeds::{Seeds, file, picking};

pub(super) const NPY: Target = Target { name: "npy", seeds: arrays, run: npy };
pub(super) const THINC: Target = Target { name: "thinc", seeds: thinc_models, run: thinc };
pub(super) const SAFETENSORS: Target = Target { name: "safetensors", seeds: own_files, run: safetensors };

fn npy(input: &[u8]) -> Result<()> {
    let saved = to_npy(&from_npy(input, cpu())?).unwrap();
    assert_eq!(to_npy(&from_npy(&saved, cpu()).unwrap()).unwrap(), saved);
    Ok(())
}

fn arrays() -> Seeds {
    let of_dtype = |&dtype| [&[][..], &[0], &[2, 3]].map(|shape| to_npy(&Tensor::ones(shape, dtype, cpu())?));
    let header = b"{\"descr\": \">i4\", 'fortran_order': True, 'shape': (1L, 2L), }\n";
    let other = [&b"\x93NUMPY\x02\0"[..], &(header.len() as u32).to_le_bytes(), header, &[1; 8]].concat();
    DType::ALL.iter().flat_map(of_dtype).flatten().chain([other]).collect()
}

thread_local! {
    /// Models that are not initialized, each with an input.
    static MODELS: Vec<(Model, Value)> = models().unwrap();
}

fn models() -> Result<Vec<(Model, Value)>> {
    let words = with_array(chain((hash_embed(2, 5, None).column(0), maxout(4, 2).normalize(true).dropout(0.1))));
    let text = chain((strings2arrays(), list2ragged(), words, parametric_attention_with(None, noop()), reduce_sum()));
    let build = |config: &[u8]| REGISTRY.with(|registry| registry.build(&super::text(config)?.parse()?, "model"));
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, cpu());
    Ok(vec![
        (chain((text, softmax(2))), vec![vec!["a", "tendon"], vec!["pulls"]].into()),
        (chain((expand_window(1), softmax(2))), ones(&[2, 2])?.into()),
        (
            build(b"[model]\n@layers = with_padded.v1\n[model.layer]\n@layers = LSTM.v1\nnO = 2")?,
            vec![ones(&[2, 1])?].into(),
        ),
        (build(&file("registry/tests/fixtures/int8-v1/config.cfg"))?, ones(&[1, 3, 8, 8])?.into()),
    ])
}

/// Loads the model that `choice` picks, and runs it.
fn load(choice: usize, bytes: &[u8], load: fn(&mut Model, &[u8]) -> Result<()>) -> Result<()> {
    let (mut model, input) = MODELS.with(|models| models[choice].clone());
    load(&mut model, bytes)?;
    model.predict::<Value>(input).map(drop)
}

fn saved(save: fn(&Model) -> Result<Vec<u8>>) -> impl Iterator<Item = (usize, Vec<u8>)> {
    models().unwrap().into_iter().take(3).enumerate().map(move |(choice, (mut model, input))| {
        model.initialize(Init::new().input(input)).unwrap();
        (choice, save(&model).unwrap())
    })
}

fn thinc(input: &[u8]) -> Result<()> {
    let (choice, bytes) = pick(input, 3);
    load(choice, bytes, Model::load_thinc_bytes)
}

fn thinc_models() -> Seeds {
    saved(Model::to_thinc_bytes).map(|(choice, bytes)| picking(choice, &bytes)).collect()
}

/// A zero byte ends the header, whose length is worked out here, so that a change to its text still gives a file.
fn safetensors(input: &[u8]) -> Result<()> {
    let (choice, input) = pick(input, 6);
    let (header, data) = halves(input);
    let bytes = [&(header.len() as u64).to_le_bytes(), header, data].concat();
    match choice {
        4 => train(Checkpoint::new(scratch("checkpoint", &bytes)).with_resume(true), false),
        5 => from_safetensors(input, cpu()).or_else(|_| from_safetensors(&bytes, cpu())).map(drop),
        _ => load(choice, &bytes, Model::load_bytes),
    }
}

/// Stops after the first step, or if it `is_seed` in the second epoch.
fn train(checkpoint: Checkpoint, is_seed: bool) -> Result<()> {
    let data = (Tensor::new([[-1.0f32], [1.0]], cpu())?, Tensor::new([0i64, 1], cpu())?);
    let (mut model, mut events): (Model, _) = (softmax(2).inputs(1).into(), 0);
    model.initialize(Init::new())?;
    let checkpoint = if is_seed { checkpoint.with_interval(Duration::ZERO) } else { checkpoint };
    let trainer =
        Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.1)).with_batch_size(1).with_patience(3);
    let stop = |_: _| {
        events += 1;
        if is_seed && events < 5 { Ok(()) } else { Err(Error::invalid("stopped")) }
    };
    trainer.with_epochs(4).with_checkpoint(checkpoint).fit_with(&mut model, &data, Some(&data), stop).map(drop)
}

fn own_files() -> Seeds {
    let path = scratch("checkpoint", &[]);
    std::fs::remove_file(&path).unwrap();
    train(Checkpoint::new(&path), true).unwrap_err();
    let others = [
        (3, file("registry/tests/fixtures/int8-v1/model.safetensors")),
        (4, std::fs::read(path).unwrap()),
        (5, file("registry/tests/fixtures/saved-v1/model.safetensors")),
    ];
    let seed = |(choice, bytes): (usize, Vec<u8>)| {
        let (length, rest) = bytes.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
        picking(choice, &[header, &[0], data].concat())
    };
    saved(Model::to_bytes).chain(others).map(seed).collect()
}
