//! Low-rank adapters.

use sinew_layers::*;
use sinew_testkit::{assert_error, device};

use crate::{assert_close, key, noise, randomized};

/// Its maps end in an activation, fuse with a residual, lie in attention and give probabilities.
fn network() -> Model {
    let fused = residual(chain((linear(6).named("fused"), activation(Activation::Relu).named("relu"))).named("sum"));
    let block = transformer_block(multi_head_attention(None, 2), gated_mlp(None, 4, Activation::Swish));
    let skip = residual(linear(6).bias(false).named("skip"));
    chain((gelu(6).named("first"), fused, skip, block.named("block"), softmax(3).named("head")))
}

fn paths(model: &Model) -> Vec<String> {
    model.named_parameters().map(|(path, _)| path).collect()
}

#[test]
fn an_adapter_computes_what_peft_defines() -> Result<()> {
    let x = noise(&[5, 4]);
    let base = randomized(relu(3), &x);
    let mut model = base.clone();
    Lora::new(["W"]).rank(2).alpha(5.0).apply(&mut model)?;
    model.initialize(Init::new())?;
    assert_close("at first", model.predict::<Tensor>(&x)?, base.predict::<Tensor>(&x)?);
    let largest = model.param("lora_A")?.abs()?.max(..)?.item::<f32>()?;
    assert!(largest > 0.1 && largest <= 0.5, "{largest}");

    let model = randomized(model, &x);
    let update = x.linear(model.param("lora_A")?, None)?.linear(model.param("lora_B")?, None)?.mul(2.5)?;
    let expected = x.linear(base.param("W")?, Some(base.param("b")?))?.add(&update)?.relu()?;
    assert_close("adapted", model.predict::<Tensor>(&x)?, expected);
    Ok(())
}

#[test]
fn every_adapter_gets_a_gradient_and_is_saved_and_merged() -> Result<()> {
    let x = noise(&[5, 4]);
    let base = randomized(network(), &x);
    let lora = Lora::new(["*"]).rank(2).train(["mlp_norm"]);
    let mut model = base.clone();
    model.at_mut("block")?.freeze();
    lora.apply(&mut model)?;
    let mut model = randomized(model, &x);
    assert_eq!(model.parameters().len(), 11 * 2 + 2);

    let (y, backprop) = model.begin_update::<Tensor>(&x)?;
    backprop.accumulate(noise(y.shape()))?;
    for (id, _, gradient) in model.parameters_mut() {
        assert!(gradient.as_ref().unwrap().norm()?.item::<f32>()? > 0.0, "parameter {id}");
    }

    let mut loaded = network();
    loaded.to_device(device())?;
    let mut other_alpha = loaded.clone();
    lora.apply(&mut loaded)?;
    loaded.load_bytes(&model.to_bytes()?)?;
    assert_close("loaded", loaded.predict::<Tensor>(&x)?, &y);
    lora.alpha(1.0).apply(&mut other_alpha)?;
    assert_error(other_alpha.load_bytes(&model.to_bytes()?), "`lora_alpha` is 1.0 here, but 8.0 in the file");
    assert_error(model.to_thinc_bytes(), "merge_adapters");

    model.merge_adapters()?;
    assert_close("merged", model.predict::<Tensor>(&x)?, &y);
    assert_eq!(paths(&model), paths(&base));
    assert_eq!(model.parameters().len(), base.parameters().len());
    base.clone().load_bytes(&model.to_bytes()?)
}

#[test]
fn dropout_falls_on_the_adapters_input_in_training_alone() -> Result<()> {
    let x = noise(&[5, 4]);
    let mut model = randomized(linear(3), &x);
    model.freeze();
    Lora::new(["W"]).dropout(0.5).apply(&mut model)?;
    model.initialize(Init::new())?;
    let gap = |model: &Model| {
        let trained: Tensor = model.predict_with(&x, &Mode::train(key(1)))?;
        trained.sub(&model.predict::<Tensor>(&x)?)?.norm()?.item::<f32>()
    };
    assert_eq!(gap(&model)?, 0.0);
    assert!(gap(&randomized(model, &x))? > 0.1);
    Ok(())
}

#[test]
fn the_base_keeps_its_running_statistics() -> Result<()> {
    let x = noise(&[5, 4]);
    let mut model = randomized(chain((linear(3), batch_norm(None))), &x);
    let before = model.state();
    Lora::new(["W"]).apply(&mut model)?;
    model.initialize(Init::new())?;
    drop(model.begin_update::<Tensor>(&x)?);
    assert_close("state", model.state(), before);
    Ok(())
}

#[test]
fn merging_into_a_tied_head_leaves_the_embeddings_alone() -> Result<()> {
    let ids = crate::ids(&[1, 4]);
    let mut model = chain((embed(4, 5).named("tokens"), linear(5).named("head")));
    model.tie("head.W", "tokens.E")?;
    let mut model = randomized(model, &ids);
    Lora::new(["head"]).apply(&mut model)?;
    let mut model = randomized(model, &ids);
    let y: Tensor = model.predict(&ids)?;
    model.merge_adapters()?;
    assert_close("merged", model.predict::<Tensor>(&ids)?, y);
    Ok(())
}

#[test]
fn what_would_train_nothing_is_an_error() -> Result<()> {
    let mut model = randomized(network(), noise(&[5, 4]));
    let mut refused = |lora: Lora, message| assert_error(lora.apply(&mut model), message);
    refused(Lora::new(["query", "qeury"]), "`qeury` matches no frozen linear map; the model has first.W, ");
    refused(Lora::new(["mlp_norm"]), "`mlp_norm` matches no frozen linear map");
    refused(Lora::new(["query"]).train(["classifier"]), "`train`: the pattern `classifier` matches no parameter");
    refused(Lora::new(["query."]), "names joined by dots");
    refused(Lora::new(["query"]).rank(0), "rank");
    refused(Lora::new(["query"]).alpha(0.0), "alpha");
    refused(Lora::new(["query"]).dropout(1.0), "dropout");

    model.replace("head", softmax(2))?;
    assert_error(Lora::new(["query"]).apply(&mut model), "`head.W` has no weights yet");
    Lora::new(["query"]).train(["head"]).apply(&mut model)?;
    assert_error(Lora::new(["key"]).apply(&mut model), "has adapters already");
    Ok(())
}

#[test]
fn a_pattern_matches_whole_names_in_a_row() -> Result<()> {
    let path = "layers.12.self_attn.q_proj.W";
    for pattern in ["*", "W", "layers", "12.self_attn", "layers.*.self_attn", "*_proj", "s*f*n", "q_proj*", path] {
        assert!(pattern.parse::<PathPattern>()?.matches(path), "{pattern}");
    }
    for pattern in ["proj", "1", "layers.self_attn", "layers*attn", "W*W", "s*z*n", "W.*"] {
        assert!(!pattern.parse::<PathPattern>()?.matches(path), "{pattern}");
    }
    Ok(())
}
