//! The kind `saved_model`: bytes that Thinc wrote.

use rmpv::Value as Packed;

use super::case::{Case, Failure, Outcome};
use super::layer;

pub(super) fn check(case: &Case<'_>) -> Outcome {
    let mut model = layer::build(case).map_err(|failure| Failure::Wrong(failure.to_string()))?;
    let bytes = case.tensor(&case.json["bytes"])?.to_vec::<u8>()?;
    model.load_thinc_bytes(&bytes)?;
    if case.expects_error() {
        return Ok(());
    }
    case.compare_value("output", &model.predict(case.value(&case.json["input"])?)?, &case.json["output"])?;
    let (got, want) = (canonical(&model.to_thinc_bytes()?)?, canonical(&bytes)?);
    if got == want { Ok(()) } else { Err(Failure::Wrong(format!("saved again as {got}, not {want}"))) }
}

/// The file with its attributes decoded, its keys sorted, and no names on its nodes.
fn canonical(bytes: &[u8]) -> Outcome<Packed> {
    let decode = |mut bytes: &[u8]| rmpv::decode::read_value(&mut bytes).map_err(|e| Failure::Wrong(e.to_string()));
    let mut file = decode(bytes)?;
    let Packed::Map(lists) = &mut file else { return Ok(file) };
    for (list, entries) in lists {
        let Packed::Array(entries) = entries else { continue };
        for entry in entries {
            match (list.as_str(), entry) {
                (Some("nodes"), Packed::Map(node)) => node.retain(|(key, _)| key.as_str() != Some("name")),
                (Some("attrs"), Packed::Map(attrs)) => {
                    for (_, attr) in attrs {
                        *attr = decode(attr.as_slice().unwrap_or_default())?;
                    }
                }
                _ => {}
            }
        }
    }
    sort_keys(&mut file);
    Ok(file)
}

fn sort_keys(value: &mut Packed) {
    match value {
        Packed::Array(items) => items.iter_mut().for_each(sort_keys),
        Packed::Map(entries) => {
            entries.sort_by_cached_key(|(key, _)| key.to_string());
            entries.iter_mut().for_each(|(_, value)| sort_keys(value));
        }
        _ => {}
    }
}
