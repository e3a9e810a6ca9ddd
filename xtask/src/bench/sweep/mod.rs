//! Products, convolutions, LSTMs and attention over neighbouring and awkward sizes, each beside the processor's limits.

mod convolutions;
mod lstms;
mod products;
mod transformers;

use std::cell::Cell;
use std::time::Instant;

use sinew_ops_core::{Device, Error, Result};
use sinew_ops_cpu::Cpu;

use super::limits::Limits;
use super::{Inputs, Step};

/// Each case is timed once in each pass, so that a slow moment of the machine doesn't look like a cliff.
const PASSES: usize = 3;
const ROUNDS: usize = 6;
const ROUND_SECONDS: f64 = 0.004;

/// Does what happens before the clock starts.
type Prepare = Box<dyn Fn(&Inputs) -> Result<Step>>;

struct Case {
    name: String,
    /// The multiply-adds of the textbook method.
    multiplications: usize,
    /// The elements of the operands and the results.
    elements: usize,
    prepare: Prepare,
}

pub(super) fn run(device: Device, only: &str, json: bool) -> Result<()> {
    if !device.is::<Cpu>() {
        return Err(Error::invalid("the sweep knows only the limits of the CPU"));
    }
    let all = [products::cases(), convolutions::cases()?, lstms::cases(), transformers::cases()];
    let cases: Vec<_> = all.into_iter().flatten().filter(|case| case.name.contains(only)).collect();
    if cases.is_empty() {
        return Err(Error::invalid(format_args!("no case's name contains {only:?}")));
    }
    let inputs = &Inputs { device, scale: 1, drawn: Cell::new(0) };
    let (mut limits, mut times) = (Limits::measure()?, vec![f64::INFINITY; cases.len()]);
    for _ in 0..PASSES {
        limits.measure_again()?;
        for (case, time) in cases.iter().zip(&mut times) {
            *time = time.min((case.prepare)(inputs).and_then(best_round).map_err(|error| error.within(&case.name))?);
        }
    }
    if !json {
        print_heading(&limits);
    }
    for (Case { name, multiplications, elements, .. }, seconds) in cases.iter().zip(times) {
        let (flops, bytes) = (2.0 * *multiplications as f64 / seconds, (elements * size_of::<f32>()) as f64);
        let (peak, bandwidth) = (flops / limits.flops, bytes / seconds / limits.bandwidth(bytes));
        if json {
            let row = serde_json::json!({"name": name, "seconds": seconds, "peak": peak, "bandwidth": bandwidth});
            println!("{row}");
        } else {
            let memory = if bandwidth > peak { format!("{:10.0}%", 100.0 * bandwidth) } else { String::new() };
            println!("{name:58}{:10.4}{:9.1}{:5.0}%{memory}", seconds * 1e3, flops / 1e9, 100.0 * peak);
        }
    }
    Ok(())
}

fn print_heading(limits: &Limits) {
    let (isa, threads) = (sinew_ops_cpu::instruction_set(), sinew_ops_cpu::threads());
    println!("{isa}, threads: {threads}, peak: {:.0} GFLOP/s", limits.flops / 1e9);
    let each = |(bytes, rate): &(usize, f64)| format!("{:.0} over {} MiB", rate / 1e9, *bytes as f64 / 1024.0 / 1024.0);
    println!("bandwidth in GB/s: {}", limits.bandwidths.iter().map(each).collect::<Vec<_>>().join(", "));
    println!("{:58}{:>10}{:>9}{:>6}{:>11}", "", "ms", "GFLOP/s", "peak", "bandwidth");
}

/// The best time counts, as it does for the limits.
fn best_round(mut step: Step) -> Result<f64> {
    let mut timed = |calls: usize| -> Result<f64> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| step())?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    timed(2)?;
    let calls = (ROUND_SECONDS / timed(1)?).ceil() as usize;
    (0..ROUNDS).try_fold(f64::INFINITY, |best, _| Ok(best.min(timed(calls)?)))
}
