//! What `train` and `quantize` may do to the output folder, and what they leave in it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::resuming::contents;
use crate::{PETS_CONFIG, pets};

#[test]
fn another_run_is_replaced_only_on_request() {
    let desk = pets();
    desk.write("other.csv", String::from_utf8(desk.read("pets.csv")).unwrap().replace("3020,", "3021,"));
    for first in ["", "--no-checkpoint"] {
        let folder = format!("out{first}");
        let train = format!("train pets.cfg --output {folder}");
        desk.run(&format!("{train} {first}"));
        let before = contents(&desk, &folder);
        let others = [
            "--set training.epochs=1",
            "--set training.epochs=9",
            "--set optimizer.learn_rate=0.2",
            "--set data.train=other.csv",
            "--set training.seed=1 --no-checkpoint",
        ];
        for other in others {
            assert!(desk.error(&format!("{train} {other}")).contains("--overwrite"), "{first} then {other}");
        }
        desk.error(&format!("{train} --resume --set training.seed=1"));
        desk.run(&format!("{train} {first}"));
        assert!(contents(&desk, &folder) == before);

        desk.run(&format!("{train} --set training.seed=1 --overwrite --no-checkpoint"));
        assert!(desk.read(&format!("{folder}/model.safetensors")) != before[std::ffi::OsStr::new("model.safetensors")]);
        assert!(!desk.path(&format!("{folder}/checkpoint.safetensors")).exists());
    }
}

#[test]
fn an_unfinished_run_is_kept_too() {
    let desk = pets();
    desk.run("train pets.cfg --output done");
    desk.write("cut/checkpoint.safetensors", desk.read("done/checkpoint.safetensors"));
    let message = desk.error("train pets.cfg --output cut --set optimizer.learn_rate=0.2");
    assert!(message.contains("another run's checkpoint (`optimizer.learn_rate` is 0.2 here"), "{message}");
}

#[test]
fn quantizing_replaces_no_other_model() {
    let desk = pets();
    desk.run("train pets.cfg --output f32");
    desk.run("train pets.cfg --output other --set training.seed=1");
    for _ in 0..2 {
        desk.run("quantize f32 --calibrate pets.csv --output int8");
    }
    assert!(desk.error("train pets.cfg --output int8").contains("--overwrite"));
    assert!(desk.error("quantize f32 --calibrate pets.csv --output other").contains("--overwrite"));
    desk.run("quantize f32 --calibrate pets.csv --output other --overwrite");
    assert!(contents(&desk, "other") == contents(&desk, "int8"));
}

#[test]
fn a_second_run_into_the_same_folder_is_refused_while_the_first_goes_on() {
    let desk = pets();
    // Nobody reads this run's output, so it stalls long before its end.
    let line = "train pets.cfg --set training.epochs=1000000";
    let mut first = desk.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(first.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let seconds = ["", "--overwrite", "--resume"].map(|flag| desk.command(&format!("train pets.cfg {flag}")).output());
    first.kill().unwrap();
    first.wait().unwrap();
    for second in seconds.map(Result::unwrap) {
        assert!(String::from_utf8(second.stderr).unwrap().contains("another run is writing to this folder"));
    }
    desk.run("train pets.cfg --overwrite");
}

#[test]
fn the_folder_holds_no_path_or_private_section() {
    let desk = pets();
    desk.write("confidential/pets.csv", desk.read("pets.csv"));
    desk.write("pets.cfg", format!("{PETS_CONFIG}\n[secrets]\ntoken = \"sesame\""));
    desk.run("train pets.cfg --set data.train=confidential/pets.csv --output f32");
    desk.run("quantize f32 --calibrate confidential/pets.csv --output int8");
    for (name, bytes) in contents(&desk, "f32").into_iter().chain(contents(&desk, "int8")) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("confidential") && !text.contains("sesame"), "{name:?}");
    }
    let config = String::from_utf8(desk.read("f32/config.cfg")).unwrap();
    assert_eq!(config.lines().filter(|line| line.starts_with('[')).collect::<Vec<_>>(), ["[model]"]);
}
