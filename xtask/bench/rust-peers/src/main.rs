//! Times the workloads of docs/performance.md in other Rust libraries, and prints one JSON line for each.
//!
//! Neither candle nor burn takes a cotangent, so `_grad` differentiates the sum of the value times the cotangent. Neither packs
//! sequences, so `bilstm_grad` runs on a padded batch, without a mask. The `jit_` workloads run eagerly.

mod models;
mod with_burn;
mod with_candle;

use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

const ROUNDS: usize = 11;
const ROUND_SECONDS: f64 = 0.05;
/// A slow workload gets only the rounds that fit in this time, but at least three.
const PATIENCE_SECONDS: f64 = 1.0;

const SENTENCES: usize = 64;
const LONGEST_SENTENCE: usize = 40;
/// The rows of the tagger's tables.
const TABLES: [usize; 4] = [5000, 1000, 2500, 2500];
/// The inputs, the outputs and the stride of each block of ResNet-18.
const BLOCKS: [[usize; 3]; 8] =
    [[64, 64, 1], [64, 64, 1], [64, 128, 2], [128, 128, 1], [128, 256, 2], [256, 256, 1], [256, 512, 2], [512, 512, 1]];

/// One call of a workload.
type Step = Box<dyn FnMut()>;

/// A name, and what prepares the workload before the clock starts.
type Workload = (&'static str, fn() -> Step);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (peer, only) = match &arguments[..] {
        [peer] => (&peer[..], ""),
        [peer, option, only] if option == "--only" => (&peer[..], &only[..]),
        _ => ("", ""),
    };
    let workloads = match peer {
        "candle" => with_candle::WORKLOADS,
        "burn" => with_burn::WORKLOADS,
        "models" => {
            models::run(only);
            return ExitCode::SUCCESS;
        }
        _ => {
            eprintln!("usage: rust-peers candle|burn|models [--only TEXT]");
            return ExitCode::from(2);
        }
    };
    for (name, prepare) in workloads.iter().filter(|(name, _)| name.contains(only)) {
        report(name, peer, prepare());
    }
    ExitCode::SUCCESS
}

fn report(name: &str, peer: &str, step: Step) {
    println!(r#"{{"name": "{name}", "by": "{peer}", "seconds": {:e}}}"#, median_seconds(step));
}

fn median_seconds(mut step: Step) -> f64 {
    let mut timed = |calls: usize| {
        let start = Instant::now();
        (0..calls).for_each(|_| step());
        start.elapsed().as_secs_f64() / calls as f64
    };
    let warm_up = if timed(1) > ROUND_SECONDS { 1 } else { 3 };
    timed(warm_up - 1);
    let once = timed(warm_up);
    let calls = (ROUND_SECONDS / once).round().max(1.0) as usize;
    let count = ((PATIENCE_SECONDS / once) as usize).clamp(3, ROUNDS);
    let mut rounds: Vec<_> = (0..count).map(|_| timed(calls)).collect();
    rounds.sort_by(f64::total_cmp);
    rounds[(count - 1) / 2]
}

fn step<R>(mut work: impl FnMut() -> R + 'static) -> Step {
    Box::new(move || drop(black_box(work())))
}

/// For each word of the tagger's batch, 1 if its sentence goes on after it and otherwise 0.
fn has_right() -> Vec<f32> {
    let sentence = |length: usize| (1..=length).map(move |position| f32::from(position < length));
    (0..SENTENCES).flat_map(|index| sentence(5 + 7 * index % 36)).collect()
}
