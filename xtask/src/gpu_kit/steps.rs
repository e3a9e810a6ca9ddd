//! What the kit checks, the most important first. Each step is a process, since a fault on a GPU ends all its later work.

use std::path::Path;
use std::thread;

use sinew_ops_core::Result;

use super::TESTS;
use crate::conformance::families;

/// Without this one, no other is run.
pub(super) const OPENING: &str = "opening the GPU";

/// These tests need the simulator, or the source code.
const SKIPPED: [&str; 4] = ["--skip", "simulated", "--skip", "is_forgotten"];

/// A command that runs in the unpacked kit.
pub(super) struct Step {
    pub(super) name: String,
    /// The program and its arguments, after any `VARIABLE=VALUE`.
    pub(super) command: Vec<String>,
    pub(super) seconds: u32,
    /// A command that must succeed, or the step is left out.
    pub(super) needs: Option<Vec<String>>,
    /// The column of the benchmark's table that its output fills.
    pub(super) column: Option<String>,
}

impl Step {
    fn new(name: impl Into<String>, seconds: u32, command: &[&str]) -> Self {
        Self { name: name.into(), command: owned(command), seconds, needs: None, column: None }
    }

    fn with(mut self, arguments: &[&str]) -> Self {
        self.command.extend(owned(arguments));
        self
    }

    fn needs(self, command: &[&str]) -> Self {
        Self { needs: Some(owned(command)), ..self }
    }

    fn benchmark(column: &str, is_brief: bool, command: &[&str]) -> Self {
        let step = Self::new(format!("benchmark: {column}"), 180, command);
        Self { column: Some(column.into()), ..step }.with(&["--only", if is_brief { "tiny_add" } else { "" }])
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

pub(super) fn all(kit: &Path, is_brief: bool) -> Result<Vec<Step>> {
    let mut steps = vec![Step::new(OPENING, 120, &["./xtask", "gpu-probe", "opening"])];
    let conformance = ["./xtask", "conformance", "cases", "--device", "cuda"];
    for family in families(&kit.join("cases"))? {
        if !is_brief || family == "tensor_ops" {
            steps.push(Step::new(format!("conformance: {family}"), 180, &conformance).with(&["--family", &family]));
        }
    }
    for (program, filters) in TESTS {
        let command = ["SINEW_TEST_DEVICE=cuda", &format!("./{program}"), "--include-ignored", "--quiet"];
        let step = Step::new(format!("tests: {program}"), 400, &command).with(&SKIPPED);
        if !is_brief {
            steps.push(step.with(filters));
        } else if program == "cuda" {
            steps.push(step.with(&["graphs::", "products"]));
        }
    }
    for probe in ["training", "transformers"] {
        steps.push(Step::new(format!("{probe} against the CPU"), 180, &["./xtask", "gpu-probe", probe]));
    }
    // The sanitizer must see each allocation.
    let memcheck = ["SINEW_CUDA_FREE_LIST=0", "compute-sanitizer", "--tool", "memcheck", "--error-exitcode", "1"];
    steps.push(
        Step::new("compute-sanitizer", 400, &memcheck).with(&conformance).needs(&["compute-sanitizer", "--version"]),
    );
    steps.extend(benchmarks(is_brief));
    Ok(steps)
}

fn benchmarks(is_brief: bool) -> Vec<Step> {
    let mut steps =
        vec![Step::benchmark("sinew on cuda", is_brief, &["./xtask", "bench", "--json", "--device", "cuda"])];
    for (peer, has_gpu) in [
        ("torch", "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"),
        ("jax", "import jax; jax.devices('cuda')"),
    ] {
        let command =
            ["XLA_PYTHON_CLIENT_PREALLOCATE=false", "python3", "peers.py", "--device", "cuda", "--peer", peer];
        steps.push(Step::benchmark(&format!("{peer} on cuda"), is_brief, &command).needs(&["python3", "-c", has_gpu]));
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let doubling = (0..).map(|power| 1 << power).take_while(|&threads| threads < cores);
    for threads in doubling.chain([cores]) {
        let command = [&format!("SINEW_THREADS={threads}"), "./xtask", "bench", "--json"];
        steps.push(Step::benchmark(&format!("cpu, threads: {threads}"), is_brief, &command));
    }
    steps
}
