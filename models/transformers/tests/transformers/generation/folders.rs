//! Folders that were changed or damaged.

use sinew_transformers::registry::json;
use sinew_transformers::registry::layers::Lora;

use super::*;

#[test]
fn a_setting_that_is_not_implemented_is_refused_by_its_name() {
    let cases = [
        ("llama3", "config.json", "rope_scaling", json!({"rope_type": "yarn", "factor": 4.0}), "\"yarn\""),
        ("llama3", "config.json", "rope_scaling", json!({"type": "dynamic", "factor": 4.0}), "\"dynamic\""),
        ("llama3", "config.json", "rope_scaling", json!({"rope_type": "llama3"}), "`factor`"),
        ("llama2", "config.json", "rope_parameters", json!({"rope_type": "longrope"}), "\"longrope\""),
        ("llama2", "config.json", "partial_rotary_factor", json!(0.5), "`partial_rotary_factor`"),
        ("llama2", "config.json", "sliding_window", json!(4), "`sliding_window`"),
        ("llama2", "config.json", "num_key_value_heads", json!(3), "doesn't divide"),
        ("llama2", "config.json", "model_type", json!("bert"), "a language model: one of gpt2, llama"),
        ("qwen3", "config.json", "head_dim", json!(5), "an even width"),
        ("qwen3", "config.json", "is_causal", json!(false), "`is_causal`"),
        ("qwen3", "config.json", "layer_types", json!(["full_attention"]), "`layer_types`"),
        ("qwen3", "config.json", "architectures", json!(["Qwen3ForSequenceClassification"]), "`architectures`"),
        ("gpt2", "config.json", "add_cross_attention", json!(true), "`add_cross_attention`"),
        ("qwen3", "generation_config.json", "num_beams", json!(4), "`num_beams`"),
        ("qwen3", "generation_config.json", "eos_token_id", json!("end"), "`eos_token_id`"),
    ];
    for (name, file, key, value, message) in cases {
        assert_refused(load_from(changed(name).set(file, key, value).path("")), message);
    }
}

/// How far a changed model is from what Python gave for the original.
fn shift(name: &str, folder: Changed) -> Result<f32> {
    let answer = &answers(name)["prompts"][1];
    let logits = logits(&load_from(folder.path(""))?, &parsed::<Vec<u32>>(&answer["ids"]))?;
    Ok(distance_from(&logits, &answer["logits"]))
}

#[test]
fn the_scaling_and_the_window_are_honoured_under_their_older_keys_too() -> Result<()> {
    assert!(shift("llama3", changed("llama3").set("config.json", "rope_scaling", Json::Null))? > TOLERANCE);
    let older = || changed("qwen2").set("config.json", "layer_types", Json::Null);
    assert!(shift("qwen2", older())? < TOLERANCE);
    assert!(shift("qwen2", older().set("config.json", "use_sliding_window", json!(false)))? > TOLERANCE);
    Ok(())
}

#[test]
fn a_head_in_the_checkpoint_counts_and_a_missing_one_is_an_error() -> Result<()> {
    assert!(shift("llama2", changed("llama2").set("config.json", "tie_word_embeddings", json!(true)))? < TOLERANCE);
    let untied = changed("llama3").set("config.json", "tie_word_embeddings", json!(false));
    assert_refused(load_from(untied.path("")), "missing tensors: `lm_head.weight`");
    let unbiased = changed("llama2").set("config.json", "mlp_bias", json!(false));
    assert_refused(load_from(unbiased.path("")), "spare tensors: `model.layers.0.mlp.down_proj.bias`");
    Ok(())
}

#[test]
fn weights_that_are_not_finite_give_an_error_and_no_text() -> Result<()> {
    let mut model = load("qwen3");
    model.model.at_mut("model.norm")?.set_param("G", Tensor::new([f32::NAN; 8], cpu())?)?;
    assert_refused(complete(&model, &[1], &greedy(&model, 3)), "not finite");
    assert_refused(loss(&model, &[1, 2]), "not finite");
    Ok(())
}

#[test]
fn a_language_model_is_not_taken_for_an_encoder() -> Result<()> {
    for name in ["gpt2", "qwen3"] {
        assert!(LanguageModel::is_source(fixture("../decoders").join(name), &offline())?);
        changed(name).assert_refused(&["this is a language model", "sinew generate"]);
    }
    assert!(!LanguageModel::is_source(fixture("bert-sentence"), &offline())?);
    Ok(())
}

/// GPT-2's weights are transposed again, and a head with an adapter is no longer the table.
#[test]
fn an_exported_model_loads_with_the_logits_of_the_adapted_one() -> Result<()> {
    let mut adapted = load("gpt2");
    Lora::new(["c_attn", "lm_head"]).apply(&mut adapted.model)?;
    adapted.model.initialize(Init::new())?;
    adapted.model.parameters_mut().try_for_each(|(_, weights, _)| weights.add_in_place(0.1))?;
    let folder = tempfile::tempdir().unwrap();
    let files = LanguageModel::read_files(fixture("../decoders/gpt2"), &offline())?;
    LanguageModel::export(&files, &adapted.model, &folder)?;

    let ids = some_ids(5);
    assert!(distance(&logits(&load_from(&folder)?, &ids)?.to_vec()?, &logits(&adapted, &ids)?.to_vec()?) < TOLERANCE);
    assert_refused(LanguageModel::export(&files, &adapted.model, &folder), "not empty");
    Ok(())
}
