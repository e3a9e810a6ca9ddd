//! Python's outputs for pictures that are wide, tall and smaller than the crop.

use sinew_transformers::registry::json;
use sinew_transformers::{Picture, Pretrained, Tensor, cpu};

use crate::folders::Changed;
use crate::{answers, assert_close, fixture, offline, values_of};

#[track_caller]
fn assert_agrees(name: &str) {
    let Pretrained::Image(loaded) = Pretrained::load(fixture(name), &offline(), cpu()).unwrap() else { panic!() };
    let answers = answers(&format!("{name}/answers.jsonl"));
    let files = answers.iter().map(|answer| fixture(answer["input"]["image"].as_str().unwrap()));
    let pictures: Vec<_> = files.map(|file| Picture::open(file).unwrap()).collect();
    let output: Tensor = loaded.model.predict(loaded.preprocessing.apply(&pictures, cpu()).unwrap()).unwrap();
    assert_close(&output.to_vec().unwrap(), &Vec::from_iter(answers.iter().flat_map(values_of)));
}

#[test]
fn vit_with_a_bare_number_as_its_size() {
    assert_agrees("vit-classifier");
}

#[test]
fn dinov2_resizes_its_table_of_positions() {
    assert_agrees("dinov2");
}

#[test]
fn dinov2_with_a_gated_mlp_and_a_classifier() {
    assert_agrees("dinov2-classifier");
}

#[test]
fn a_processor_that_is_not_implemented_is_named() {
    let refused = [
        ("image_processor_type", json!("ConvNextImageProcessor")),
        ("resample", json!(1)),
        ("size", json!({"shortest_edge": 15, "longest_edge": 20})),
        ("size", json!(5)),
        ("do_resize", json!(false)),
    ];
    for (key, value) in refused {
        Changed::of("dinov2").set("preprocessor_config.json", key, value).assert_refused(&["preprocessor_config", key]);
    }
}
