//! Whisper, on the checkpoints that `xtask/speech_fixtures.py` makes. Their windows are a second long.

use std::fs;
use std::path::{Path, PathBuf};

use sinew_data::audio::LogMel;
use sinew_transformers::registry::files::{load_safetensors, save_safetensors};
use sinew_transformers::registry::layers::{Cache, Context, Mode};
use sinew_transformers::registry::ops::DType;
use sinew_transformers::registry::{Json, json};
use sinew_transformers::{Recording, Result, SpeechModel, Tensor, Transcript, TranscriptionOptions, Weights, cpu};

use crate::{distance, offline};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/speech").join(name)
}

fn load(name: &str) -> SpeechModel {
    SpeechModel::load(folder(name), &offline(), cpu()).unwrap()
}

fn read_json(path: PathBuf) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn copy_of_multilingual() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(folder("multilingual")).unwrap().map(|entry| entry.unwrap()) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

/// The multilingual model, with another value in one of its files.
fn load_with(file: &str, key: &str, value: Json) -> Result<SpeechModel> {
    let copy = copy_of_multilingual();
    let mut settings = read_json(copy.path().join(file));
    settings[key] = value;
    fs::write(copy.path().join(file), settings.to_string()).unwrap();
    SpeechModel::load(copy.path(), &offline(), cpu())
}

fn warble(count: u64) -> Vec<f32> {
    let at = |time: f64| 0.5 * (9.0 * time + 1.0).sin().powi(8) * (2000.0 * time * (1.0 + time) + 1.0).sin();
    (0..count).map(|index| at(index as f64 / 16_000.0) as f32).collect()
}

fn transcribe(model: &SpeechModel, samples: &[f32], language: Option<&str>, timestamps: bool) -> Result<Transcript> {
    let mut options = TranscriptionOptions::default();
    options.language = language.map(String::from);
    options.timestamps = timestamps;
    model.transcribe(Recording::from_samples(samples, 16_000)?, &options)
}

/// The logits after `ids`, which are read so many at a time.
fn logits(model: &SpeechModel, bins: usize, ids: &[i64], step: usize) -> Vec<f32> {
    let features = Tensor::from_vec(LogMel::new(bins).compute(&warble(9000), 100), [bins, 100], cpu()).unwrap();
    let memory: Tensor = model.model().at("model.encoder").unwrap().predict(&features).unwrap();
    let mode = Mode::predict().with_context(Context::new().with_memory(memory));
    let mut cache = Cache::new();
    let mut logits = Vec::new();
    for ids in ids.chunks(step) {
        let ids = Tensor::from_vec(ids.to_vec(), [ids.len()], cpu()).unwrap();
        logits = model.model().predict_cached::<Tensor>(&ids, &mode, &mut cache).unwrap().to_vec().unwrap();
    }
    logits
}

#[test]
fn logits_are_pythons_however_the_tokens_are_read() {
    for (name, bins) in [("multilingual", 80), ("english", 128)] {
        let answers = read_json(folder(name).join("answers.json"));
        let ids: Vec<i64> = serde_json::from_value(answers["ids"].clone()).unwrap();
        let expected: Vec<f32> = serde_json::from_value(answers["logits"].clone()).unwrap();
        for step in [1, 2, ids.len()] {
            let error = distance(&logits(&load(name), bins, &ids, step), &expected);
            assert!(error < 1e-3, "{name}, {step} at a time: {error}");
        }
    }
}

#[test]
fn transcripts_and_segments_are_pythons() {
    for name in ["multilingual", "english"] {
        let model = load(name);
        for answer in read_json(folder(name).join("answers.json"))["transcripts"].as_array().unwrap() {
            let samples = warble(answer["samples"].as_u64().unwrap());
            let got = transcribe(&model, &samples, answer["asked"].as_str(), answer["timestamps"] == true).unwrap();
            let got = serde_json::to_value(got).unwrap();
            for key in ["language", "segments", "text"] {
                assert_eq!(got[key], answer[key], "{name}: {answer}");
            }
        }
    }
}

#[test]
fn a_long_recording_is_read_whole_without_timestamps_too() {
    let model = load("multilingual");
    let plain = transcribe(&model, &warble(40_000), None, false).unwrap();
    assert_eq!(plain.text, transcribe(&model, &warble(40_000), None, true).unwrap().text);
    assert_eq!(plain.to_srt(), None);
}

#[test]
fn silence_has_no_text_and_no_language() {
    let model = load("multilingual");
    for samples in [vec![], vec![0.0; 40_000], [3e-5, -3e-5].repeat(4000)] {
        let got = serde_json::to_value(transcribe(&model, &samples, None, true).unwrap()).unwrap();
        assert_eq!(got, json!({"text": "", "language": null, "segments": []}));
    }
}

