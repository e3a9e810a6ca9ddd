//! `sinew predict` with Whisper.

use std::fs;
use std::path::Path;

use crate::Desk;

/// A desk with a tiny `whisper`, `tone.flac` and the first part of it.
fn desk() -> Desk {
    let desk = Desk::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for entry in fs::read_dir(root.join("models/transformers/tests/speech/multilingual")).unwrap() {
        let path = entry.unwrap().path();
        desk.write(&format!("whisper/{}", path.file_name().unwrap().display()), fs::read(&path).unwrap());
    }
    let tone = fs::read(root.join("data/tests/audio/tone.flac")).unwrap();
    desk.write("cut.flac", &tone[..tone.len() / 2]);
    desk.write("tone.flac", tone);
    desk
}

#[test]
fn a_recording_becomes_text_segments_or_subtitles() {
    let desk = desk();
    let plain = &desk.json("predict whisper tone.flac --language fr")[0];
    assert_eq!(Vec::from_iter(plain.as_object().unwrap().keys()), ["audio", "text", "language"]);
    assert_eq!([&plain["audio"], &plain["language"]], ["tone.flac", "fr"]);
    assert_eq!(desk.run("predict whisper tone.flac --language fr").trim_end(), plain["text"]);

    let timed = &desk.json("predict whisper tone.flac --timestamps --weights int8")[0];
    let subtitles = desk.run("predict whisper tone.flac --srt --weights int8");
    assert!(subtitles.starts_with("1\n00:00:00,"), "{subtitles}");
    assert_eq!(subtitles.lines().nth(2).unwrap(), timed["segments"][0]["text"]);
}

#[test]
fn mistakes_are_named() {
    let desk = desk();
    let error = desk.error("predict whisper cut.flac tone.flac");
    assert!(error.contains("cut.flac: the recording is cut off") && error.contains("1 of 2 inputs failed"), "{error}");
    assert!(desk.error("predict whisper tone.flac tone.flac --srt").contains("one recording"));
    assert!(desk.error("inspect whisper").contains("only transcribes"));
}
