//! The kind `config`, and building the `config` field of the other kinds.

use serde_json::{Map, Value as Json, json};
use sinew_registry::{Argument, Config, Registry};

use super::case::{Case, Failure, Outcome};

pub(super) fn check(case: &Case<'_>) -> Outcome {
    let overrides: Vec<_> = case.get::<Map<String, Json>>("overrides")?.into_iter().collect();
    let mut config = Config::parse_with(&case.get::<String>("text")?, &overrides)?;
    if case.json["action"] == "fill" {
        config = registry_for(case, &config)?.resolve(&config)?.config().clone();
    }
    if case.expects_error() {
        return Ok(());
    }
    for (what, config) in [("the config", &config), ("the printed config", &config.to_string().parse()?)] {
        if !same(&config.to_json(), &case.json["expected"], false) {
            return Err(Failure::Wrong(format!("{what} is {}", config.to_json())));
        }
    }
    Ok(())
}

/// Calls the function that the case's `config` names.
pub(super) fn build<T: Argument>(case: &Case<'_>) -> Outcome<T> {
    let config = Config::from_json(json!({ "it": case.json["config"] }))?;
    Ok(registry_for(case, &config)?.build(&config, "it")?)
}

/// Filling fails only over names. Unless that is the stated error, the library lacks something.
fn registry_for(case: &Case<'_>, config: &Config) -> Outcome<Registry> {
    let is_about_names =
        |why: &str| ["unknown", "missing", "argument", "two functions"].iter().any(|word| why.contains(word));
    let registry = Registry::new();
    match registry.fill(config) {
        Err(error) if !case.json["error"].as_str().is_some_and(is_about_names) => {
            Err(Failure::Wrong(error.to_string()))
        }
        _ => Ok(registry),
    }
}

/// Numbers match by value and integers exactly. Key order counts only where `ordered`.
fn same(got: &Json, want: &Json, ordered: bool) -> bool {
    match (got, want) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64() && [a, b].iter().all(|n| n.as_i128().is_none_or(|n| n as f64 as i128 == n))
        }
        (Json::Array(a), Json::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, false)),
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len()
                && (!ordered || a.keys().eq(b.keys()))
                && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b, key == "*")))
        }
        _ => got == want,
    }
}
