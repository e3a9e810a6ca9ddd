//! Reads the recordings that `xtask/speech_fixtures.py` makes.

use std::f64::consts::TAU;
use std::io::Cursor;

use sinew_data::Result;
use sinew_data::audio::{LogMel, Recording};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/audio/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn tone(hertz: f64, rate: u32, count: usize) -> Vec<f32> {
    (0..count).map(|index| (0.4 * (TAU * hertz * index as f64 / f64::from(rate)).sin()) as f32).collect()
}

/// Three equal channels of floats.
fn wav(samples: &[f32], rate: u32) -> Vec<u8> {
    let data = Vec::from_iter(samples.iter().flat_map(|sample| sample.to_le_bytes().repeat(3)));
    let size = data.len() as u32;
    let format = [16, 3 | 3 << 16, rate, rate * 12, 12 | 32 << 16].map(u32::to_le_bytes).concat();
    [&b"RIFF"[..], &(size + 36).to_le_bytes(), b"WAVEfmt ", &format, b"data", &size.to_le_bytes(), &data].concat()
}

/// Each is half a second of 440 Hz.
fn files() -> [(&'static str, Vec<u8>); 4] {
    let stored = |name| (name, fixture(name));
    [
        ("tone.wav", wav(&tone(440.0, 22_050, 11_025), 22_050)),
        stored("tone.flac"),
        stored("tone.mp3"),
        stored("tone.ogg"),
    ]
}

fn open(name: &str, bytes: &[u8]) -> Result<Recording<'static>> {
    Recording::from_reader(name, Cursor::new(bytes.to_vec()))
}

fn read(name: &str, bytes: &[u8]) -> Result<Vec<f32>> {
    open(name, bytes)?.read_all()
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

#[test]
fn every_format_gives_the_same_sound_at_the_same_time() {
    for (name, bytes) in files() {
        let samples = open(name, &bytes).unwrap().resampled(16_000).unwrap().read_all().unwrap();
        // A lossy encoder fills up its last frame.
        let spare = if matches!(name, "tone.mp3" | "tone.ogg") { 1152 * 160 / 441 } else { 0 };
        assert!((8000..=8000 + spare).contains(&samples.len()), "{name}: {}", samples.len());
        let error = distance(&samples[500..7500], &tone(440.0, 16_000, 8000)[500..7500]);
        assert!(error < 0.03, "{name}: {error}");
    }
}

#[test]
fn a_cut_off_file_is_an_error() {
    for (name, bytes) in files() {
        for len in [20, bytes.len() * 3 / 4, bytes.len() - 30] {
            let error = read(name, &bytes[..len]).expect_err(name).to_string();
            assert!(error.contains(name) && error.contains("cut off"), "{len} bytes: {error}");
        }
    }
}

#[test]
fn an_mp3_that_states_no_length_must_end_with_a_whole_frame() {
    let mut bytes = fixture("tone.mp3");
    let length = bytes.windows(4).position(|tag| tag == b"Xing" || tag == b"Info").unwrap();
    bytes[length..][..4].fill(0);
    let whole = read("tone.mp3", &bytes).unwrap();
    let tagged = [&bytes[..], b"TAG", &[0xff; 125]].concat();
    assert_eq!(read("tone.mp3", &tagged).unwrap(), whole);
    for cut in [&bytes[..bytes.len() - 30], &[&fixture("tone.mp3")[..], &bytes[..bytes.len() - 30]].concat()] {
        assert!(read("tone.mp3", cut).unwrap_err().to_string().contains("cut off"));
    }
}

#[test]
fn what_is_no_recording_is_an_error() {
    let error = |bytes: &[u8]| read("talk.wav", bytes).unwrap_err().to_string();
    assert!(error(b"").contains("empty"));
    assert!(error(b"Only some words.").contains("expected WAV, FLAC, MP3 or Ogg Vorbis"));
    assert!(error(&wav(&[0.0], 0)).contains("damaged"));
    assert!(error(&wav(&[0.0], 3)).contains("samples a second, got 3"));
    assert!(error(&wav(&[f32::NAN], 8000)).contains("not a finite number"));
}

#[test]
fn a_wav_may_have_no_samples_or_no_length() {
    assert!(open("empty.wav", &wav(&[], 8000)).unwrap().resampled(16_000).unwrap().read_all().unwrap().is_empty());
    let mut piped = wav(&[0.25; 2000], 8000);
    piped[4..8].fill(0xff);
    piped[40..44].fill(0xff);
    assert!(distance(&read("piped.wav", &piped).unwrap(), &[0.25; 2000]) < 1e-6);
}

#[test]
fn joined_files_are_read_whole() {
    for name in ["tone.mp3", "tone.ogg"] {
        let once = read(name, &fixture(name)).unwrap().len();
        assert!(read(name, &fixture(name).repeat(2)).unwrap().len() >= 2 * once, "{name}");
    }
}

#[test]
fn resampling_drops_what_is_too_high() {
    let high = tone(9000.0, 48_000, 9000);
    let samples = Recording::from_samples(&high, 48_000).unwrap().resampled(16_000).unwrap().read_all().unwrap();
    assert!(distance(&samples[500..2500], &[0.0; 2000]) < 1e-4);
}

#[test]
fn the_spectrogram_is_pythons() {
    let answers: Vec<serde_json::Value> = serde_json::from_slice(&fixture("spectrograms.json")).unwrap();
    for answer in answers {
        let warble = |time: f64| 0.5 * (9.0 * time + 1.0).sin().powi(8) * (2000.0 * time * (1.0 + time) + 1.0).sin();
        let times = (0..answer["samples"].as_u64().unwrap()).map(|index| index as f64 / 16_000.0);
        let samples = Vec::from_iter(times.map(|time| warble(time) as f32));
        let features = LogMel::new(answer["bins"].as_u64().unwrap() as usize).compute(&samples, 6);
        let expected: Vec<f32> = serde_json::from_value(answer["features"].clone()).unwrap();
        let error = distance(&features, &expected);
        assert!(error < 2e-4, "{error}");
    }
}
