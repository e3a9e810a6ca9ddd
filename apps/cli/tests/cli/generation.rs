//! `sinew generate`, and `sinew eval` with a language model.

use std::fs::{self, File};

use serde_json::{Value as Json, json};

use crate::{Desk, succeeded};

const DECODERS: &str = "tests/../../../models/transformers/tests/decoders";

/// What Python gave for "the cat sat".
fn expected(name: &str) -> Json {
    let file = fs::read(format!("{}/{DECODERS}/{name}/answers.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
    serde_json::from_slice::<Json>(&file).unwrap()["prompts"][0].take()
}

/// These run on the test's device, unlike the comparisons in the library.
#[test]
fn a_raw_prompt_gets_pythons_tokens_streamed_or_as_json() {
    let desk = Desk::new();
    let expected = expected("llama3");
    let generate = |flags: &str| {
        let mut command = desk.command(&format!("generate {DECODERS}/llama3 --raw --temperature 0 {flags}"));
        command.args(["--prompt", "the cat sat"]).output().unwrap()
    };
    let line: Json = serde_json::from_str(&succeeded(generate("--json"))).unwrap();
    assert_eq!(line, json!({"text": expected["new_text"], "ids": expected["new_ids"]}));

    let output = generate("--max-tokens 2");
    let note = String::from_utf8(output.stderr.clone()).unwrap();
    assert!(
        note.contains("generated 2 at ") && note.ends_with(" tokens/s; cut at the most tokens allowed\n"),
        "{note}"
    );
    assert!(line["text"].as_str().unwrap().starts_with(succeeded(output).strip_suffix('\n').unwrap()));
}

#[test]
fn without_a_prompt_each_line_is_a_turn_of_one_chat() {
    let desk = Desk::new();
    desk.write("turns.txt", "cat\n\ncat\n");
    let generate = format!("generate {DECODERS}/llama3 --max-tokens 3");
    let mut command = desk.command(&format!("{generate} --json"));
    let replies = succeeded(command.stdin(File::open(desk.path("turns.txt")).unwrap()).output().unwrap());
    let replies: Vec<Json> = replies.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies.len(), 2);
    assert_eq!(replies[0], desk.json(&format!("{generate} --prompt cat"))[0]);
    assert_ne!(replies[0], replies[1]);
    assert_ne!(replies[0], desk.json(&format!("{generate} --prompt cat --raw"))[0]);
}

#[test]
fn top_p_turns_sampling_on_and_the_seed_decides_it() {
    let desk = Desk::new();
    let generate = format!("generate {DECODERS}/qwen3 --prompt cat --max-tokens 4 --weights int8 --top-p 0.99");
    let with_seed = |seed: u64| desk.json(&format!("{generate} --seed {seed}"));
    let first = with_seed(1);
    assert_eq!(with_seed(1), first);
    assert_ne!(with_seed(2), first);
}

#[test]
fn eval_gives_pythons_perplexity() {
    let desk = Desk::new();
    desk.write("texts.txt", "the cat sat\n\nthe cat sat\n");
    let expected = expected("gpt2");
    let score = &desk.json(&format!("eval {DECODERS}/gpt2 texts.txt"))[0];
    assert!((score["perplexity"].as_f64().unwrap().ln() - expected["loss"].as_f64().unwrap()).abs() < 1e-4);
    assert_eq!(score["count"], 2 * (expected["ids"].as_array().unwrap().len() - 1));
    assert_ne!(&desk.json(&format!("eval {DECODERS}/gpt2 texts.txt --weights int8"))[0], score);
    desk.write("texts.txt", "\n");
    assert!(desk.error(&format!("eval {DECODERS}/gpt2 texts.txt")).contains("no text has two tokens"));
}

#[test]
fn mistakes_name_their_cause() {
    let desk = Desk::new();
    desk.write("texts.txt", "cat\n");
    let generate = format!("generate {DECODERS}/gpt2 --prompt");
    assert!(desk.error(&format!("{generate} {}", "z".repeat(49))).contains("context holds only 48"));
    assert!(desk.error(&format!("{generate} a --temperature=-1")).contains("temperature"));
    assert!(desk.error(&format!("predict {DECODERS}/gpt2 texts.txt")).contains("sinew generate"));
    assert!(desk.run(&format!("inspect {DECODERS}/gpt2")).starts_with("language_model"));
}

#[test]
fn the_example_tunes_a_decoder_that_then_needs_no_source() {
    let desk = Desk::new();
    let source = format!("{}/{DECODERS}/llama3", env!("CARGO_MANIFEST_DIR"));
    for file in fs::read_dir(source).unwrap().map(Result::unwrap) {
        desk.write(&format!("base/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let chat = json!({"messages": [{"role": "user", "content": "cat"}, {"role": "assistant", "content": "the"}]});
    desk.write("chats.jsonl", format!("{chat}\n{chat}\n{}\n{}\n", json!({"text": "the cat"}), json!({"text": ""})));
    let before = desk.json("eval base chats.jsonl").remove(0);
    let settings = "--set data.train=chats.jsonl --set data.dev=chats.jsonl --set optimizer.learn_rate.rate=0.03";
    let train = format!("train examples/chat-lora.cfg --output tuned --set model.layer.source=base {settings}");
    let error = desk.error(&format!("{train} --set task.max_tokens=5"));
    assert!(error.contains("chats.jsonl:1: the conversation has ") && error.contains("max_tokens is 5"), "{error}");
    desk.run(&train);
    let untuned = desk.json("generate base --prompt cat --max-tokens 4");

    fs::remove_dir_all(desk.path("base")).unwrap();
    let after = desk.json("eval tuned chats.jsonl").remove(0);
    assert_eq!(after["count"], before["count"]);
    assert!(after["perplexity"].as_f64() < before["perplexity"].as_f64(), "{before} became {after}");
    assert_ne!(desk.json("generate tuned --prompt cat --max-tokens 4"), untuned);
    desk.run("export tuned --format transformers --output exported");
    let exported = desk.json("eval exported chats.jsonl")[0]["perplexity"].as_f64().unwrap();
    assert!((exported / after["perplexity"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{exported}, not {after}");
    assert!(!String::from_utf8(desk.read("tuned/config.cfg")).unwrap().contains("base"));
}

#[test]
fn a_record_that_would_be_misread_names_its_line() {
    let desk = Desk::new();
    let cases = [
        (json!({"prompt": "a"}), "expected `text` or `messages`"),
        (json!({"messages": [{"role": "Assistant", "content": "a"}]}), "the role \"Assistant\" is not one of"),
        (json!({"text": "a", "messages": []}), "but not both"),
        (json!({"messages": [{"role": "user", "content": "a"}]}), "no message in the role `assistant`"),
        (json!({"messages": [{"role": "assistant", "content": "", "tool_calls": []}]}), "unknown field `tool_calls`"),
    ];
    for (record, message) in cases {
        desk.write("chats.jsonl", format!("{record}\n"));
        let error = desk.error(&format!("eval {DECODERS}/llama3 chats.jsonl"));
        assert!(error.contains("chats.jsonl:1") && error.contains(message), "{error}");
    }
}

#[test]
fn a_quantized_folder_runs_as_the_flag_does() {
    let desk = Desk::new();
    desk.run(&format!("quantize {DECODERS}/qwen3 --weights int4 --output small"));
    let flags = "--prompt cat --max-tokens 4";
    let converted = desk.json(&format!("generate {DECODERS}/qwen3 --weights int4 {flags}"));
    assert_eq!(desk.json(&format!("generate small {flags}")), converted);

    desk.write("texts.txt", "the cat sat\n");
    for weights in ["bf16", "int8", "int4"] {
        let encoder = format!("{DECODERS}/../fixtures/distilbert-classifier");
        desk.run(&format!("quantize {encoder} --weights {weights} --output {weights}"));
        let converted = desk.json(&format!("predict {encoder} texts.txt --weights {weights}"));
        assert_eq!(desk.json(&format!("predict {weights} texts.txt")), converted);
    }
}
