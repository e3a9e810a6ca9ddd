//! Python's ids and outputs. The texts are empty, accented, spelt like special tokens, at the limit and past it.

use sinew_transformers::registry::json;
use sinew_transformers::{Head, TextModel};

use crate::{answers, assert_close, fixture, load, text_of, values_of};

#[track_caller]
fn assert_agrees_with(model: &TextModel, file: &str) {
    let answers = answers(file);
    let together = model.predict(answers.iter().map(text_of)).unwrap();
    assert_eq!(together.len(), answers.len());
    for (prediction, answer) in together.iter().zip(&answers) {
        let text = text_of(answer);
        assert_eq!(json!(prediction.tokens.ids), answer["ids"], "{text:?}");
        assert_eq!(prediction.tokens.is_truncated, answer["truncated"] == true, "{text:?}");
        // Python's entities are compared where they are merged, in `sinew-tasks`.
        if model.head != Head::Tokens {
            assert_close(&prediction.values, &values_of(answer));
        }
        assert_close(&model.predict([text]).unwrap()[0].values, &prediction.values);
        assert_close(&model.predict([text, text]).unwrap()[1].values, &prediction.values);
    }
}

#[track_caller]
fn assert_agrees(name: &str, head: Head) {
    let model = load(fixture(name)).unwrap();
    assert_eq!(model.head, head);
    assert_agrees_with(&model, &format!("{name}/answers.jsonl"));
}

#[test]
fn the_limit_of_sentence_transformers_overrules_the_tokenizers_limits_and_padding() {
    assert_agrees("bert-sentence", Head::Embedding);
}

#[test]
fn every_pooling_and_module_runs_in_order_after_the_default_prompt() {
    assert_agrees("bert-modules", Head::Embedding);
}

#[test]
fn another_prompt_is_chosen_by_name() {
    let model = load(fixture("bert-modules")).unwrap();
    assert_agrees_with(&model.with_prompt_name("query").unwrap(), "bert-modules/queries.jsonl");
    let error = model.with_prompt_name("question").unwrap_err().to_string();
    assert_eq!(error, "the model has no prompt named \"question\"; it has document, query");
}

#[test]
fn an_old_folder_has_vocab_txt_and_gamma_and_beta() {
    assert_agrees("bert-entities", Head::Tokens);
}

#[test]
fn a_reranker_in_shards_of_f16_reads_pairs_with_type_ids() {
    assert_agrees("bert-reranker", Head::Score { is_sigmoid: false });
}

#[test]
fn the_model_type_does_not_decide_the_tokenizer() {
    assert_agrees("bert-unigram", Head::Labels);
}

#[test]
fn distilbert_in_bf16() {
    assert_agrees("distilbert-classifier", Head::Classes);
}

#[test]
fn roberta_from_pretraining_gives_the_mean_of_its_tokens() {
    assert_agrees("roberta-masked", Head::Embedding);
}

#[test]
fn roberta_with_a_space_before_the_text() {
    assert_agrees("roberta-entities", Head::Tokens);
}

#[test]
fn xlm_roberta() {
    assert_agrees("xlm-roberta-reranker", Head::Score { is_sigmoid: true });
}

#[test]
fn mpnet_with_every_bucket_of_distances() {
    assert_agrees("mpnet-sentence", Head::Embedding);
}

#[test]
fn modernbert_past_its_window() {
    assert_agrees("modernbert-classifier", Head::Classes);
}

#[test]
fn more_texts_than_fit_a_batch_keep_their_order() {
    let answers = answers("bert-sentence/answers.jsonl");
    let many = || answers.iter().cycle().take(200);
    let predictions = load(fixture("bert-sentence")).unwrap().predict(many().map(text_of)).unwrap();
    assert!(predictions.iter().map(|prediction| prediction.tokens.ids.len()).sum::<usize>() > 2048);
    assert_eq!(predictions.len(), 200);
    predictions.iter().zip(many()).for_each(|(got, answer)| assert_close(&got.values, &values_of(answer)));
}
