//! Chat templates.

use sinew_transformers::Message;
use sinew_transformers::registry::json;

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
