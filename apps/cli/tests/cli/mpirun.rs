//! Real jobs on this host, under Open MPI.

use std::process::Command;

use crate::resuming::{DIGITS, contents, interrupt};
use crate::{Desk, pets, succeeded};

/// A job with a rank for each line of arguments. Rank `N` writes its process id to `pid-N`.
fn mpirun(desk: &Desk, lines: &[&str]) -> Command {
    let mut command = Command::new("mpirun");
    command.current_dir(desk.path("")).env("TMPDIR", desk.path(""));
    command.args(
        "--oversubscribe --allow-run-as-root --bind-to none --timeout 300 --mca mpi_yield_when_idle 1".split(' '),
    );
    for (rank, line) in lines.iter().enumerate() {
        let (alone, script) = (desk.command(line), format!("echo $$ > pid-{rank} && exec \"$@\""));
        command.args((rank > 0).then_some(":")).args(["-n", "1", "sh", "-c", &script, "sh"]);
        command.arg(alone.get_program()).args(alone.get_args());
    }
    command
}

#[test]
fn three_ranks_print_once_and_score_as_one_does() {
    let desk = pets();
    // The last batch has two examples.
    let line = "train pets.cfg --set training.batch_size=10";
    let without_times =
        |log: &str| log.lines().map(|line| line.split('%').next().unwrap().into()).collect::<Vec<String>>();
    let output = mpirun(&desk, &[line; 3]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("3 ranks").count(), 1);
    assert_eq!(without_times(&succeeded(output)), without_times(&desk.run(line)));
}

#[test]
fn a_mistake_on_any_rank_is_reported_once() {
    let desk = pets();
    desk.write("other.csv", String::from_utf8(desk.read("pets.csv")).unwrap().replace("0,", "1,"));
    let cases = [
        (
            "",
            "--set training.batch_size=9",
            "rank 1: the ranks disagree: `training.batch_size` is 9 here, but 8 on rank 0",
        ),
        ("", "--set data.train=other.csv", "rank 1: the ranks disagree: `data.dev` is 8 examples"),
        ("", "--set data.train=absent.csv", "rank 1: absent.csv: "),
        ("--output pets.csv", "", "rank 0: pets.csv: "),
        ("--set training.epochs=0", "--set training.epochs=0", "override of `training.epochs`"),
    ];
    for (first, second, expected) in cases {
        let lines = [first, second].map(|arguments| format!("train pets.cfg {arguments}"));
        let output = mpirun(&desk, &[&lines[0], &lines[1]]).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            message.contains(&format!("error: {expected}")) && message.matches("error: ").count() == 1,
            "{message}"
        );
        assert!(output.status.code() == Some(1) && !desk.path("models/pets/meta.json").exists(), "{message}");
    }
}

#[test]
fn a_job_ends_when_a_rank_is_killed_and_resumes_to_the_same_folder() {
    let desk = Desk::new();
    let [whole, cut] = ["whole", "cut"].map(|folder| format!("{DIGITS} --output {folder} --resume"));
    succeeded(mpirun(&desk, &[&whole[..]; 2]).output().unwrap());
    let mut killed = 0;
    for (rank, milliseconds) in [(0, 0), (1, 3), (0, 11)] {
        let mut job = interrupt(mpirun(&desk, &[&cut[..]; 2]), milliseconds);
        Command::new("sh")
            .current_dir(desk.path(""))
            .arg("-c")
            .arg(format!("kill -9 $(cat pid-{rank})"))
            .status()
            .unwrap();
        killed += usize::from(job.wait().unwrap().code() == Some(128 + 9));
    }
    assert!(killed > 0 && !succeeded(mpirun(&desk, &[&cut[..]; 2]).output().unwrap()).contains("epoch 3/6"));
    assert!(contents(&desk, "cut") == contents(&desk, "whole"));
}

#[test]
fn two_ranks_take_a_gpu_each_or_say_why_not() {
    let desk = pets();
    let output = mpirun(&desk, &["train pets.cfg --device cuda"; 2]).output().unwrap();
    if sinew_registry::device("cuda:1").is_ok() {
        let scores = |log: &str| log.rsplit_once("): ").unwrap().1.to_owned();
        assert_eq!(scores(&succeeded(output)), scores(&desk.run("train pets.cfg")));
    } else {
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && (message.contains("cannot open cuda") || message.contains("NCCL")),
            "{message}"
        );
    }
}
