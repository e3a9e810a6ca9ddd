//! What a checkpoint leaves out.

use std::fs;
use std::path::Path;

use sinew_layers::{Init, Model, batch_norm, chain, linear, softmax};
use sinew_ops_core::Result;
use sinew_ops_cpu::cpu;
use sinew_testkit::assert_error;
use sinew_train::{CategoricalCrossentropy, Checkpoint, Optimizer, Trainer};

use crate::samples::{distance, grid, initialized};
use crate::threads::job;

/// A frozen base, and then a batch norm whose statistics move although its parameters don't.
fn model(seed: u64, source: &str) -> Model {
    let mut base = chain((linear(4).inputs(3), batch_norm(4))).with_attr("timm_source", source);
    base.freeze();
    let mut model = initialized(chain((base, batch_norm(4), softmax(3).inputs(4))), Init::new().seed(seed));
    ["1.G", "1.b", "1.mean"].iter().for_each(|path| model.freeze_param(path).unwrap());
    model
}

fn trainer(path: &Path, epochs: usize) -> Trainer {
    let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_batch_size(8);
    trainer.with_epochs(epochs).with_checkpoint(Checkpoint::new(path).with_resume(true))
}

fn fit(mut trainer: Trainer, mut model: Model) -> Result<Model> {
    // The better it learns, the worse it does on these, so the best epoch is not the last.
    let dev = (grid(16).0.neg()?, grid(16).1);
    trainer.fit(&mut model, &grid(16), Some(&dev)).map(|_| model)
}

fn has_text(path: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text)
}

#[test]
fn a_checkpoint_holds_only_what_trains() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [whole, cut] = ["whole", "cut"].map(|name| folder.path().join(name));
    let expected = fit(trainer(&whole, 4), model(0, "/home/ada/resnet"))?;
    let tensors = sinew_files::from_safetensors(&fs::read(&whole).unwrap(), cpu())?;
    for part in ["model/", "best/"] {
        let names = Vec::from_iter(tensors.keys().filter_map(|name| name.strip_prefix(part)));
        assert_eq!(names, ["1.mean", "1.variance", "2.W", "2.b"]);
    }
    assert!(!has_text(&whole, "/home/ada"));

    fit(trainer(&cut, 2), model(0, "/home/ada/resnet"))?;
    assert_error(fit(trainer(&cut, 4), model(1, "/home/ada/resnet")), "the fingerprint of the frozen weights is");
    let resumed = fit(trainer(&cut, 4), model(0, "/moved"))?;
    assert_eq!(distance(&resumed, &expected), 0.0);
    assert!(fs::read(&cut).unwrap() == fs::read(&whole).unwrap());
    Ok(())
}

#[test]
fn all_ranks_take_the_frozen_weights_of_the_first() {
    let folder = tempfile::tempdir().unwrap();
    for epochs in [1, 2] {
        let bytes = job(2, |ranks| {
            let start = model(ranks.rank() as u64, "");
            fit(trainer(&folder.path().join("run"), epochs).with_ranks(ranks), start).unwrap().to_bytes().unwrap()
        });
        assert!(bytes[0] == bytes[1]);
    }
}

#[test]
fn the_second_format_keeps_its_frozen_weights_and_loses_its_source() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::write(&path, include_bytes!("../fixtures/checkpoint-frozen-v2.safetensors")).unwrap();
    assert!(has_text(&path, "/home/ada/resnet"));
    // It began with seed 0, whose frozen weights only the file has now.
    for epochs in [2, 3] {
        let resumed = fit(trainer(&path, epochs), model(1, "/home/ada/resnet"))?;
        let whole = fit(trainer(&path, epochs).with_checkpoint(None), model(0, ""))?;
        assert!(distance(&resumed, &whole) < 1e-4 && !has_text(&path, "/home/ada"));
    }
    Ok(())
}
