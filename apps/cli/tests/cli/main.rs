//! Runs the `sinew` binary as a user would.

mod defaults;
mod folders;
mod generation;
#[cfg(target_os = "linux")]
mod hub;
mod images;
mod int8;
// Other systems ignore a cap on memory, or have none.
#[cfg(target_os = "linux")]
mod limits;
mod mistakes;
#[cfg(feature = "mpi")]
mod mpirun;
mod onnx;
mod resuming;
mod spacy;
mod speech;
mod starting;
mod tables;
mod tagger;
mod transformers;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, thread};

use serde_json::Value as Json;
use tempfile::TempDir;

/// An empty folder to run commands in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The words of `line` are the arguments. One that starts with `examples/` or `tests/` is a file of the project.
    fn command(&self, line: &str) -> Command {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let argument = |word: &str| match word.split_once('/') {
            Some(("examples", _)) => package.join("../..").join(word),
            Some(("tests", _)) => package.join(word),
            _ => word.into(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_sinew"));
        command.current_dir(&self.0).args(line.split_whitespace().map(argument));
        // spaCy's pipelines run only on the CPU.
        let is_spacy = thread::current().name().is_some_and(|test| test.starts_with("spacy::"));
        if let Some(device) = env::var_os("SINEW_TEST_DEVICE").filter(|_| !is_spacy && !line.contains("--device")) {
            command.arg("--device").arg(device);
        }
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        succeeded(self.command(line).output().unwrap())
    }

    #[track_caller]
    fn json(&self, line: &str) -> Vec<Json> {
        self.run(&format!("{line} --json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The message of a command that must fail as a user's mistake does.
    #[track_caller]
    fn error(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{line}: {}: {message}", output.status);
        message
    }
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

const PETS_CONFIG: &str = "[data]\ntrain = \"pets.csv\"\nlabel = \"kind\"\nstandardize = true\n
[training]\nepochs = 5\nbatch_size = 8\n
[optimizer]\n@optimizers = \"Adam.v1\"\nlearn_rate = 0.1\n
[model]\n@layers = \"Softmax.v2\"\n";

/// A desk with `pets.cfg` and its data, in which the heavy ones are dogs.
fn pets() -> Desk {
    let desk = Desk::new();
    let row = |i: usize| format!("{},{},{}\n", 3000 + i % 2 * 9000 + i * 10, ["=cat", "dog"][i % 2], i % 7);
    desk.write("pets.csv", format!("grams,kind,age\n{}", (0..40).map(row).collect::<String>()));
    desk.write("pets.cfg", PETS_CONFIG);
    desk
}