#[test]
fn speech_after_silence_keeps_its_time() {
    let model = load("multilingual");
    let mut early = transcribe(&model, &warble(12_800), None, true).unwrap();
    let late = transcribe(&model, &[vec![0.0; 32_000], warble(12_800)].concat(), None, true).unwrap();
    assert_eq!((&late.text, &late.language), (&early.text, &early.language));
    let segments = early.segments.as_mut().unwrap();
    assert!((late.segments.unwrap()[0].start - segments[0].start - 2.0).abs() < 1e-9);

    segments.truncate(1);
    (segments[0].start, segments[0].end, segments[0].text) = (59.98, 3723.04, "One\ntwo".into());
    assert_eq!(early.to_srt().unwrap(), "1\n00:00:59,980 --> 01:02:03,040\nOne two\n\n");
}

#[test]
fn int8_stays_close_and_reaches_the_head() {
    let model = load("multilingual");
    let narrow = model.with_weights(Weights::Int8).unwrap();
    for path in
        ["model.decoder.embed_tokens", "model.encoder.layers.0.fc1", "model.decoder.layers.1.encoder_attn.k_proj"]
    {
        assert!(!narrow.model().at(path).unwrap().param("W").unwrap().dtype().is_float(), "{path}");
    }
    let error = distance(&logits(&narrow, 80, &[29, 3], 1), &logits(&model, 80, &[29, 3], 1));
    assert!(error < 0.5, "{error}");
}

#[test]
fn the_decoders_matrices_are_kept_in_f16_only_if_that_loses_nothing() {
    let with_weights_in = |dtype: DType| {
        let copy = copy_of_multilingual();
        let path = copy.path().join("model.safetensors");
        let mut tensors = load_safetensors(folder("multilingual").join("model.safetensors"), cpu()).unwrap();
        tensors.values_mut().for_each(|tensor| *tensor = tensor.cast(DType::F16).unwrap().cast(dtype).unwrap());
        save_safetensors(path, &tensors).unwrap();
        SpeechModel::load(copy.path(), &offline(), cpu()).unwrap()
    };
    let dtypes = |model: &SpeechModel| {
        ["encoder", "decoder"]
            .map(|side| model.model().at(&format!("model.{side}.layers.0.fc1")).unwrap().param("W").unwrap().dtype())
    };
    let (wide, half) = (with_weights_in(DType::F32), with_weights_in(DType::F16));
    assert_eq!(dtypes(&load("multilingual")), [DType::F32, DType::F32]);
    assert_eq!(dtypes(&wide), [DType::F32, DType::F16]);
    assert_eq!(dtypes(&half), [DType::F16, DType::F16]);
    let expected = logits(&wide, 80, &[29, 3], 1);
    assert!(distance(&logits(&half, 80, &[29, 3], 1), &expected) < 1e-4);
    assert!(distance(&logits(&half.with_weights(Weights::Int8).unwrap(), 80, &[29, 3], 1), &expected) < 0.5);
}

#[test]
fn a_quantized_folder_gives_what_converting_gives() {
    let model = load("multilingual");
    for weights in [Weights::Bf16, Weights::Int8, Weights::Int4] {
        let folder = tempfile::tempdir().unwrap();
        model.save_quantized(weights, folder.path()).unwrap();
        let saved = SpeechModel::load(folder.path(), &offline(), cpu()).unwrap();
        assert_eq!(logits(&saved, 80, &[29, 3], 1), logits(&model.with_weights(weights).unwrap(), 80, &[29, 3], 1));
        assert!(saved.save_quantized(weights, folder.path().join("again")).is_err());
    }
}

#[test]
fn a_folder_may_name_its_language() {
    for (key, value) in [("language", json!("<|fr|>")), ("forced_decoder_ids", json!([[1, 31], [2, 34]]))] {
        let model = load_with("generation_config.json", key, value).unwrap();
        assert_eq!(transcribe(&model, &[], None, false).unwrap().language.unwrap(), "fr");
    }
}

#[test]
fn what_is_unknown_is_an_error_that_names_it() {
    let error = |name| transcribe(&load(name), &[], Some("xx"), false).unwrap_err().to_string();
    assert!(error("multilingual").contains("one of de, en, fr"));
    assert!(error("english").contains("only en"));
    for (file, key, value) in [
        ("config.json", "scale_embedding", json!(true)),
        ("config.json", "decoder_attention_heads", json!(3)),
        ("preprocessor_config.json", "hop_length", json!(100)),
        ("generation_config.json", "num_beams", json!(5)),
        ("generation_config.json", "no_timestamps_token_id", json!(5000)),
    ] {
        assert!(load_with(file, key, value).unwrap_err().to_string().contains(key));
    }
}
