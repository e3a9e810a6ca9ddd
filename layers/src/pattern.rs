//! Choosing parameters by their paths.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Picks parameters by their [named paths](crate::Model::named_parameters).
///
/// A pattern is names joined by dots, and matches a path that has those names in a row, anywhere in it. In a name, `*`
/// stands for any characters but a dot.
///
/// ```
/// let pattern: sinew_layers::PathPattern = "self_attn.*_proj".parse()?;
/// assert!(pattern.matches("model.layers.3.self_attn.q_proj.W"));
/// assert!(!pattern.matches("model.layers.3.mlp.up_proj.W"));
/// # Ok::<(), sinew_layers::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern(String);

impl PathPattern {
    /// Whether `path` has the pattern's names in a row.
    pub fn matches(&self, path: &str) -> bool {
        let names: Vec<_> = path.split('.').collect();
        let fits = |run: &[&str]| self.0.split('.').zip(run).all(|(pattern, name)| matches_name(pattern, name));
        names.windows(self.0.split('.').count()).any(fits)
    }

    /// An error that shows some of the `paths`, unless one of them matches. `kind` says what they are the paths of.
    pub fn expect_match<'a>(&self, paths: impl IntoIterator<Item = &'a str>, kind: &str) -> Result<()> {
        const LISTED: usize = 8;
        let paths: Vec<_> = paths.into_iter().collect();
        if paths.iter().any(|path| self.matches(path)) {
            return Ok(());
        }
        let known = match &paths[..] {
            [] => "none".to_owned(),
            [.., last] if paths.len() > LISTED => format!("{}, …, {last}", paths[..LISTED - 1].join(", ")),
            _ => paths.join(", "),
        };
        Err(Error::invalid(format!("the pattern `{self}` matches no {kind}; the model has {known}")))
    }
}

fn matches_name(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = name.strip_prefix(start).and_then(|name| name.strip_suffix(end)) else { return false };
    middle.split('*').try_fold(between, |left, piece| Some(left.split_once(piece)?.1)).is_some()
}

impl FromStr for PathPattern {
    type Err = Error;

    fn from_str(pattern: &str) -> Result<Self> {
        if pattern.split('.').any(str::is_empty) {
            return Err(Error::invalid(format!("expected a pattern of names joined by dots, got {pattern:?}")));
        }
        Ok(Self(pattern.to_owned()))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
