//! Hints for misspelt names.

/// The end of a message about an unknown `name`: the nearest of the `known` names as "; did you mean …?", or nothing
/// if there are none.
///
/// ```
/// assert_eq!(sinew_registry::did_you_mean("epoch", ["seed", "epochs"]), "; did you mean `epochs`?");
/// ```
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // The distance is quadratic in the lengths, and no real name is longer.
    let comparable = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let name = comparable(name);
    let distance = |other: &&str| {
        let other = comparable(other);
        let abbreviates = name.len().min(other.len()) > 2 && (other.contains(&name) || name.contains(&other));
        (!abbreviates, strsim::osa_distance(&name, &other), name.chars().next() != other.chars().next())
    };
    let nearest = known.into_iter().take(10_000).min_by_key(distance);
    nearest.map_or_else(String::new, |nearest| format!("; did you mean `{nearest}`?"))
}
