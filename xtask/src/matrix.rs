//! The test matrix.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use crate::workspace;

/// Besides the default, which is the widest instruction set on all cores. Three threads divide no size evenly.
const SETTINGS: [[(&str, &str); 2]; 3] = [
    [("SINEW_ISA", "avx512"), ("SINEW_THREADS", "1")],
    [("SINEW_ISA", "avx2"), ("SINEW_THREADS", "3")],
    [("SINEW_ISA", "baseline"), ("SINEW_THREADS", "2")],
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Runs only the legs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Fails if a leg is left out for want of a system library
    #[arg(long)]
    require_libraries: bool,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    features: BTreeMap<String, Vec<String>>,
}

struct Leg {
    name: String,
    commands: Vec<Command>,
    obstacle: Option<Obstacle>,
}

enum Obstacle {
    Library(&'static str),
    Processor,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let (mut rows, mut passed) = (Vec::new(), true);
    for mut leg in legs()?.into_iter().filter(|leg| leg.name.contains(&options.only)) {
        eprintln!("── {}", leg.name);
        let start = Instant::now();
        let (fine, outcome) = match leg.obstacle {
            Some(Obstacle::Library(needs)) => (!options.require_libraries, format!("left out: needs {needs}")),
            Some(Obstacle::Processor) => (true, "left out: this processor lacks the instruction set".into()),
            None if all_succeed(&mut leg.commands)? => (true, "passed".into()),
            None => (false, "FAILED".into()),
        };
        passed &= fine;
        rows.push((leg.name, start.elapsed().as_secs_f64(), outcome));
    }
    let Some(width) = rows.iter().map(|(name, ..)| name.len()).max() else {
        return Err(Error::invalid(format_args!("no leg's name contains {:?}", options.only)));
    };
    println!("\n{:width$}  seconds  result", "leg");
    rows.iter().for_each(|(name, seconds, outcome)| println!("{name:width$}  {seconds:7.1}  {outcome}"));
    Ok(passed)
}

fn all_succeed(commands: &mut [Command]) -> Result<bool> {
    commands.iter_mut().try_fold(true, |so_far, command| {
        Ok(so_far & command.status().map_err(|source| Error::io(command.get_program(), source))?.success())
    })
}

fn legs() -> Result<Vec<Leg>> {
    let (packages, mut legs) = (packages()?, Vec::new());
    let test = |package: &Package, arguments: &[&str]| {
        let mut command = cargo(&["test", "--quiet", "--locked", "--package", &package.name]);
        command.args(arguments);
        command
    };
    for package in &packages {
        legs.push(Leg { name: package.name.clone(), commands: vec![test(package, &[])], obstacle: None });
        for feature in package.features.keys().filter(|&feature| feature != "default") {
            let commands = vec![test(package, &["--no-default-features", "--features", feature])];
            legs.push(Leg {
                name: format!("{} +{feature}", package.name),
                commands,
                obstacle: missing_library(feature),
            });
        }
    }
    legs.push(Leg { name: "conformance".into(), commands: vec![conformance()?], obstacle: None });
    for setting @ [(_, isa), (_, threads)] in SETTINGS {
        let with_features = |package: &Package| {
            let portable = package.features.keys().map(String::as_str).filter(|feature| library(feature).is_none());
            test(package, &["--tests", "--features", &portable.collect::<Vec<_>>().join(",")])
        };
        let mut commands: Vec<_> = packages.iter().map(with_features).chain([conformance()?]).collect();
        commands.iter_mut().for_each(|command| _ = command.envs(setting));
        // One thread is worth testing on whatever set is the widest.
        let obstacle = (isa == "avx2" && sinew_ops_cpu::instruction_set() == "baseline").then_some(Obstacle::Processor);
        let isa = if isa == "avx512" { sinew_ops_cpu::instruction_set() } else { isa };
        legs.push(Leg { name: format!("all on {isa}, threads: {threads}"), commands, obstacle });
    }
    if sinew_ops_cpu::instruction_set() != "avx512" {
        legs.push(Leg { name: "all on avx512".into(), commands: Vec::new(), obstacle: Some(Obstacle::Processor) });
    }
    Ok(legs)
}

/// The system library that a feature needs: its name for pkg-config, and for people.
fn library(feature: &str) -> Option<(&'static str, &'static str)> {
    match feature {
        "openblas" => Some(("openblas", "OpenBLAS and pkg-config (Debian: libopenblas-dev)")),
        "mpi" => Some(("ompi", "Open MPI, libclang and pkg-config (Debian: libopenmpi-dev openmpi-bin libclang-dev)")),
        _ => None,
    }
}

fn missing_library(feature: &str) -> Option<Obstacle> {
    let (module, needs) = library(feature)?;
    let found = Command::new("pkg-config").args(["--exists", module]).status().is_ok_and(|status| status.success());
    (!found).then_some(Obstacle::Library(needs))
}

fn conformance() -> Result<Command> {
    let mut command = Command::new(env::current_exe().map_err(|source| Error::io("xtask", source))?);
    command.arg("conformance").arg(workspace().join("xtask/conformance/cases"));
    Ok(command)
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace()).args(arguments);
    command
}

/// The workspace's packages, but for this one, whose test is the conformance leg.
fn packages() -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }

    let output = cargo(&["metadata", "--format-version", "1", "--no-deps"]).stderr(Stdio::inherit()).output();
    let output = output.map_err(|source| Error::io("cargo", source))?;
    let metadata: Metadata =
        serde_json::from_slice(&output.stdout).map_err(|error| Error::invalid(error).within("cargo metadata"))?;
    Ok(metadata.packages.into_iter().filter(|package| package.name != env!("CARGO_PKG_NAME")).collect())
}
