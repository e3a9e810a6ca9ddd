//! The `sinew` command: trains, evaluates and runs the model that a config file describes.
//!
//! It uses only the library's public API. Results go to standard output; progress and errors to standard error.
#![forbid(unsafe_code)]

mod commands;
mod launch;
mod options;
mod report;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use sinew_tasks::{Environment, ErrorKind, Hub, Result};

use crate::commands::{completions, eval, export, generate, init, inspect, predict, quantize, train};

/// Train, evaluate and run neural networks from a config file
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The device to run on: cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "cpu", display_order = 100)]
    device: String,
}

#[derive(Subcommand)]
enum Command {
    /// Write an example config to start from
    Init(init::Arguments),
    /// Train the model that a config describes, and save its best epoch
    Train(train::Arguments),
    /// Score a saved model on labelled data
    Eval(eval::Arguments),
    /// Run a saved model on new data
    Predict(predict::Arguments),
    /// Continue a text, or chat, with a language model
    Generate(generate::Arguments),
    /// Convert a model to int8 by calibrating it, or a transformer's weights to bf16, int8 or int4
    Quantize(quantize::Arguments),
    /// Write a fine-tuned model in another library's format
    Export(export::Arguments),
    /// Show the layers of a saved model or a config, with their widths and parameter counts
    Inspect(inspect::Arguments),
    /// Print the script with which a shell completes these commands
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has had enough.
        Err(error) if matches!(error.kind(), ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            report::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, device }: Arguments) -> Result<()> {
    report::show_log();
    let environment = Environment::with_hub(report::show_downloads(Hub::from_env()));
    let on_device = || sinew_registry::device(&device).map(|device| environment.clone().on(device));
    match command {
        Command::Init(arguments) => init::run(&arguments),
        Command::Train(arguments) => train::run(&arguments, environment, &device),
        Command::Eval(arguments) => eval::run(&arguments, &on_device()?),
        Command::Predict(arguments) => predict::run(&arguments, &on_device()?),
        Command::Generate(arguments) => generate::run(&arguments, &on_device()?),
        Command::Quantize(arguments) => quantize::run(&arguments, &on_device()?),
        Command::Export(arguments) => export::run(&arguments, &environment),
        Command::Inspect(arguments) => inspect::run(&arguments, &on_device()?),
        Command::Completions(arguments) => completions::run(&arguments, Arguments::command()),
    }
}
