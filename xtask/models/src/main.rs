//! Times published models through the public API. The scripts in `xtask/bench/models` define the same work for other
//! engines. This is a crate of its own, so that the other tasks don't wait for its dependencies.

mod decoders;
mod encoders;
mod fine_tuning;
mod graphs;
mod speech;
mod texts;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use serde_json::{Value, json};
use sinew_registry::{Error, Result};

const ROUNDS: usize = 5;
const ROUND_SECONDS: f64 = 0.1;

#[derive(Parser)]
struct Options {
    /// Times only the workloads whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Prints one JSON object a line, for compare.py
    #[arg(long)]
    json: bool,
}

/// A workload whose model is loaded.
struct Prepared {
    step: Box<dyn FnMut() -> Result<()>>,
    /// The measures of quality that go with its time, by name.
    quality: Vec<(&'static str, f64)>,
}

/// A name, and what loads the model.
type Workload = (&'static str, fn() -> Result<Prepared>);

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let all = [encoders::WORKLOADS, fine_tuning::WORKLOADS, decoders::WORKLOADS, speech::WORKLOADS, graphs::WORKLOADS]
        .concat();
    let chosen: Vec<_> = all.iter().filter(|(name, _)| name.contains(&options.only)).collect();
    if chosen.is_empty() {
        return Err(Error::invalid(format_args!("no workload's name contains {:?}", options.only)));
    }
    for (name, prepare) in chosen {
        let Prepared { step, quality } = prepare().map_err(|error| error.within(name))?;
        let seconds = median_seconds(step)?;
        if options.json {
            let mut line = json!({"name": name, "by": "sinew", "seconds": seconds});
            quality.into_iter().for_each(|(measure, value)| line[measure] = Value::from(value));
            println!("{line}");
        } else {
            let quality: String = quality.iter().map(|(measure, value)| format!("  {measure} {value:.5}")).collect();
            println!("{name:22}{:10.3} ms{quality}", seconds * 1e3);
        }
    }
    Ok(())
}

fn median_seconds(mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut timed = |calls: usize| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| step()).map(|()| start.elapsed().as_secs_f64() / calls as f64)
    };
    // The second call packs the weights.
    timed(2)?;
    let calls = (ROUND_SECONDS / timed(1)?).round().max(1.0) as usize;
    let mut rounds = (0..ROUNDS).map(|_| timed(calls)).collect::<Result<Vec<f64>>>()?;
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[ROUNDS / 2])
}
