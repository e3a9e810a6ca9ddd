//! The kernels' tests under valgrind's memcheck, in the build that `cargo xtask test` makes.

use std::env;
use std::process::{Command, Output};
use std::time::Instant;

use sinew_ops_core::{Error, Result};
use xtask_matrix::{packages, with_everything};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Runs only the test programs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
}

/// A vector that is loaded across the end of a buffer is a fault too.
const RUNNER: &str =
    r#"target."cfg(all())".runner = "valgrind -q --error-exitcode=9 --partial-loads-ok=no --fair-sched=yes""#;

/// Instruction sets and thread counts. Valgrind has neither AVX-512 nor VNNI.
const SETTINGS: [(&str, &str); 2] = [("avx2", "2"), ("baseline", "1")];

/// Each test program, the filters that choose its tests, and those of slow tests that only the first setting runs.
///
/// Tests take some seventy times as long here, so these are the few that between them reach each kind of kernel.
/// Valgrind 3.19 computes `sign(NaN)` wrongly on AVX2, which fails `numpy_meaning` with no fault of ours.
const TESTS: &[(&str, &str, &str)] = &[
    (
        "cpu",
        "direct:: products_of_any_size gathered_rows halves_give the_lstm the_other_kernels large_batches an_epilogue a_nan_or \
         attention_of_every_tile attention_of_few attention_in_int16",
        "every_method maxout_matches",
    ),
    ("ops", "any_input conversions_round", ""),
    ("losses", "any_input", ""),
    ("vision", "any_input", ""),
    (
        "quant",
        "any_input dynamic::sums narrow::sums narrow::half elementwise:: pool:: product:: winograd::both_ways",
        "",
    ),
    ("train", "any_input adams_kernel", ""),
];

/// The share of their usual cases that the property tests run.
const EFFORT: &str = "0.4";

/// The arguments of the testkit's example `fault`, and what valgrind must say of each.
const FAULTS: [(&str, &str); 3] =
    [("overrun", "Invalid read"), ("tiny-overrun", "Invalid read"), ("unwritten", "uninitialised")];

pub(crate) fn run(options: &Options) -> Result<bool> {
    Command::new("valgrind").arg("--version").output().map_err(|source| Error::io("valgrind", source))?;
    let packages = packages().map_err(Error::invalid)?;
    expect_faults_to_be_seen()?;
    let (mut rows, mut passed) = (Vec::new(), true);
    for (program, always, slow) in TESTS.iter().filter(|(program, ..)| program.contains(&options.only)) {
        let test = |arguments: &[&str]| {
            with_everything(&packages, "test", &[&["--config", RUNNER, "--test", program], arguments].concat())
        };
        // The build is not timed, and the run reports its errors.
        output(&mut test(&["--no-run"]))?;
        for ((isa, threads), slow) in SETTINGS.into_iter().zip([*slow, ""]) {
            eprintln!("── {program} on {isa}");
            let (mut command, start) = (test(&["--", "--test-threads", "1"]), Instant::now());
            command.args(always.split_whitespace().chain(slow.split_whitespace()));
            command.env("SINEW_TEST_EFFORT", env::var_os("SINEW_TEST_EFFORT").unwrap_or_else(|| EFFORT.into()));
            let run = output(command.env("SINEW_ISA", isa).env("SINEW_THREADS", threads))?;
            let report = String::from_utf8_lossy(&run.stdout);
            let count = report
                .split("test result: ok. ")
                .skip(1)
                .filter_map(|rest| rest.split(' ').next()?.parse::<usize>().ok())
                .sum::<usize>();
            let fine = run.status.success() && count > 0;
            if !fine {
                eprintln!("{report}{}", String::from_utf8_lossy(&run.stderr));
            }
            passed &= fine;
            let (seconds, outcome) = (start.elapsed().as_secs_f64(), if fine { "passed" } else { "FAILED" });
            rows.push(format!("{program:15} {isa:9} {threads:>7} {count:6} {seconds:8.1}  {outcome}"));
        }
    }
    if rows.is_empty() {
        return Err(Error::invalid(format_args!("no test program's name contains {:?}", options.only)));
    }
    println!("\n{:15} {:9} threads  tests  seconds  result\n{}", "program", "set", rows.join("\n"));
    Ok(passed)
}

/// A clean run means nothing unless valgrind sees through the pool of buffers.
fn expect_faults_to_be_seen() -> Result<()> {
    for (fault, words) in FAULTS {
        let mut command = crate::cargo(&["run", "--quiet", "--locked", "--config", RUNNER]);
        let run = output(command.args(["--package", "sinew-testkit", "--example", "fault", "--", fault]))?;
        let report = String::from_utf8_lossy(&run.stderr);
        if run.status.success() || !report.contains(words) {
            return Err(Error::invalid(format_args!("valgrind missed the planted fault {fault:?}\n{report}")));
        }
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<Output> {
    command.output().map_err(|source| Error::io("cargo", source))
}
