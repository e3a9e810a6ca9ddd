//! `sinew predict` with the models of transformers.

use crate::Desk;

const FIXTURES: &str = "tests/../../../models/transformers/tests/fixtures";

#[test]
fn each_line_gets_a_vector_and_a_cut_text_says_so() {
    let desk = Desk::new();
    desk.write("texts.txt", format!("the cat\n\n{0}\n{0}\n", "the ".repeat(50)));
    let predict = format!("predict {FIXTURES}/bert-sentence texts.txt");
    let answers = desk.json(&predict);
    assert!(answers.iter().all(|answer| answer["embedding"].as_array().unwrap().len() == 12));
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer["truncated"] == true)), [false, false, true, true]);

    let output = desk.command(&predict).output().unwrap();
    let warning = "texts.txt:3: this text is cut to the model's 24 tokens; each such answer says `truncated`";
    assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("warning: {warning}\n"));
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches("\ttruncated\n").count(), 2);
}

#[test]
fn a_prompt_is_chosen_by_name() {
    let desk = Desk::new();
    desk.write("texts.txt", "the cat\n");
    let predict = format!("predict {FIXTURES}/bert-modules texts.txt");
    assert_eq!(desk.run(&predict), desk.run(&format!("{predict} --prompt-name document")));
    assert_ne!(desk.run(&predict), desk.run(&format!("{predict} --prompt-name query")));
}

#[test]
fn such_a_model_is_inspected_but_not_scored() {
    let desk = Desk::new();
    desk.write("texts.txt", "the cat\n");
    assert!(desk.run(&format!("inspect {FIXTURES}/distilbert-classifier")).ends_with("2 labels: no, yes\n"));
    assert!(desk.error(&format!("eval {FIXTURES}/distilbert-classifier texts.txt")).contains("can only predict"));
}
