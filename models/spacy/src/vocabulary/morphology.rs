//! Morphological features, written as in "Case=Acc,Dat|Number=Sing".

use std::collections::BTreeMap;

/// The features in spaCy's order, with `_` as none. If a feature comes twice, the last stands.
pub(crate) fn normalize(morph: &str) -> String {
    let by_name: BTreeMap<&str, &str> = features(morph).collect();
    let spell = |(name, values): (&str, &str)| {
        let mut values: Vec<&str> = values.split(',').collect();
        values.sort_unstable();
        format!("{name}={}", values.join(","))
    };
    let mut spelt: Vec<String> = by_name.into_iter().map(spell).collect();
    spelt.sort_unstable();
    spelt.join("|")
}

/// Each feature's name, and its values with commas between them.
pub(crate) fn features(morph: &str) -> impl Iterator<Item = (&str, &str)> {
    morph.split('|').filter_map(|feature| feature.split_once('='))
}

/// The values of one feature.
pub(crate) fn get<'a>(morph: &'a str, wanted: &str) -> Option<&'a str> {
    features(morph).find(|(name, _)| *name == wanted).map(|(_, values)| values)
}
