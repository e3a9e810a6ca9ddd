//! Named children, named paths, and loading weights by them.

use std::collections::BTreeMap;

use sinew_layers::*;
use sinew_testkit::assert_error;

use crate::{assert_close, noise, randomized};

fn paths(model: &Model) -> Vec<String> {
    model.named_parameters().map(|(path, _)| path).collect()
}

#[test]
fn wrappers_leave_named_paths_alone() -> Result<()> {
    let wrapped = [
        relu(3).named("hidden"),
        relu(3).dropout(0.5).named("hidden"),
        residual(relu(3).dropout(0.5).named("hidden")),
        with_array(resizable(relu(3))).named("hidden"),
    ];
    for hidden in wrapped {
        let model = randomized(chain((hidden, linear(2).dropout(0.1))), noise(&[2, 3]));
        assert_eq!(paths(&model), ["hidden.W", "hidden.b", "1.W", "1.b"]);
        assert_eq!(model.at("hidden")?.param_at("W")?.shape(), [3, 3]);
        assert_eq!(model.param_at("1.W")?.identity(), model.at("1.0")?.param("W")?.identity());
    }
    Ok(())
}

#[test]
fn picking_a_column_leaves_an_embeddings_path_alone() -> Result<()> {
    let mut model = chain([embed(2, 5).column(1).named("words")]);
    model.initialize(Init::new())?;
    assert_eq!(paths(&model), ["words.E"]);
    Ok(())
}

#[test]
fn every_named_path_leads_to_its_own_parameter() -> Result<()> {
    let twins = chain((linear(3).named("twin"), linear(3).named("twin")));
    let numbered = residual(chain((linear(3), linear(3).normalize(true).dropout(0.1))));
    let model = randomized(chain((twins, numbered, clone(linear(3).named("stack"), 2))), noise(&[2, 3]));
    let weights = Vec::from_iter(paths(&model).into_iter().filter(|path| !path.ends_with('b')));
    assert_eq!(weights, ["0.twin.W", "0.1.W", "1.0.0.W", "1.0.1.W", "1.0.1.norm.G", "stack.0.W", "stack.1.W"]);
    for (path, tensor) in model.named_parameters() {
        assert_eq!(model.param_at(&path)?.identity(), tensor.identity(), "{path}");
    }
    assert_error(model.at("heap"), "no child or reference `heap`; it has stack");
    assert_error(linear(2).inputs(2).named("a.b").initialize(Init::new()), "cannot name a layer");
    Ok(())
}

#[test]
fn a_replacement_keeps_the_name() -> Result<()> {
    let mut model = chain((relu(3), linear(2).named("head")));
    model.replace("head", softmax(4))?;
    assert_eq!(model.at("head")?.name(), "softmax");
    Ok(())
}

#[test]
fn a_resnet_has_timms_names() -> Result<()> {
    let model = ResNet::with_depth(50)?.features();
    for (named, numbered) in [("bn1", "0.1"), ("layer1.1.conv3", "1.1.0.0.6"), ("layer2.0.downsample.1", "2.0.0.1.1")] {
        assert!(std::ptr::eq(model.at(named)?, model.at(numbered)?), "{named}");
    }
    Ok(())
}

#[test]
fn a_layer_runs_its_children_by_name() -> Result<()> {
    let block = |names: [&'static str; 2]| {
        let block = Model::from_fn("block", move |x, pass| x.add(&pass.run(names, x)?));
        block.with_children((gelu(3).named("mlp"), layer_norm(3).named("norm")))
    };
    let x = noise(&[2, 3]);
    let model = randomized(block(["norm", "mlp"]), &x);
    let by_hand = residual(chain((model.at("norm")?.clone(), model.at("mlp")?.clone())));
    assert_close("block", model.predict::<Tensor>(&x)?, by_hand.predict::<Tensor>(&x)?);
    assert_error(block(["norm", "mpl"]).initialize(Init::new().input(&x)), "no child `mpl`; it has mlp, norm");
    Ok(())
}

#[test]
fn weights_load_by_name_and_the_rest_is_reported() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let weight = noise(&[2, 3]).cast(DType::BF16)?;
    let tensors = [("fc.weight", weight.clone()), ("fc.extra", noise(&[1])), ("large", (noise(&[2, 3]) * 1e9)?)];
    let tensors = BTreeMap::from(tensors.map(|(name, tensor)| (name.to_owned(), tensor)));
    sinew_files::save_safetensors(folder.path().join("model.safetensors"), &tensors)?;
    let archive = Archive::open_folder(&folder)?;
    let rename = |path: &str| path.replace(".W", ".weight");

    let mut model = chain([linear(None).dropout(0.1).named("fc")]);
    let report = model.load_weights(&archive, rename)?;
    assert_error(report.expect_complete(), "missing tensors: `fc.b`; spare tensors: `fc.extra`, `large`");
    assert_eq!(model.param_at("fc.W")?.to_vec::<f32>()?, weight.cast(DType::F32)?.to_vec::<f32>()?);

    model.cast(DType::F16)?;
    assert_error(model.load_weights(&archive, |_| "large".into()), "too large for f16");
    let mut model = chain([linear(None).named("fc")]);
    assert_error(model.load_weights(&archive, |_| "large".into()), "expected shape [2], got [2, 3]");
    assert_eq!(model.param_count(), 0);
    Ok(())
}
