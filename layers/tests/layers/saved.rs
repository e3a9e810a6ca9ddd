//! Both file formats.

use std::collections::BTreeMap;

use sinew_layers::*;
use sinew_ops_core::Tensor;
use sinew_testkit::{assert_error, device};

use crate::{assert_close, floats, key, noise, randomized};

type Format = (&'static str, fn(&Model) -> Result<Vec<u8>>, fn(&mut Model, &[u8]) -> Result<()>);

pub(crate) const FORMATS: [Format; 2] =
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
fn a_file_of_other_layers_names_the_misfit_and_changes_nothing() {
    let sized = |model: Model, inputs| randomized(model, noise(&[1, inputs]));
    let pair = || sized(clone(linear(2), 2), 2);
    let dense = |outputs: usize, inputs| sized(linear(outputs).into(), inputs);
    let (both, (own, thinc)) = (&FORMATS[..], FORMATS.split_at(1));
    let cases = [
        (both, pair(), sized(clone(linear(2), 3), 2), ["layer chain", "expected 3 layers", "found 2"]),
        (own, dense(2, 3), dense(3, 2), ["layer linear", "expected `nI` = 2", "found 3"]),
        (thinc, dense(2, 3), dense(3, 2), ["layer linear", "expected `nO` = 3", "found 2"]),
        (own, dense(2, 2), sized(relu(2).into(), 2), ["layer relu", "expected relu", "found linear"]),
        // In these, one layer fits, and must not be loaded either.
        (both, pair(), sized(chain((linear(2), linear(3))), 2), ["layer 1", "expected `nO` = 3", "found 2"]),
        (both, pair(), sized(clone(linear(2), 2), 3), ["layer 0", "expected `nI` = 3", "found 2"]),
    ];
    for (formats, mut saved, mut model, words) in cases {
        saved.parameters_mut().for_each(|(_, weights, _)| weights.add_in_place(1).unwrap());
        let before = model.to_bytes().unwrap();
        for (name, save, load) in formats {
            words.iter().for_each(|words| assert_error(load(&mut model, &save(&saved).unwrap()), words));
            assert!(model.to_bytes().unwrap() == before, "{name}: {words:?}");
        }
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

/// It would take years if each level of the list were tried as each kind of attribute.
#[test]
fn a_damaged_attribute_deep_in_lists_is_refused() {
    let attr = format!("{}{{}}{}", "[".repeat(100), "]".repeat(100));
    let layer = format!(r#"{{"path":"","name":"noop","children":0,"dims":{{}},"params":{{}},"attrs":{{"a":{attr}}}}}"#);
    let description = format!(r#"{{"format_version":1,"layers":[{layer}]}}"#);
    let bytes = sinew_files::to_safetensors_with(&BTreeMap::new(), "sinew", &description).unwrap();
    assert_error(noop().load_bytes(&bytes), "an attribute is damaged");
}
