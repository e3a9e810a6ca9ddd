//! The benchmark. The scripts in `xtask/bench` define the same workloads for other libraries.

mod dense;
mod int8;
mod int8_peak;
mod limits;
mod scaling;
mod sequences;
mod spatial;
mod sweep;
pub(crate) mod table;
mod training;
mod transforms;
mod vision;
mod workload;

use std::num::NonZero;

use sinew_ops_core::{Error, Result};
use sinew_ops_cpu::Cpu;

use self::limits::Limits;
use self::workload::{Batch, Cost, Inputs, Step, Workload, step, value_and_vjp};

/// How many times larger the batches are on CUDA.
const CUDA_SCALE: usize = 16;

const WORKLOADS: &[&[Workload]] = &[
    // One file a line.
    dense::WORKLOADS,
    sequences::WORKLOADS,
    training::WORKLOADS,
    spatial::WORKLOADS,
    vision::WORKLOADS,
    int8::WORKLOADS,
    transforms::WORKLOADS,
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The device to run on. On CUDA, batches are 16 times larger, but for the tiny workloads and nms
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Times only the workloads whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Prints one JSON object a line, for compare.py
    #[arg(long)]
    json: bool,
    /// Multiplies every batch by this
    #[arg(long, default_value = "1")]
    scale: NonZero<u16>,
    /// Times each workload at ten times its batch too, and prints the ratio
    #[arg(long, conflicts_with = "json")]
    scaling: bool,
    /// Also gives the time that each workload's operations or bytes would take at the processor's peak
    #[arg(long, conflicts_with_all = ["device", "scale", "scaling", "sweep"])]
    limits: bool,
    /// Times products, convolutions and LSTMs of many sizes instead, beside the processor's limits
    #[arg(long, conflicts_with_all = ["scale", "scaling"])]
    sweep: bool,
    /// Times published models instead, which it downloads
    #[arg(long, conflicts_with_all = ["device", "scale", "scaling", "limits", "sweep"])]
    models: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    if options.models {
        return models(options);
    }
    let device = crate::device(&options.device)?;
    if options.sweep {
        return sweep::run(device, &options.only, options.json);
    }
    let chosen: Vec<_> = workloads().filter(|workload| workload.name.contains(&options.only)).collect();
    if chosen.is_empty() {
        return Err(Error::invalid(format_args!("no workload's name contains {:?}", options.only)));
    }
    if !options.json {
        match device.is::<Cpu>() {
            true => println!("{}, threads: {}", sinew_ops_cpu::instruction_set(), sinew_ops_cpu::threads()),
            false => println!("{device}"),
        }
    }
    let peaks = options.limits.then(|| Limits::measure().map(|limits| (limits, int8_peak::measure()))).transpose()?;
    let mut failures = Vec::new();
    for workload in chosen {
        let on_device = if workload.batch == Batch::Grows && !device.is::<Cpu>() { CUDA_SCALE } else { 1 };
        let (name, scale) = (workload.name, on_device * usize::from(options.scale.get()));
        if options.scaling {
            scaling::report(workload, device, scale)?;
            continue;
        }
        let seconds = match workload.seconds(device, scale) {
            Ok(seconds) => seconds,
            Err(error) => {
                failures.push(error.to_string());
                continue;
            }
        };
        let least = peaks.as_ref().and_then(|peaks| least_seconds(workload.cost, peaks));
        if options.json {
            let line = |by, seconds| println!("{}", serde_json::json!({"name": name, "by": by, "seconds": seconds}));
            line("sinew", seconds);
            least.inspect(|&least| line("limit", least));
        } else {
            let share = least.map_or(String::new(), |least| format!(": {:.0}% of peak", 100.0 * least / seconds));
            println!("{name:18}{:12.6} ms{}{share}", seconds * 1e3, rate(workload.cost, seconds / scale as f64));
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::invalid(failures.join("\n"))) }
}

fn models(options: &Options) -> Result<()> {
    let mut cargo = crate::cargo(&["run", "--quiet", "--release", "--package", "bench-models", "--"]);
    cargo.args(["--only", &options.only]).args(options.json.then_some("--json"));
    match cargo.status().map_err(|error| Error::io("cargo", error))?.success() {
        true => Ok(()),
        false => Err(Error::invalid("the benchmark of whole models failed")),
    }
}

fn workloads() -> impl Iterator<Item = &'static Workload> {
    WORKLOADS.iter().copied().flatten()
}

fn least_seconds(cost: Cost, (limits, int8_ops): &(Limits, f64)) -> Option<f64> {
    match cost {
        Cost::Unstated => None,
        Cost::Flops(count) | Cost::NominalFlops(count) => Some(count as f64 / limits.flops),
        Cost::Int8Ops(count) => Some(count as f64 / int8_ops),
        Cost::Bytes(count) => Some(count as f64 / limits.bandwidth(count as f64)),
    }
}

fn rate(cost: Cost, seconds: f64) -> String {
    let (count, unit) = match cost {
        Cost::Unstated => return String::new(),
        Cost::Flops(count) => (count, "GFLOP/s"),
        Cost::NominalFlops(count) => (count, "GFLOP/s, nominal"),
        Cost::Int8Ops(count) => (count, "GOP/s, nominal"),
        Cost::Bytes(count) => (count, "GB/s"),
    };
    format!("{:8.0} {unit}", count as f64 / seconds / 1e9)
}
