//! The pattern that says how much to strip off one end of a word.

use sinew_ops_core::Result;

use crate::pattern::{Direction, Pattern};

pub(super) struct Affix {
    pattern: Pattern,
    /// Forward for a prefix, and backward for a suffix.
    direction: Direction,
    /// Whether it matches only at its own end of a word, so that the rest need not be searched.
    is_anchored: bool,
}

impl Affix {
    pub(super) fn new(source: &str, direction: Direction) -> Result<Self> {
        Ok(match Pattern::anchored(source, direction)? {
            Some(pattern) => Self { pattern, direction, is_anchored: true },
            None => Self { pattern: Pattern::new(source, Direction::Forward)?, direction, is_anchored: false },
        })
    }

    /// The bytes of the word's affix.
    pub(super) fn len_in(&self, word: &str) -> usize {
        match self.direction {
            _ if !self.is_anchored => self.len_by_search(word),
            Direction::Forward => self.pattern.match_start(word).unwrap_or(0),
            Direction::Backward => self.pattern.match_end(word).map_or(0, |start| word.len() - start),
        }
    }

    /// spaCy strips as many characters as the first match has, wherever that is.
    fn len_by_search(&self, word: &str) -> usize {
        let count = self.pattern.find(word, 0).map_or(0, |found| word[found].chars().count());
        match self.direction {
            Direction::Forward => word.chars().take(count).map(char::len_utf8).sum(),
            Direction::Backward => word.chars().rev().take(count).map(char::len_utf8).sum(),
        }
    }
}
