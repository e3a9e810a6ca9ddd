//! What is tested, in which order.

use std::process::Command;

use sinew_ops_core::Result;
use sinew_ops_cpu::instruction_set;

use super::workspace::{Package, cargo, conformance, library, packages, test_everything, xtask};
use super::{Leg, Obstacle, gpu};

/// Besides the default, which is the widest instruction set on all cores. Three threads divide no size evenly.
const SETTINGS: [(&str, &str); 3] = [("avx512", "1"), ("avx2", "3"), ("baseline", "2")];

pub(super) fn all() -> Result<Vec<Leg>> {
    let packages = packages()?;
    let mut legs = vec![Leg { name: "dependencies".into(), commands: vec![xtask("dependencies")?], obstacle: None }];
    legs.extend(packages.iter().flat_map(alone));
    legs.push(Leg { name: "conformance".into(), commands: vec![conformance("cpu")?], obstacle: None });
    let lacking = || Obstacle::Hardware("this processor lacks the instruction set".into());
    for (isa, threads) in SETTINGS {
        let mut commands = vec![test_everything(&packages, &[]), conformance("cpu")?];
        commands.iter_mut().for_each(|command| _ = command.env("SINEW_ISA", isa).env("SINEW_THREADS", threads));
        // One thread is worth testing on whatever set is the widest.
        let obstacle = (isa == "avx2" && instruction_set() == "baseline").then(lacking);
        let isa = if isa == "avx512" { instruction_set() } else { isa };
        legs.push(Leg { name: format!("all on {isa}, threads: {threads}"), commands, obstacle });
    }
    if instruction_set() != "avx512" {
        legs.push(Leg { name: "all on avx512".into(), commands: Vec::new(), obstacle: Some(lacking()) });
    }
    legs.extend(gpu::legs(&packages)?);
    Ok(legs)
}

/// A package with its default features, and with each other one alone.
fn alone(package: &Package) -> Vec<Leg> {
    let run = |verb, options: &[&str]| {
        vec![cargo(&[&[verb, "--quiet", "--locked", "--package", &package.name], options].concat())]
    };
    let with_feature = |feature: &String| {
        // Without a GPU this feature changes no result, and the later legs run its tests.
        let (verb, note) = if feature == "cuda" { ("check", " builds") } else { ("test", "") };
        let commands = run(verb, &["--no-default-features", "--features", feature]);
        Leg { name: format!("{} +{feature}{note}", package.name), commands, obstacle: missing_library(feature) }
    };
    let plain = Leg { name: package.name.clone(), commands: run("test", &[]), obstacle: None };
    [plain]
        .into_iter()
        .chain(package.features.keys().filter(|&feature| feature != "default").map(with_feature))
        .collect()
}

fn missing_library(feature: &str) -> Option<Obstacle> {
    let (module, needs) = library(feature)?;
    let found = Command::new("pkg-config").args(["--exists", module]).status().is_ok_and(|status| status.success());
    (!found).then_some(Obstacle::Library(needs))
}
