//! The kind `layer`: a config's model, its prediction and its gradients.

use serde_json::{Map, Value as Json};
use sinew_layers::{Init, Mode, Model, Value};

use super::case::{Case, Failure, Outcome};

/// Builds the case's config on the case's device.
pub(super) fn build(case: &Case<'_>) -> Outcome<Model> {
    let mut model: Model = super::config::build(case)?;
    model.to_device(case.device)?;
    Ok(model)
}

/// The model, initialized on the case's samples and holding the case's parameters.
pub(super) fn prepare(case: &Case<'_>) -> Outcome<Model> {
    let (mut model, mut init) = (build(case)?, Init::new().device(case.device));
    if !case.json["init_input"].is_null() {
        init = init.input(case.value(&case.json["init_input"])?);
    }
    if !case.json["init_output"].is_null() {
        init = init.output(case.value(&case.json["init_output"])?);
    }
    model.initialize(init)?;
    if !case.expects_error() {
        for (path, name, value) in by_parameter(case, "params", &model)? {
            model.at_mut(&path)?.set_param(&name, case.value(&value)?.array()?.clone())?;
        }
    }
    Ok(model)
}

pub(super) fn check(case: &Case<'_>) -> Outcome {
    let (mut model, x) = (prepare(case)?, case.value(&case.json["input"])?);
    let y = model.predict(&x)?;
    if case.expects_error() {
        return Ok(());
    }
    case.compare_value("output", &y, &case.json["output"])?;
    if case.json["d_output"].is_null() {
        return Ok(());
    }
    let (y, backprop) = model.begin_update_with(&x, &Mode::predict())?;
    case.compare_value("recorded output", &y, &case.json["output"])?;
    case.compare_value("d_input", &backprop.call(case.value(&case.json["d_output"])?)?, &case.json["d_input"])?;
    for (path, name, want) in by_parameter(case, "d_params", &model)? {
        let layer = model.at(&path)?;
        let got = layer.grad(&name)?.map_or_else(|| layer.param(&name)?.zeros_like(), |got| Ok(got.clone()))?;
        case.compare_value(&format!("d_params[{path:?}].{name}"), &Value::from(got), &want)?;
    }
    Ok(())
}

/// A field's entry for each parameter of the model, with the layer's path and the parameter's name.
fn by_parameter(case: &Case<'_>, field: &str, model: &Model) -> Outcome<Vec<(String, String, Json)>> {
    let entries: Vec<Map<String, Json>> = case.get(field)?;
    let owners: Vec<_> = model.walk().filter(|(_, layer)| layer.param_names().next().is_some()).collect();
    let sizes = owners.iter().map(|(_, layer)| layer.param_names().count());
    if !sizes.eq(entries.iter().map(Map::len)) {
        return Err(Failure::Wrong(format!("`{field}` doesn't list the parameters of {model}")));
    }
    let per_layer = owners.into_iter().zip(entries);
    Ok(per_layer.flat_map(|((path, _), own)| own.into_iter().map(move |(name, x)| (path.clone(), name, x))).collect())
}
