//! An attribute takes effect or is an error, whether it is set or loaded.

use sinew_layers::*;
use sinew_testkit::{assert_error, tensor};

use crate::saved::FORMATS;
use crate::{assert_close, ids, noise, randomized};

fn initialized(model: impl Into<Model>, x: &Tensor) -> Model {
    let mut model = model.into();
    model.initialize(Init::new().input(x)).unwrap();
    model
}

#[test]
fn a_layer_norm_adds_its_eps_to_the_variance() {
    let x = tensor([[-1e-3f32, 1e-3]]);
    let mut set = initialized(layer_norm(None), &x);
    assert_close("default", set.predict::<Tensor>(&x).unwrap(), tensor([[-0.995037f32, 0.995037]]));
    set.set_attr("eps", 1e-5).unwrap();
    let after_dense = initialized(linear(2).normalize_with(1e-5), &x).child(1).unwrap().clone();
    for model in [set, initialized(layer_norm_with(None, 1e-5), &x), after_dense] {
        assert_close("1e-5", model.predict::<Tensor>(&x).unwrap(), tensor([[-0.301511f32, 0.301511]]));
    }
}

#[test]
fn an_attribute_that_would_have_no_effect_is_refused() {
    let image = noise(&[1, 1, 4, 4]);
    let cases: [(Model, &str, Attr, &str); 12] = [
        (layer_norm(2), "epsilon", 1e-5.into(), "layer_norm doesn't read an attribute `epsilon`; it reads eps"),
        (layer_norm(2), "eps", "small".into(), "`eps`: expected a number"),
        (layer_norm(2), "eps", (-1.0).into(), "`eps`: expected a finite number that isn't negative"),
        (relu(2).into(), "slope", 0.1.into(), "relu doesn't read"),
        (relu(2).dropout(0.1).into(), "dropout_rate", 0.5.into(), "the dropout at `1` inside it does"),
        (dropout(0.1), "is_enabled", 0.into(), "`is_enabled`: expected true or false"),
        (reduce_sum(), "axis", 1.into(), "reduce_sum doesn't read"),
        (embed(2, 3).into(), "column", 1.into(), "embed doesn't read"),
        (embed(2, 3).column(0).into(), "column", 1.into(), "chain doesn't read"),
        (max_pool2d(PoolOptions::new(2)), "count_include_pad", false.into(), "max_pool2d doesn't read"),
        (conv2d(2, 3).into(), "stride", 2.into(), "`stride`: expected a list"),
        (premap_ids([(1, 2)], 0, None), "mapping_table", Attr::None, "premap_ids doesn't read"),
    ];
    for (mut model, name, value, words) in cases {
        let before = model.to_bytes().unwrap();
        assert_error(model.set_attr(name, value.clone()), words);
        assert!(model.to_bytes().unwrap() == before, "{words}");
        assert_error(model.with_attr(name, value).initialize(Init::new()), words);
    }
    assert_error(expand_window(1).with_attr("window", 2).predict::<Value>(noise(&[2, 2])), "it reads window_size");
    assert_error(initialized(conv2d(2, 3), &image).set_attr("kernel_size", [1, 1]), "`W` would need shape");
    assert_error(noop().set_attr("note", 1), "noop doesn't read");
}

#[test]
fn a_file_with_another_setting_is_refused_by_name() {
    let own = |rate: f64| Model::from_fn("own", |x, _| Ok(x.clone())).with_attr("rate", rate);
    let table = || [("a", 1)];
    let cases: [(Model, Model, &str); 10] = [
        (conv2d(2, 3).stride(2).into(), conv2d(2, 3).into(), "`stride` is [1, 1] here, but [2, 2] in the file"),
        (relu(2).dropout(0.5).into(), relu(2).dropout(0.1).into(), "`dropout_rate` is 0.1 here, but 0.5 in the file"),
        (embed(2, 3).dropout(0.5).into(), embed(2, 3).into(), "`dropout_rate` is 0.0 here, but 0.5"),
        (embed(2, 3).into(), embed(2, 3).dropout(0.5).into(), "`dropout_rate` is 0.5 here, but 0.0"),
        (embed(2, 3).column(1).into(), embed(2, 3).column(0).into(), "`column` is 0 here, but 1"),
        (with_array_padded(noop(), 2), with_array(noop()), "`pad` is 0 here, but 2"),
        (layer_norm(2), layer_norm_with(2, 1e-5), "`eps` is 1e-5 here, but 1e-8"),
        (remap_ids_v1(table(), 0, "f"), remap_ids(table(), 0, None), "`dtype` is \"i\" here, but \"f\""),
        (own(0.5), own(0.25), "`rate` is 0.25 here, but 0.5"),
        (gelu(2).into(), relu(2).into(), "expected relu, found gelu"),
    ];
    for (saved, mut model, words) in cases {
        for (_, save, load) in FORMATS {
            assert_error(load(&mut model, &save(&saved).unwrap()), words);
        }
    }

    let clipped = |max| activation(Activation::ClippedLinear { slope: 1.0, offset: 0.0, min: 0.0, max });
    assert_error(take_column(0).load_bytes(&take_column(1).to_bytes().unwrap()), "`column` is 0 here, but 1");
    assert_error(clipped(1.0).load_bytes(&clipped(6.0).to_bytes().unwrap()), "but [1.0, 0.0, 0.0, 6.0] in the file");
}

#[test]
fn seeds_tables_and_declared_data_are_loaded() {
    let own = |count: u32| Model::from_fn("own", |x, _| Ok(x.clone())).with_data_attr("count", count);
    let build = |seed: u32, word: &str| {
        let words = chain((remap_ids([(word, 1)], 0, None), hash_embed(2, 5, seed).column(0), own(seed)));
        words.with_attr("note", word)
    };
    let saved = randomized(build(1, "a"), ["a"]);
    for (name, save, load) in FORMATS {
        let mut model = randomized(build(2, "b"), ["a"]);
        load(&mut model, &save(&saved).unwrap()).unwrap();
        assert!(save(&model).unwrap() == save(&saved).unwrap(), "{name}");
    }
    let mut plain = randomized(embed(2, 3), ids(&[0]));
    plain.load_bytes(&embed(2, 3).dropout(0.0).build().to_bytes().unwrap()).unwrap();
}

#[test]
fn eps_is_saved_where_it_is_understood() {
    let x = noise(&[2, 3]);
    let saved = initialized(layer_norm_with(None, 0.5), &x);
    let bytes = saved.to_bytes().unwrap();
    layer_norm_with(None, 0.5).load_bytes(&bytes).unwrap();
    assert_error(layer_norm(None).load_bytes(&bytes), "`eps` is 1e-8 here, but 0.5 in the file");
    assert_error(saved.to_thinc_bytes(), "Thinc would ignore `eps`");

    // In version 1 the attribute could be saved, and had no effect.
    let (mut old, version) = (bytes.clone(), b"version\\\":2");
    old[bytes.windows(version.len()).position(|window| window == version).unwrap() + version.len() - 1] = b'1';
    let mut model = layer_norm(None);
    model.load_bytes(&old).unwrap();
    assert_eq!(model.attr::<f64>("eps").unwrap(), 1e-8);
    layer_norm_with(None, 0.5).load_bytes(&old).unwrap();
}
