//! The tasks of `cargo xtask` that use sinew: the conformance runner, the benchmarks and the checks of kernels.

mod bench;
mod conformance;
mod gpu_kit;
mod kernels;
mod lacks;
mod valgrind;

use std::process::ExitCode;

use clap::Parser;
use sinew_registry::device;
use xtask_matrix::{cargo, workspace};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", after_help = "`cargo xtask --help` lists the tasks that test.")]
enum Command {
    /// Runs cases that other libraries computed through the public API
    Conformance(conformance::Options),
    /// Times the benchmark's workloads
    Bench(bench::Options),
    /// Prints why something cannot be used here, if it cannot
    #[command(hide = true)]
    Lacks { thing: lacks::Thing },
    /// Makes the manual's table and chart from the results of xtask/bench/run
    Table(bench::table::Options),
    /// Compiles every CUDA kernel for those of sm_80, sm_90, sm_100 and sm_120 that NVRTC knows. It needs no GPU
    Kernels(kernels::Options),
    /// Builds a folder with which any owner of a GPU can check sinew, without Rust or a network
    GpuKit(gpu_kit::build::Options),
    /// What that folder's `check` runs
    #[command(hide = true)]
    GpuCheck(gpu_kit::check::Options),
    /// One of its steps
    #[command(hide = true)]
    GpuProbe(gpu_kit::probes::Options),
    /// Runs the kernels' tests under valgrind's memcheck, on the instruction sets that it knows
    Valgrind(valgrind::Options),
    /// Writes models in Thinc's format, for xtask/thinc_loads.py
    ThincExport(conformance::thinc_export::Options),
}

fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Conformance(options) => conformance::run(&options),
        Command::Bench(options) => bench::run(&options).map(|()| true),
        Command::Lacks { thing } => {
            if let Some(reason) = lacks::reason(thing) {
                println!("{reason}");
            }
            Ok(true)
        }
        Command::Table(options) => bench::table::run(&options).map(|()| true),
        Command::Kernels(options) => kernels::run(&options),
        Command::GpuKit(options) => gpu_kit::build::run(&options).map(|()| true),
        Command::GpuCheck(options) => gpu_kit::check::run(&options),
        Command::GpuProbe(options) => gpu_kit::probes::run(&options),
        Command::Valgrind(options) => valgrind::run(&options),
        Command::ThincExport(options) => conformance::thinc_export::run(&options).map(|()| true),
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
