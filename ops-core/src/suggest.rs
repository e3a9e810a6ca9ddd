//! Hints for misspelt names.

/// More names than this would bury the message.
const MOST_LISTED: usize = 24;

/// The end of a message about an unknown `name`: the `known` name that is close to it or, if none is, the list of them.
///
/// ```
/// use sinew_ops_core::did_you_mean;
///
/// assert_eq!(did_you_mean("epoch", ["seed", "epochs"]), "; did you mean `epochs`?");
/// assert_eq!(did_you_mean("n_iter", ["seed", "epochs"]), "; expected one of `seed`, `epochs`");
/// ```
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().take(10_000).collect();
    let close = known.iter().filter_map(|other| Some((distance_if_close(name, other)?, other)));
    if let Some((_, nearest)) = close.min_by_key(|&(distance, _)| distance) {
        return format!("; did you mean `{nearest}`?");
    }
    if known.is_empty() || known.len() > MOST_LISTED {
        return String::new();
    }
    let quoted: Vec<_> = known.iter().map(|other| format!("`{other:.64}`")).collect();
    format!("; expected one of {}", quoted.join(", "))
}

/// `typed` is close if it is a slip of the fingers, the start of `known`, or `known` with a word before it.
fn distance_if_close(typed: &str, known: &str) -> Option<usize> {
    // The distance is quadratic in the lengths, and no real name is longer.
    let [typed, known] = [typed, known].map(|name| format!("{name:.64}").to_lowercase());
    let distance = strsim::osa_distance(&typed, &known);
    // A version such as `.v1` is common to many names, so it earns no more slips.
    let letters = typed.chars().take_while(|&c| c != '.').count();
    let is_slip = distance <= letters / 3;
    let is_start = typed.len() > 2 && known.starts_with(&typed);
    let is_qualified = typed.ends_with(&format!("_{known}"));
    (is_slip || is_start || is_qualified).then_some(distance)
}
