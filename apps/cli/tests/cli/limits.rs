//! What is too large is refused with a message, in a process that has 1 GiB of memory.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use flate2::write::GzEncoder;
use flate2::{Compression, Crc};

use crate::{Desk, PETS_CONFIG, pets};

impl Desk {
    #[track_caller]
    fn refuses(&self, line: &str, expected: &str) {
        let (sinew, mut capped) = (self.command(&format!("{line} --device cpu")), Command::new("sh"));
        capped.args(["-c", "ulimit -v 1048576 && exec \"$@\"", "sh"]).arg(sinew.get_program()).args(sinew.get_args());
        // Each thread takes some of the address space.
        let output = capped.current_dir(&self.0).env("SINEW_THREADS", "2").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && message.contains(expected),
            "{line}: {}: {message:.500}",
            output.status
        );
    }

    /// A file that goes on with zeros, which take no room on the disk.
    fn write_padded(&self, name: &str, start: &[u8], length: u64) {
        self.write(name, start);
        File::options().write(true).open(self.path(name)).unwrap().set_len(length).unwrap();
    }

    fn copy_folder(&self, from: &Path, to: &str) {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(from)).unwrap().flatten() {
            let (from, to) = (entry.path(), format!("{to}/{}", entry.file_name().display()));
            if from.is_dir() { self.copy_folder(&from, &to) } else { self.write(&to, fs::read(from).unwrap()) }
        }
    }
}

/// Unzips to `start` and then 4 GiB of `filler`.
fn bomb(start: &[u8], filler: u8) -> Vec<u8> {
    let zip = |bytes: &[u8]| {
        let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
        zipped.write_all(bytes).and_then(|()| zipped.finish()).unwrap()
    };
    [zip(start), zip(&vec![filler; 1 << 20]).repeat(4096)].concat()
}

fn idx(shape: [u32; 2]) -> Vec<u8> {
    [[0, 0, 8, 2], shape[0].to_be_bytes(), shape[1].to_be_bytes()].concat()
}

#[test]
fn data_files() {
    let desk = pets();
    desk.write_padded("line.csv", b"1,a\n", 900 << 20);
    desk.write_padded("line.conllu", b"# ", 900 << 20);
    desk.write("line.csv.gz", bomb(b"1,a\n", b'1'));
    desk.write("wide.csv", ",".repeat(1 << 20));
    desk.write("quote.csv", format!("1,a\n2,\"{}", ("b".repeat(1023) + "\n").repeat(17 << 10)));
    desk.write("declared-images.gz", bomb(&idx([1 << 31, 784]), 0));
    desk.write("declared-labels.gz", bomb(&idx([1 << 31, 1]), 0));
    desk.write("longer-labels", [&idx([2, 1])[..], &[0, 1]].concat());
    desk.write_padded("absent-labels", &idx([1 << 20, 1]), 12 + (1 << 20));
    desk.write("longer-images.gz", bomb(&idx([2, 2]), 0));
    desk.write("absent-images", idx([1 << 20, 1 << 10]));
    desk.write("wide-images", idx([0, 1 << 30]));
    let cases = [
        ("line.csv", "line.csv:2: the line is past the limit of 16 MiB"),
        ("line.conllu", "line.conllu:1: the line is past the limit of 16 MiB"),
        ("line.csv.gz", "line.csv.gz:2: the line is past the limit of 16 MiB"),
        ("wide.csv", "wide.csv:1: the row is past the limit of 1048576 cells"),
        ("quote.csv", "quote.csv:2: the row is past the limit of 16 MiB; is a closing quote missing?"),
        ("declared-images.gz", "declared-images.gz: out of memory"),
        ("longer-images.gz", "needs 4 bytes, got more"),
        ("absent-images", "needs 1073741824 bytes, got 0"),
        ("wide-images", "past the limit of 1048576 values in an item"),
    ];
    for (name, expected) in cases {
        desk.refuses(&format!("train pets.cfg --set data.label=null --set data.train={name}"), expected);
    }
}

