use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::{Desk, pets, succeeded};

/// A run with dropout that spends most of its time saving, so that a kill is likely to cut a save short.
pub(crate) const DIGITS: &str =
    "train examples/digits.cfg --set training.epochs=6 --set training.batch_size=100 --checkpoint-every 0";

pub(crate) fn contents(desk: &Desk, folder: &str) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(desk.path(folder)).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

/// Starts a run, and returns some milliseconds after it has reported an epoch or has ended.
pub(crate) fn interrupt(mut command: Command, milliseconds: u64) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    sleep(Duration::from_millis(milliseconds));
    child
}

#[test]
fn a_run_that_is_killed_and_resumed_ends_with_the_same_folder() {
    let desk = Desk::new();
    desk.run(&format!("{DIGITS} --output whole"));
    let line = format!("{DIGITS} --output cut --resume");
    for milliseconds in [0, 3, 11] {
        let mut child = interrupt(desk.command(&line), milliseconds);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert!(!desk.run(&line).contains("epoch 3/6"));
    assert!(contents(&desk, "cut") == contents(&desk, "whole"));
}

#[test]
fn a_checkpoint_in_the_first_format_goes_on_for_more_epochs_with_data_that_has_moved() {
    let desk = pets();
    desk.write("old/checkpoint.safetensors", include_bytes!("../fixtures/pets-checkpoint-v1.safetensors"));
    desk.write("moved.csv", String::from_utf8(desk.read("pets.csv")).unwrap().replace(',', ";").replace('\n', "\r\n"));
    let resumed = desk.run("train pets.cfg --output old --resume --set data.train=moved.csv");
    assert!(resumed.starts_with("epoch 3/5"), "{resumed}");
    let scores = |log: &str| log.rsplit_once("): ").unwrap().1.to_owned();
    assert_eq!(scores(&resumed), scores(&desk.run("train pets.cfg --set data.hold_out_every=5")));
    assert_eq!(String::from_utf8(desk.read("old/metrics.csv")).unwrap().lines().count(), 6);
}

#[test]
fn another_config_or_other_data_is_not_resumed() {
    let desk = pets();
    desk.run("train pets.cfg");
    let before = contents(&desk, "models/pets");
    desk.write("other.csv", String::from_utf8(desk.read("pets.csv")).unwrap().replace("0,", "1,"));
    let cases = [
        ("--set optimizer.learn_rate=0.2", "`optimizer.learn_rate` is 0.2 here, but 0.1 in the checkpoint"),
        ("--set data.standardize=false", "`data.standardize` is false here, but true in the checkpoint"),
        ("--set data.train=other.csv", "`data.train` is 32 examples with the fingerprint"),
        ("--set training.epochs=2", "it has 5 epochs, which is more than the 2 asked for"),
        ("--no-checkpoint", "cannot be used with"),
    ];
    for (arguments, expected) in cases {
        let message = desk.error(&format!("train pets.cfg --resume {arguments}"));
        assert!(message.contains(expected), "{arguments}: {message}");
    }
    assert!(contents(&desk, "models/pets") == before);
}

#[test]
fn a_users_file_is_never_taken_for_a_checkpoint() {
    let desk = pets();
    desk.write("out/checkpoint.safetensors", "mine");
    assert!(desk.error("train pets.cfg --output out").contains("checkpoint.safetensors: this is not a checkpoint"));
    desk.run("train pets.cfg --output out --no-checkpoint");
    assert_eq!(desk.read("out/checkpoint.safetensors"), b"mine");
}

#[test]
fn a_launcher_that_started_one_rank_changes_nothing() {
    let desk = pets();
    // A batch script, and `mpirun -n 1` inside a job of four.
    for variables in [&[("SLURM_NTASKS", "4")][..], &[("OMPI_COMM_WORLD_SIZE", "1"), ("SLURM_STEP_NUM_TASKS", "4")]] {
        succeeded(desk.command("train pets.cfg").envs(variables.iter().copied()).output().unwrap());
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    let desk = pets();
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let output = desk.command("train pets.cfg").env(variable, "2").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains("one of 2 ranks, but sinew was built without MPI"), "{message}");
        assert!(output.status.code() == Some(1) && !desk.path("models").exists());
    }
}
