//! Running the kit's steps, each under a time limit.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use sinew_ops_core::{Error, Result};

use super::report::{Outcome, Report, Verdict};
use super::steps::{self, OPENING, Step};
use super::{read, unpacked, write};

/// Checks sinew on this machine's GPU, and writes a report
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to write the report. It is brought up to date after each step
    #[arg(long, value_name = "FILE", default_value = "sinew-gpu-report.md")]
    report: PathBuf,
    /// Runs only the steps whose name contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Runs only a sample of the conformance cases, the tests and the benchmark
    #[arg(long)]
    brief: bool,
    /// The time limit of every step, in place of its own
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    time_limit: Option<u32>,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let kit = unpacked()?;
    let mut steps = steps::all(&kit, options.brief)?;
    if let Some(text) = options.only.iter().find(|&text| !steps.iter().any(|step| step.name.contains(text))) {
        return Err(Error::invalid(format_args!("no step's name contains {text:?}")));
    }
    if !options.only.is_empty() {
        steps.retain(|step| step.name == OPENING || options.only.iter().any(|text| step.name.contains(text)));
    }
    let mut report = Report::new(read(&kit.join("version"))?, steps.len(), options.brief);
    write(&options.report, &report.to_string())?;
    for step in steps {
        let outcome = perform(&kit, &step, options.time_limit.unwrap_or(step.seconds))?;
        println!("{:36}{:7.1} s  {}", step.name, outcome.seconds, outcome.verdict);
        let has_failed = outcome.has_failed();
        if has_failed {
            println!("{}", outcome.last_lines(12));
        }
        let is_hopeless = has_failed && step.name == OPENING;
        report.add(step, outcome);
        write(&options.report, &report.to_string())?;
        if is_hopeless {
            break;
        }
    }
    println!("{} The report is {}.", report.summary(), options.report.display());
    Ok(report.failures() == 0)
}

fn perform(kit: &Path, step: &Step, seconds: u32) -> Result<Outcome> {
    if let Some(needs) = &step.needs {
        let probe = execute(kit, needs, seconds)?;
        if probe.has_failed() {
            let cause = probe.last_lines(1);
            let cause = if cause.is_empty() { probe.verdict.to_string() } else { cause };
            return Ok(Outcome { verdict: Verdict::LeftOut(cause), output: String::new(), ..probe });
        }
    }
    execute(kit, &step.command, seconds)
}

fn execute(kit: &Path, command: &[String], seconds: u32) -> Result<Outcome> {
    // A file, since a pipe stays open for as long as any process that is stuck in the driver.
    let path = kit.join("output");
    let log = File::create(&path).and_then(|log| Ok([log.try_clone()?, log]));
    let [stdout, stderr] = log.map_err(|source| Error::io(&path, source))?;
    // `timeout` also ends the processes that the command has started.
    let mut limited = Command::new("timeout");
    limited.args(["--kill-after=5", &seconds.to_string(), "env"]).args(command);
    limited.current_dir(kit).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    let start = Instant::now();
    let status = limited.status().map_err(|source| Error::io("timeout", source))?;
    let elapsed = start.elapsed().as_secs_f64();
    let verdict = if status.success() {
        Verdict::Passed
    } else if elapsed >= f64::from(seconds) {
        Verdict::Failed(format!("stopped at its limit of {seconds} s"))
    } else {
        Verdict::Failed(status.to_string())
    };
    Ok(Outcome { verdict, seconds: elapsed, output: read(&path)? })
}