#[test]
fn configs() {
    let desk = pets();
    let doubling = |first: &str| {
        (1..40).fold(format!("[v]\n0 = {first}\n"), |text, at| format!("{text}{at} = [${{{0}}}, ${{{0}}}]\n", at - 1))
    };
    let model = |layer: &str| PETS_CONFIG.replace("@layers = \"Softmax.v2\"", layer);
    let copies =
        |n: usize, orig: &str| format!(r#"{{"@layers": "clone.v1", "n": {n}, "orig": {{"@layers": {orig}}}}}"#);
    let chain =
        |layer: String, count: usize| model(&format!("@layers = chain.v1\n* = [{}]", vec![layer; count].join(",")));
    let both_ways =
        r#"{"@layers": "bidirectional.v1", "l2r": "#.repeat(40) + r#"{"@layers": "noop.v1"}"# + &"}".repeat(40);
    let cases = [
        (doubling(&"a".repeat(1000)), "grows past the limit of 1000000 values or 32 MiB"),
        (format!("[a]\nb = {}", "[".repeat(100_000)), "nest past the limit of 64 levels"),
        (chain(copies(1 << 40, "\"noop.v1\""), 1), "at most 100000 copies"),
        (chain(copies(60_000, "\"noop.v1\""), 1000), "grows past the limit of 100000 layers"),
        (chain(both_ways, 1), "grows past the limit of 100000 layers"),
        (chain(copies(9999, r#""PyTorchLSTM.v1", "nO": 2, "nI": 2, "depth": 1000"#), 1), "copies of this layer"),
        (chain(r#"{"@layers": "Relu.v1", "nO": 1000000000}"#.into(), 2), "out of memory"),
        (chain(r#"{"@layers": "Relu.v1", "nO": 10000000000000}"#.into(), 2), "at most 2^40 elements"),
    ];
    desk.write("pets.csv", format!("age,kind\n{}", "1,2.5\n".repeat(5)));
    for (config, expected) in cases {
        desk.write("large.cfg", config);
        desk.refuses("train large.cfg", expected);
    }
    desk.write_padded("large.cfg", b"[a]\n", 2 << 30);
    desk.refuses("train large.cfg", "32 MiB");
}

#[test]
fn the_files_of_a_model() {
    let with_header = |header: &str, length: usize| [&(length as u64).to_le_bytes(), header.as_bytes()].concat();
    let whole = |header: String| with_header(&header, header.len());
    let tensor = |shape: &str| whole(format!(r#"{{"W":{{"dtype":"F32","shape":[{shape}],"data_offsets":[0,0]}}}}"#));
    let large = r#"{"W":{"dtype":"U8","shape":[2147483648],"data_offsets":[0,2147483648]},
        "__metadata__":{"sinew":"{\"format_version\":1,\"layers\":[]}"}}"#;
    let meta = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pets-v1/meta.json")).unwrap();
    let mut wide: serde_json::Value = serde_json::from_str(&meta).unwrap();
    wide["preprocessing"]["columns"] = serde_json::json!({"count": 1u64 << 40, "label": 0, "ignored": []});
    wide["preprocessing"]["shape"][0] = (1u64 << 40).into();
    let (own, spacy) = ("tests/fixtures/pets-v1", "../../models/spacy/tests/spacy/tiny");
    let cases = [
        // folder, file, its start, its length if that is more, the message
        (own, "model.safetensors", with_header("{}", 1 << 40), 0, "header too large"),
        (own, "model.safetensors", with_header("{}", 101_000_000), 101_000_008, "past the limit of 100 MB"),
        (own, "model.safetensors", tensor("1000000,1000000"), 0, "not a whole safetensors file"),
        (own, "model.safetensors", Vec::new(), 2 << 30, "not a whole safetensors file"),
        (own, "model.safetensors", whole(large.into()), (8 + large.len() as u64) + (2 << 30), "out of memory"),
        (own, "meta.json", Vec::new(), 2 << 30, "meta.json: out of memory"),
        (own, "meta.json", wide.to_string().into(), 0, "disagree"),
        (spacy, "tokenizer", Vec::new(), 2 << 30, "tokenizer: out of memory"),
        (spacy, "tokenizer", b"\xdd\xff\xff\xff\xff".into(), 0, "cut short"),
        (spacy, "tokenizer", b"\xc6\xff\xff\xff\xff".into(), 0, "cut short"),
        (spacy, "tokenizer", vec![0x91; 1 << 20], 0, "depth limit"),
        (spacy, "ner/model", b"\xdd\xff\xff\xff\xff".into(), 0, "cut short"),
        (spacy, "ner/model", vec![0x91; 1 << 20], 0, "depth limit"),
        (spacy, "ner/model", b"\xc6\xff\xff\xff\xff".into(), 0, "cut short"),
    ];
    for (folder, name, start, length, expected) in cases {
        let desk = pets();
        desk.copy_folder(folder.as_ref(), "model");
        desk.write_padded(&format!("model/{name}"), &start, length.max(start.len() as u64));
        desk.refuses("predict model pets.csv", expected);
    }
}

#[test]
fn a_file_of_a_model_cannot_be_a_pipe_that_never_ends() {
    let own = ["config.cfg", "model.safetensors"].map(|name| ("tests/fixtures/pets-v1", name));
    let spacy = ["config.cfg", "tokenizer", "ner/model", "tagger/cfg"]
        .map(|name| ("../../models/spacy/tests/spacy/tiny", name));
    for (folder, name) in own.into_iter().chain(spacy) {
        let desk = pets();
        desk.copy_folder(folder.as_ref(), "model");
        assert!(Command::new("mkfifo").arg(desk.path("pipe")).status().unwrap().success());
        let path = desk.path(&format!("model/{name}"));
        fs::remove_file(&path).and_then(|()| symlink(desk.path("pipe"), &path)).unwrap();
        desk.refuses("predict model pets.csv", &format!("{name}: this is not a regular file"));
    }
}

/// The start of a file of 16-bit RGBA.
fn png(width: u32, height: u32) -> Vec<u8> {
    let chunk = |content: &[u8]| {
        let mut sum = Crc::new();
        sum.update(content);
        [&(content.len() as u32 - 4).to_be_bytes(), content, &sum.sum().to_be_bytes()].concat()
    };
    let header = [&b"IHDR"[..], &width.to_be_bytes(), &height.to_be_bytes(), &[16, 6, 0, 0, 0]].concat();
    [&b"\x89PNG\r\n\x1a\n"[..], &chunk(&header), &chunk(b"IDAT\x78\x9c"), &chunk(b"IEND")].concat()
}

#[test]
fn images() {
    let desk = Desk::new();
    desk.write("a.cfg", "[data]\ntrain = photos\nshape = [3, 4, 4]\n[model]\n@layers = Softmax.v2");
    let cases = [
        (png(60_000, 60_000), "the image is 60000 × 60000, past the limit of 134217728 pixels"),
        (png(1, 1 << 27), "or 1048576 on a side"),
        (png(11_000, 12_000), "0.png: cpu: out of memory"),
    ];
    for (image, expected) in cases {
        desk.write("photos/a/0.png", image);
        desk.refuses("train a.cfg", expected);
    }
    desk.write_padded("photos/a/0.png", &png(1, 1), 2 << 30);
    desk.refuses("train a.cfg", "past the limit of 512 MiB");
}

#[test]
fn prediction_streams_in_level_memory() {
    let desk = pets();
    let row = format!("12000,3,{}\n", "x".repeat(16 << 10));
    let mut rows = GzEncoder::new(Vec::new(), Compression::fast());
    rows.write_all(row.repeat(64).as_bytes()).unwrap();
    let mut header = GzEncoder::new(Vec::new(), Compression::fast());
    header.write_all(b"grams,age,note\n").unwrap();
    // It unzips to 128 MiB, which is as much as the process may have in all.
    desk.write("long.csv.gz", [header.finish().unwrap(), rows.finish().unwrap().repeat(128)].concat());
    let sinew = desk.command("predict tests/fixtures/pets-v1 long.csv.gz --device cpu");
    let mut capped = Command::new("sh");
    capped.args(["-c", "ulimit -d 131072 && exec \"$@\"", "sh"]).arg(sinew.get_program()).args(sinew.get_args());
    let output = capped.current_dir(&desk.0).env("SINEW_THREADS", "1").output().unwrap();
    assert_eq!(crate::succeeded(output).lines().filter(|line| line.starts_with("dog")).count(), 64 * 128);
}
