//! What a large model costs in memory.

use sinew_registry::prelude::*;
use sinew_testkit::{in_own_process, resident_bytes, resident_peak};

const CONFIG: &str = r#"[model]
@layers = "clone.v1"
n = 32
orig = {"@layers": "Linear.v1", "nO": 1024, "nI": 1024}"#;
const MODEL_BYTES: isize = 128 << 20;

#[track_caller]
fn assert_adds_at_most(bytes: isize, work: impl FnOnce()) {
    let peak = resident_peak(work);
    assert!(peak.is_none_or(|peak| peak < bytes), "{peak:?} bytes");
}

#[test]
fn a_model_is_in_memory_once_while_it_is_saved_loaded_and_used() {
    in_own_process(&[], || {
        if resident_bytes().is_none() {
            return;
        }
        let (registry, folder) = (Registry::new(), tempfile::tempdir().unwrap());
        let config: Config = CONFIG.parse().unwrap();
        let x = Tensor::ones([1, 1024], DType::F32, cpu()).unwrap();
        let predict = |saved: &SavedModel| saved.model.predict::<Tensor>(&x).unwrap().to_vec::<f32>().unwrap();
        let mut original = SavedModel::new(config.clone(), registry.build(&config, "model").unwrap());
        original.model.initialize(Init::new()).unwrap();
        let expected = predict(&original);
        sinew_registry::ops_cpu::release_buffers();
        assert_adds_at_most(MODEL_BYTES / 10, || original.save(&folder, &registry).unwrap());

        let mut loaded = None;
        assert_adds_at_most(MODEL_BYTES / 10, || loaded = Some(SavedModel::load(&folder, &registry, cpu()).unwrap()));
        let loaded = loaded.unwrap();
        assert_adds_at_most(MODEL_BYTES * 5 / 4, || (0..3).for_each(|_| assert_eq!(predict(&loaded), expected)));
        assert_adds_at_most(MODEL_BYTES / 10, || loaded.save(&folder, &registry).unwrap());
    });
}

#[test]
fn a_loaded_model_trains_as_the_original_does() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let x = Key::new(0, cpu())?.normal([8, 1024], DType::F32)?;
    let build = || layers::chain((layers::relu(512), layers::softmax(1024)));
    let (mut original, mut loaded) = (build(), build());
    original.initialize(Init::new().input(&x))?;
    original.save(&path)?;
    let untrained = original.to_bytes()?;
    loaded.load(&path)?;
    for model in [&mut original, &mut loaded] {
        let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.01)).with_epochs(2);
        trainer.fit(model, &(x.clone(), x.argmax(1)?), None)?;
    }
    assert!(loaded.to_bytes()? == original.to_bytes()? && loaded.to_bytes()? != untrained);
    assert!(std::fs::read(&path).unwrap() == untrained);
    Ok(())
}
