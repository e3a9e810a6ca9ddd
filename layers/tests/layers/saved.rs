//! Both file formats.

use std::collections::BTreeMap;

use sinew_layers::*;
use sinew_ops_core::Tensor;
use sinew_testkit::device;

use crate::{assert_close, floats, key, randomized};

type Format = (&'static str, fn(&Model) -> Result<Vec<u8>>, fn(&mut Model, &[u8]) -> Result<()>);

const FORMATS: [Format; 2] =
    [("sinew", Model::to_bytes, Model::load_bytes), ("thinc", Model::to_thinc_bytes, Model::load_thinc_bytes)];

/// Its hash seed and its input widths are known only once it is initialized or loaded.
fn classifier() -> Model {
    let words = with_array(chain((hash_embed(2, 5, None).column(0), maxout(4, 2).normalize(true).dropout(0.1))));
    chain((strings2arrays(), list2ragged(), words, parametric_attention_with(None, noop()), reduce_sum(), softmax(2)))
}

fn texts() -> Value {
    vec![vec!["a", "tendon"], vec!["pulls"]].into()
}

#[test]
fn a_loaded_model_predicts_and_saves_the_same() {
    let model = randomized(classifier(), texts());
    for (name, save, load) in FORMATS {
        let (bytes, mut loaded) = (save(&model).unwrap(), classifier());
        loaded.to_device(device()).unwrap();
        load(&mut loaded, &bytes).unwrap();
        assert_eq!(floats(&loaded.predict(texts()).unwrap()), floats(&model.predict(texts()).unwrap()), "{name}");
        assert_eq!(save(&loaded).unwrap(), bytes, "{name}");
    }
}

#[test]
fn format_version_1_still_loads() {
    let mut model = classifier();
    model.to_device(device()).unwrap();
    model.load_bytes(include_bytes!("../fixtures/classifier-v1.safetensors")).unwrap();
    let expected = Tensor::new([[0.43753f32, 0.56247], [0.42497, 0.57503]], device()).unwrap();
    assert_close("prediction", model.predict::<Tensor>(texts()).unwrap(), expected);
}

#[test]
fn every_kind_of_attribute_survives() {
    let table = BTreeMap::from([
        ("5".into(), Attr::None),
        (5.into(), Attr::from(vec![1.0, 0.1])),
        (AttrKey::Bytes([255].into()), true.into()),
    ]);
    let attrs = [
        u64::MAX.into(),
        i64::MIN.into(),
        2.0.into(),
        f64::NEG_INFINITY.into(),
        "腱\"".into(),
        Attr::Map(table.into()),
    ];
    let model = noop().with_attr("all", attrs.to_vec());
    for (name, save, load) in FORMATS {
        let mut loaded = noop();
        load(&mut loaded, &save(&model).unwrap()).unwrap();
        assert_eq!(loaded.attr::<Vec<Attr>>("all").unwrap(), attrs, "{name}");
    }
}

#[test]
fn a_damaged_file_never_panics_and_a_refused_one_changes_nothing() {
    let model = randomized(classifier(), texts());
    for (name, save, load) in FORMATS {
        let (bytes, untouched) = (save(&model).unwrap(), save(&classifier()).unwrap());
        for length in (0..bytes.len()).step_by(7) {
            assert!(load(&mut classifier(), &bytes[..length]).is_err(), "{name} cut to {length}");
        }
        let draws = key(3).integers(bytes.len() * 256, [400]).unwrap().to_vec::<i64>().unwrap();
        for draw in draws {
            let (mut damaged, mut loaded) = (bytes.clone(), classifier());
            damaged[draw as usize / 256] = draw as u8;
            match load(&mut loaded, &damaged) {
                Ok(()) => drop(loaded.predict::<Tensor>(texts())),
                Err(_) => assert_eq!(save(&loaded).unwrap(), untouched, "{name}"),
            }
        }
    }
}

#[test]
fn saving_replaces_a_file_and_leaves_no_other() {
    let (folder, model) = (tempfile::tempdir().unwrap(), randomized(classifier(), texts()));
    let path = folder.path().join("model.safetensors");
    std::fs::write(&path, "old").unwrap();
    assert!(classifier().load(&path).unwrap_err().to_string().starts_with(path.to_str().unwrap()));
    model.save(&path).unwrap();
    let mut loaded = classifier();
    loaded.load(&path).unwrap();
    assert_eq!(loaded.to_bytes().unwrap(), model.to_bytes().unwrap());
    assert!(model.save(folder.path().join("missing/model.safetensors")).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
