//! Sets of characters, as Python defines them.

use std::sync::Arc;

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{self, HirKind};
use sinew_ops_core::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Class {
    /// A bit for each ASCII member.
    pub(super) ascii: u128,
    ranges: Arc<[(char, char)]>,
}

impl Class {
    pub(super) fn single(member: char) -> Self {
        Self::of(vec![(member, member)])
    }

    /// Reads a bracketed class, or an escape such as `\w`.
    pub(crate) fn parse(source: &str, ignores_case: bool) -> Result<Self> {
        let mut parser = ParserBuilder::new().case_insensitive(ignores_case).build();
        let parsed = parser.parse(&with_python_escapes(source)).map_err(Error::invalid)?;
        match parsed.kind() {
            HirKind::Class(hir::Class::Unicode(class)) => {
                Ok(Self::of(class.iter().map(|range| (range.start(), range.end())).collect()))
            }
            HirKind::Literal(member) => {
                Ok(Self::of(String::from_utf8_lossy(&member.0).chars().map(|c| (c, c)).collect()))
            }
            _ => Err(Error::invalid(format_args!("`{source}` is not a set of characters"))),
        }
    }

    #[inline]
    pub(crate) fn contains(&self, c: char) -> bool {
        if c.is_ascii() {
            return self.ascii >> c as u32 & 1 == 1;
        }
        self.ranges.get(self.ranges.partition_point(|&(_, last)| last < c)).is_some_and(|&(first, _)| first <= c)
    }

    fn of(ranges: Vec<(char, char)>) -> Self {
        let ascii = ranges.iter().flat_map(|&(first, last)| first..=last.min('\x7f'));
        Self { ascii: ascii.fold(0, |bits, c| bits | 1 << c as u32), ranges: ranges.into() }
    }
}

/// Python's `\w` has no combining marks but all numbers, and its `\s` has four more control characters.
fn with_python_escapes(source: &str) -> String {
    let (mut result, mut chars) = (String::new(), source.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('w') => result.push_str(r"[\p{L}\p{N}_]"),
            Some('W') => result.push_str(r"[^\p{L}\p{N}_]"),
            Some('s') => result.push_str(r"[\s\x1C-\x1F]"),
            Some('S') => result.push_str(r"[^\s\x1C-\x1F]"),
            escaped => result.extend([c].into_iter().chain(escaped)),
        }
    }
    result
}
