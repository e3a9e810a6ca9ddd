//! What is tested, in which order.

use std::process::Command;

use xtask_matrix::{MPI, OPENBLAS, Package, Result, cargo, with_everything};

use crate::gpu;
use crate::matrix::Leg;
use crate::needs::Need;
use crate::programs::{build_everything, conformance, test_everything};

pub(crate) fn all(packages: &[Package]) -> Result<Vec<Leg>> {
    let mut dependencies = Command::new(std::env::current_exe()?);
    dependencies.arg("dependencies");
    let mut legs = vec![Leg { name: "dependencies".into(), commands: vec![dependencies], needs: Vec::new() }];
    legs.extend(packages.iter().map(alone));
    legs.push(Leg { name: "the tests build".into(), commands: vec![build_everything(packages)], needs: Vec::new() });
    let examples = with_everything(packages, "test", &["--no-fail-fast", "--doc"]);
    legs.push(Leg { name: "examples in the docs".into(), commands: vec![examples], needs: Vec::new() });
    // `SINEW_ISA` is an upper limit. Three threads divide no size evenly.
    legs.push(on_set(packages, "the widest set", "avx512", "3")?);
    legs.push(Leg { needs: vec![Need::WiderSet], ..on_set(packages, "avx2", "avx2", "2")? });
    legs.push(on_set(packages, "baseline", "baseline", "1")?);
    legs.push(with_openblas());
    legs.push(with_mpi(packages));
    legs.extend(gpu::legs(packages)?);
    Ok(legs)
}

fn on_set(packages: &[Package], name: &str, isa: &str, threads: &str) -> Result<Leg> {
    let mut commands = vec![build_everything(packages), test_everything(packages, &[]), conformance("cpu")?];
    for command in &mut commands {
        command.env("SINEW_ISA", isa).env("SINEW_THREADS", threads);
    }
    Ok(Leg { name: format!("all on {name}, threads: {threads}"), commands, needs: Vec::new() })
}

/// A package and its tests compile with its default features, with none, and with each one alone.
///
/// They run in one build with all the others, since each set of features would compile the kernels again.
fn alone(package: &Package) -> Leg {
    let check = |options: &[&str]| {
        cargo(&[&["check", "--quiet", "--locked", "--all-targets", "--package", &package.name], options].concat())
    };
    let mut commands = vec![check(&[])];
    if package.features.contains_key("default") {
        commands.push(check(&["--no-default-features"]));
    }
    let features = package.portable_features().filter(|&feature| feature != "default");
    commands.extend(features.map(|feature| check(&["--no-default-features", "--features", feature])));
    Leg { name: format!("{} alone", package.name), commands, needs: Vec::new() }
}

/// The feature changes only `matmul`, so these are the tests that reach it.
///
/// It also needs another build of the kernels, which would take minutes if they were optimized.
fn with_openblas() -> Leg {
    let mut command = cargo(&["test", "--quiet", "--locked", "--no-fail-fast", "--tests"]);
    for name in ["sinew-ops-core", "sinew-ops-cpu"] {
        command.args(["--package", name, &format!("--config=profile.dev.package.{name}.opt-level=0")]);
    }
    command.args(["--features=sinew-ops-cpu/openblas", "--", "product", "matmul", "linear_map", "bits_of"]);
    Leg { name: "with openblas".into(), commands: vec![command], needs: vec![Need::Library(&OPENBLAS)] }
}

/// The tests of the packages that have the feature.
fn with_mpi(packages: &[Package]) -> Leg {
    let mut command = cargo(&["test", "--quiet", "--locked", "--no-fail-fast"]);
    for Package { name, .. } in packages.iter().filter(|package| package.features.contains_key(MPI.feature)) {
        command.args(["--package", name, &format!("--features={name}/{}", MPI.feature)]);
    }
    Leg { name: "with mpi".into(), commands: vec![command], needs: vec![Need::Library(&MPI)] }
}
