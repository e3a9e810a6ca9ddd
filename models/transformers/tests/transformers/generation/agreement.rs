//! Each architecture against Python.

use sinew_transformers::registry::layers::Cache;

use super::*;

fn check(name: &str) -> Result<()> {
    let model = load(name);
    for answer in answers(name)["prompts"].as_array().unwrap() {
        let text = answer["text"].as_str().unwrap();
        let ids = model.encode(text)?;
        assert_eq!(ids, parsed::<Vec<u32>>(&answer["ids"]), "{text:?}");
        assert!(distance_from(&logits(&model, &ids)?, &answer["logits"]) < TOLERANCE, "{text:?}");
        let loss = loss(&model, &ids)? / (ids.len() - 1) as f64;
        assert!((loss - answer["loss"].as_f64().unwrap()).abs() < 1e-4, "{text:?}");

        let completion = complete(&model, &ids, &greedy(&model, 12))?;
        assert_eq!(completion.ids, parsed::<Vec<u32>>(&answer["new_ids"]), "{text:?}");
        // Where one of a run of Llama 2's bytes is no UTF-8, Python gives up on them all.
        assert!(name == "llama2" || model.decode(&completion.ids) == answer["new_text"], "{text:?}");
    }
    Ok(())
}

#[test]
fn gpt2_with_transposed_weights_and_a_tied_head() -> Result<()> {
    check("gpt2")
}

#[test]
fn llama_2_with_biases_linear_scaling_and_a_head_of_its_own() -> Result<()> {
    check("llama2")
}

#[test]
fn llama_3_with_its_scaling_and_a_repetition_penalty() -> Result<()> {
    check("llama3")
}

#[test]
fn qwen2_with_biases_a_window_and_a_list_of_stop_tokens() -> Result<()> {
    check("qwen2")
}

#[test]
fn qwen3_with_normalized_heads_of_their_own_width() -> Result<()> {
    check("qwen3")?;
    assert!(load("qwen3").model.named_parameters().all(|(path, _)| path != "lm_head.W"));
    Ok(())
}

/// Angles in bf16 would be wrong by whole turns here.
#[test]
fn a_bf16_model_has_pythons_logits_past_2048_tokens() -> Result<()> {
    let model = load("llama3");
    let expected = &answers("llama3")["long"];
    let ids = some_ids(parsed(&expected["length"]));
    let (last, start) = ids.split_last().unwrap();
    let mut cache = Cache::new();
    model.model.predict_cached::<Ragged>(model.inputs(&[start])?, &Mode::predict(), &mut cache)?;
    let logits: Ragged = model.model.predict_cached(model.inputs(&[[*last]])?, &Mode::predict(), &mut cache)?;
    assert!(distance_from(logits.data(), &expected["logits"]) < TOLERANCE);
    Ok(())
}

#[test]
fn qwen3_embeds_a_text_by_its_last_token() -> Result<()> {
    let folder = fixture("../decoders/qwen3-embedding");
    assert!(!LanguageModel::is_source(&folder, &offline())?);
    let answers: Vec<Json> = parsed(&answers("qwen3-embedding"));
    let texts = answers.iter().map(|answer| answer["text"].as_str().unwrap());
    for (got, answer) in crate::load(folder)?.predict(texts)?.iter().zip(&answers) {
        assert_eq!(got.tokens.ids, parsed::<Vec<u32>>(&answer["ids"]));
        crate::assert_close(&got.values, &crate::values_of(answer));
    }
    Ok(())
}

#[test]
fn both_kinds_of_vocabulary_decode_what_they_encode() -> Result<()> {
    let text = "the cat: Zoé 中 🙂\u{a0}\u{ad}\t\n";
    for (name, before) in [("gpt2", ""), ("llama3", ""), ("llama2", " ")] {
        let model = load(name);
        assert_eq!(model.decode(&model.encode(text)?), [before, text].concat());
    }
    let qwen = load("qwen2");
    assert_eq!(qwen.decode(&qwen.encode("<|im_start|><think>")?), "<think>");
    assert_eq!(qwen.decode(&[u32::MAX]), "");
    Ok(())
}

#[test]
fn kept_logits_are_rows_of_all_logits() -> Result<()> {
    for model in DECODERS.map(load) {
        let inputs = model.inputs(&[some_ids(9), some_ids(30)])?;
        let rows = Tensor::from_vec(vec![38i64, 0, 8, 8], [4], cpu())?;
        let expected = model.model.predict::<Ragged>(inputs.clone())?.data().take(&rows, 0)?;
        let keeping =
            Value::record([("input_ids", inputs.field("input_ids")?.clone()), ("logits_to_keep", rows.into())]);
        let kept: Tensor = model.model.predict(keeping)?;
        assert!(distance(&kept.to_vec::<f32>()?, &expected.to_vec::<f32>()?) < TOLERANCE);
    }
    Ok(())
}

#[test]
fn recomputing_the_blocks_gives_the_same_gradients_of_some_rows() -> Result<()> {
    for name in ["gpt2", "qwen3"] {
        let mut loaded = load(name);
        loaded.model.cast(DType::F32)?;
        let x = loaded.target_inputs(&Targets::windows(&some_ids(12), 7))?;
        let gradients = |mut model: Model| {
            let (logits, backprop) = model.begin_update::<Tensor>(x.clone())?;
            backprop.accumulate(logits.sin()?)?;
            let flat = model.parameters_mut().map(|(_, _, gradient)| gradient.as_ref().unwrap().to_vec::<f32>());
            Ok::<_, Error>(flat.collect::<Result<Vec<_>>>()?.concat())
        };
        let mut recomputed = loaded.model.clone();
        recomputed.recompute_layers(if name == "gpt2" { "transformer.h.*" } else { "model.layers.*" })?;
        let expected = gradients(loaded.model.clone())?;
        let size = expected.iter().fold(0.0, |size: f32, value| size.max(value.abs()));
        assert!(distance(&gradients(recomputed)?, &expected) < 1e-5 * size, "{name}");
    }
    Ok(())
}
