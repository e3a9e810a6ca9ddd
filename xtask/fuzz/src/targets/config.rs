//! Configs: syntax, values, variables, overrides, printing, filling and building.

use sinew_registry::{Config, Result, json};

use super::{REGISTRY, Target, halves, text};
use crate::seeds::{Seeds, cases, file};

pub(super) const CONFIG: Target = Target { name: "config", seeds, run };

/// The input is a config and, after a zero byte, an override on each line.
fn run(input: &[u8]) -> Result<()> {
    let (source, overrides) = halves(input);
    let overrides = text(overrides)?.lines().map(Config::parse_override).collect::<Result<Vec<_>>>()?;
    let config = Config::parse_with(text(source)?, &overrides)?;
    // Printing can take a config past a limit, but it must never change its meaning.
    match config.to_string().parse::<Config>() {
        Ok(again) => assert_eq!(again, config),
        Err(error) => assert!(error.to_string().contains("limit"), "{error}"),
    }
    REGISTRY.with(|registry| registry.resolve(&config).map(drop))
}

fn seeds() -> Seeds {
    let mut seeds = ["digits", "fashion-cnn", "tagger"].map(|name| file(&format!("examples/{name}.cfg"))).to_vec();
    seeds.push(file("registry/tests/fixtures/int8-v1/config.cfg"));
    for case in cases("configs") {
        let overrides = case["overrides"].as_object().into_iter().flatten();
        let overrides: String = overrides.map(|(path, value)| format!("{path}={value}\n")).collect();
        seeds.extend(case["text"].as_str().map(|source| format!("{source}\0{overrides}").into_bytes()));
    }
    for case in cases("layers").into_iter().chain(cases("training")) {
        for (name, section) in case.as_object().unwrap().iter().filter(|(_, value)| value.to_string().contains('@')) {
            seeds.extend(Config::from_json(json!({name: section})).map(|config| config.to_string().into_bytes()));
        }
    }
    seeds
}
