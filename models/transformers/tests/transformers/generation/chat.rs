//! Chat templates.

use sinew_transformers::Message;
use sinew_transformers::registry::json;
use sinew_transformers::registry::losses::{Reduction, cross_entropy};

use super::*;

/// Llama's tokenizers add a first token, which their templates write too.
#[test]
fn templates_give_pythons_text_and_ids() -> Result<()> {
    for name in ["llama2", "llama3", "qwen2"] {
        let model = load(name);
        let expected = &answers(name)["chat"];
        assert_eq!(model.render_chat(&expected["variables"])?, expected["text"].as_str().unwrap());
        let messages: Vec<Message> = parsed(&expected["variables"]["messages"]);
        assert_eq!(model.encode_chat(&messages)?, parsed::<Vec<u32>>(&expected["ids"]), "{name}");
    }
    Ok(())
}

#[test]
fn a_template_can_refuse_a_conversation() {
    assert_refused(load("qwen2").encode_chat(&[Message::new("robot", "a")]), "No such role: robot");
    assert_refused(load("gpt2").encode_chat(&[Message::user("a")]), "the model has no chat template");
}

fn render(template: Json) -> Result<String> {
    let folder = changed("qwen3").set("tokenizer_config.json", "chat_template", template);
    load_from(folder.path(""))?.render_chat(&json!({"messages": []}))
}

#[test]
fn of_several_templates_the_default_is_used() -> Result<()> {
    let several = json!([{"name": "tool_use", "template": "a"}, {"name": "default", "template": "{{ eos_token }}"}]);
    assert_eq!(render(several)?, "<|endoftext|>");
    Ok(())
}

#[test]
fn a_broken_template_is_an_error_and_none_reaches_a_file() {
    assert_refused(render(json!("{% for %}")), "tokenizer_config.json: `chat_template`: syntax error");
    assert_refused(render(json!("{{ strftime_now('%Q') }}")), "no format of dates");
    for template in ["{% include 'Cargo.toml' %}", "{% extends 'Cargo.toml' %}", "{% import 'Cargo.toml' as a %}"] {
        assert_refused(render(json!(template)), "unknown statement");
    }
}

#[test]
fn a_template_that_would_not_end_is_stopped() {
    let looping = "{% for a in range(99999) %}{% for b in range(99999) %}{{ 'a' * 999 }}{% endfor %}{% endfor %}";
    let doubling = "{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}";
    for template in [looping, doubling] {
        assert_refused(render(json!(template)), "takes too many steps or too much memory");
    }
    let deep =
        "{% set n = namespace(s=1) %}{% for a in range(99) %}{% set n.s = [n.s] %}{% endfor %}{{ n.s | tojson }}";
    assert_refused(render(json!(deep)), "levels deep");
}

#[test]
fn only_the_replies_of_a_conversation_are_predicted() -> Result<()> {
    let chat = [Message::user("a"), Message::assistant("the"), Message::user("b"), Message::assistant("in")];
    let model = load("llama3");
    let [targets] = &model.reply_targets(&chat)?[..] else { panic!("expected one sequence") };
    let predicted = Vec::from_iter(targets.predicted());
    assert_eq!(predicted, model.encode_rendered("the\n<|eot_id|>in\n<|eot_id|>")?);

    // The loss is the same in a batch, as training takes it, and in chunks, some of which hold no reply.
    let long = model.reply_targets(&[Message::user("z".repeat(300)), Message::assistant("the")])?.remove(0);
    let logits: Tensor = model.model.predict(model.target_inputs(&[targets.clone(), long.clone()])?)?;
    let ids = Vec::from_iter(targets.predicted().chain(long.predicted()).map(i64::from));
    let loss = cross_entropy(&logits, &Tensor::from_vec(ids, [logits.size(0)?], cpu())?, Reduction::Sum)?;
    let expected = model.negative_log_likelihood(targets)? + model.negative_log_likelihood(&long)?;
    assert!((f64::from(loss.item::<f32>()?) - expected).abs() < 1e-3);

    // This template marks the last question, so the first reply follows another text than it does later.
    assert_eq!(load("qwen2").reply_targets(&chat)?.len(), 2);
    Ok(())
}
