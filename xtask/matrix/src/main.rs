//! `cargo xtask`. It runs the test matrix itself, and leaves every other task to an optimized build of `xtask`.

mod directions;
mod gpu;
mod legs;
mod matrix;
mod needs;
mod programs;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use xtask_matrix::{Result, cargo};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", disable_help_subcommand = true)]
#[command(after_help = "`cargo xtask help` lists the other tasks, such as the benchmarks.")]
enum Command {
    /// Tests each crate alone, with each feature, instruction set and thread count
    Test(matrix::Options),
    /// Checks that the crates depend on each other as docs/architecture.md says
    Dependencies,
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Test(options) => matrix::run(&options),
        Command::Dependencies => directions::check().map(|()| true),
        Command::Other(arguments) => hand_over(&arguments),
    };
    match passed {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn hand_over(arguments: &[OsString]) -> Result<bool> {
    let mut xtask = cargo(&["run", "--quiet", "--release", "--package", "xtask", "--"]);
    programs::succeeds(xtask.args(arguments).current_dir(std::env::current_dir()?))
}
