//! The sections of a config that name a pretrained model.

use std::path::Path;

use sinew_registry::{Config, Error, Json, Result};

pub(crate) fn expect_source(source: &Path) -> Result<&Path> {
    if source.as_os_str().is_empty() {
        return Err(Error::invalid("`source` is empty, as in a saved model; name a folder or `hf:OWNER/NAME`"));
    }
    Ok(source)
}

type Change<'a> = &'a mut dyn FnMut(&mut Json) -> Result<()>;

/// Changes each section of `[model]` that names this `layer`. It sets only what has changed, so that the rest keeps
/// its lines for errors.
pub(crate) fn change_sections(config: &mut Config, layer: &str, change: Change) -> Result<()> {
    let mut open = vec!["model".to_owned()];
    while let Some(path) = open.pop() {
        let Some(before) = config.get(&path).cloned() else { continue };
        if before.is_object() && before["@layers"] != layer {
            open.extend(before.as_object().into_iter().flatten().map(|(key, _)| format!("{path}.{key}")));
            continue;
        }
        let mut after = before.clone();
        change_inside(&mut after, layer, change)
            .map_err(|error| config.locate(&path, error.within(format!("[{path}]"))))?;
        match after {
            Json::Object(section) => {
                for (key, value) in section.into_iter().filter(|(key, value)| before[key] != *value) {
                    config.set(&format!("{path}.{key}"), value)?;
                }
            }
            list if list != before => config.set(&path, list)?,
            _ => {}
        }
    }
    Ok(())
}

fn change_inside(value: &mut Json, layer: &str, change: Change) -> Result<()> {
    match value {
        _ if value["@layers"] == layer => change(value),
        Json::Object(section) => section.values_mut().try_for_each(|value| change_inside(value, layer, change)),
        Json::Array(items) => items.iter_mut().try_for_each(|value| change_inside(value, layer, change)),
        _ => Ok(()),
    }
}
