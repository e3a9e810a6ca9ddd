//! Whole models on a GPU.

use std::fs;

use sinew_registry::ops_cuda::Cuda;
use sinew_registry::prelude::*;
use sinew_registry::train::{Dataset, Event};
use sinew_testkit::{assert_close, in_own_process};

fn gpu() -> Device {
    sinew_registry::device("cuda").unwrap()
}

fn example(name: &str) -> Config {
    let path = format!("{}/../examples/{name}.cfg", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap().parse().unwrap()
}

fn key() -> Key {
    Key::new(0, cpu()).unwrap()
}

fn images() -> (Tensor, Tensor) {
    (key().normal([6, 1, 8, 8], DType::F32).unwrap(), key().integers(10, [6]).unwrap())
}

fn initialized(config: &Config, data: &dyn Dataset, device: Device) -> Model {
    let mut model: Model = Registry::new().build(config, "model").unwrap();
    let (x, y) = data.batch(&[0, 1, 2, 3, 4, 5], device).unwrap();
    model.initialize(Init::new().input(x).output(y).device(device)).unwrap();
    model
}

/// The uploads and downloads of the last of three steps. In go inputs and labels; out come the loss and an error flag.
fn copies_in_a_step(config: &Config, data: &dyn Dataset) -> (usize, usize) {
    let (registry, mut model, mut counts) = (Registry::new(), initialized(config, data, gpu()), Vec::new());
    let (loss, optimizer): (Loss, _) =
        (registry.build(config, "loss").unwrap(), registry.build(config, "optimizer").unwrap());
    let count = |event| {
        counts.extend(matches!(event, Event::Step { .. }).then(|| Cuda::of(gpu()).unwrap().usage()));
        Ok(())
    };
    Trainer::new(loss, optimizer).with_epochs(1).with_batch_size(2.0).fit_with(&mut model, data, None, count).unwrap();
    (counts[2].uploads - counts[1].uploads, counts[2].downloads - counts[1].downloads)
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_the_cnn_copies_the_batch_in_and_the_loss_out() {
    in_own_process(&[], || assert_eq!(copies_in_a_step(&example("fashion-cnn"), &images()), (2, 2)));
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_the_tagger_copies_the_batch_in_and_the_loss_out() {
    let sentence = |words| (key().bits([words, 4], DType::U64).unwrap(), key().integers(17, [words]).unwrap());
    let sentences: (Vec<_>, Vec<_>) = [3, 1, 4, 2, 5, 2].into_iter().map(sentence).unzip();
    in_own_process(&[], || assert_eq!(copies_in_a_step(&example("tagger"), &sentences), (2, 2)));
}

#[test]
#[ignore = "needs a GPU"]
fn a_model_moves_with_one_call_and_saves_the_same_bytes() {
    let (config, folder, data) = (example("fashion-cnn"), tempfile::tempdir().unwrap(), images());
    let mut model = initialized(&config, &data, cpu());
    let [(on_cpu, cpu_bytes), (on_gpu, gpu_bytes)] = [cpu(), gpu()].map(|device| {
        model.to_device(device).unwrap();
        SavedModel::new(Registry::new().fill(&config).unwrap(), model.clone())
            .save(folder.path(), &Registry::new())
            .unwrap();
        let loaded = SavedModel::load(folder.path(), &Registry::new(), device).unwrap().model;
        let y: Tensor = loaded.predict(data.0.to_device(device).unwrap()).unwrap();
        assert_eq!(y.device(), device);
        (y, fs::read(folder.path().join("model.safetensors")).unwrap())
    });
    assert_close(&on_gpu, &on_cpu, 1e-5);
    assert_eq!(gpu_bytes, cpu_bytes);
}

#[test]
#[ignore = "needs a GPU"]
fn passes_of_a_layer_leave_the_cards_memory_level() {
    in_own_process(&[], || {
        let x = key().normal([1, 64], DType::F32).unwrap().to_device(gpu()).unwrap();
        let mut model = sinew_registry::layers::linear(64).build();
        model.initialize(Init::new().input(&x)).unwrap();
        // The count is exact, so a few passes would show a leak.
        let mut live_after = |passes: usize| {
            for pass in 0..passes {
                model.predict::<Tensor>(&x).unwrap();
                let (y, backprop) = model.begin_update::<Tensor>(&x).unwrap();
                if pass % 2 == 0 {
                    backprop.accumulate(y).unwrap();
                }
            }
            Cuda::of(gpu()).unwrap().usage().live_bytes
        };
        assert_eq!(live_after(10), live_after(100));
    });
}
