//! What is tested, in which order.

use std::process::Command;

use sinew_ops_core::Result;
use sinew_ops_cpu::instruction_set;

use super::workspace::{
    LIBRARIES, Library, Package, cargo, conformance, packages, test_everything, with_everything, xtask,
};
use super::{Leg, Obstacle, gpu};

/// The first is the widest set that there is. Three threads divide no size evenly.
const SETTINGS: [(&str, &str); 3] = [("avx512", "3"), ("avx2", "1"), ("baseline", "2")];

pub(super) fn all() -> Result<Vec<Leg>> {
    let packages = packages()?;
    let mut legs = vec![Leg { name: "dependencies".into(), commands: vec![xtask("dependencies")?], obstacle: None }];
    legs.extend(packages.iter().map(alone));
    let examples = with_everything(&packages, "test", &["--no-fail-fast", "--doc"]);
    legs.push(Leg { name: "examples in the docs".into(), commands: vec![examples], obstacle: None });
    let lacking = || Obstacle::Hardware("this processor lacks the instruction set".into());
    for (isa, threads) in SETTINGS {
        let mut commands = vec![test_everything(&packages, &[]), conformance("cpu")?];
        commands.iter_mut().for_each(|command| _ = command.env("SINEW_ISA", isa).env("SINEW_THREADS", threads));
        let obstacle = (isa == "avx2" && !instruction_set().starts_with("avx")).then(lacking);
        let isa = if isa == "avx512" { instruction_set() } else { isa };
        legs.push(Leg { name: format!("all on {isa}, threads: {threads}"), commands, obstacle });
    }
    if instruction_set() != "avx512" {
        legs.push(Leg { name: "all on avx512".into(), commands: Vec::new(), obstacle: Some(lacking()) });
    }
    legs.extend(LIBRARIES.iter().map(|library| with_library(library, &packages)));
    legs.extend(gpu::legs(&packages)?);
    Ok(legs)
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
    Leg { name: format!("{} alone", package.name), commands, obstacle: None }
}

/// The tests of the packages that have a feature for `library`.
fn with_library(library: &Library, packages: &[Package]) -> Leg {
    let mut command = cargo(&["test", "--quiet", "--locked", "--no-fail-fast"]);
    for Package { name, .. } in packages.iter().filter(|package| package.features.contains_key(library.feature)) {
        command.args(["--package", name, &format!("--features={name}/{}", library.feature)]);
    }
    let probe = Command::new("pkg-config").args(["--exists", library.module]).status();
    let is_missing = !probe.is_ok_and(|status| status.success());
    Leg {
        name: format!("with {}", library.feature),
        commands: vec![command],
        obstacle: is_missing.then_some(Obstacle::Library(library.needs)),
    }
}
