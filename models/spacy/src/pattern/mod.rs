//! Matches a tokenizer's regular expressions as Python does, in time proportional to the text that it reads.
//!
//! These patterns need lookaround, which the linear-time crates lack. A plain backtracker searches a whole word for
//! each suffix that it strips, and takes quadratic time over a long word that is almost a URL. This one reads suffixes
//! backwards, and never enters a fork twice at one position. `$` is only the very end, not also a final line break.

mod class;
mod compile;

use std::ops::Range;
use std::sync::LazyLock;

pub(crate) use class::Class;

static WORD: LazyLock<Class> = LazyLock::new(|| Class::parse(r"\w", false).expect("the class is valid"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

pub(crate) struct Pattern {
    states: Vec<State>,
    /// For each state, a bit for each ASCII character that might come next in a match.
    openers: Vec<u128>,
    forks: usize,
    start: usize,
    direction: Direction,
}

/// Each state holds the number of the next.
enum State {
    Matched,
    Take(Class, usize),
    /// Options in the order of preference.
    Fork {
        number: usize,
        options: Vec<usize>,
    },
    /// The text must end in this direction.
    Edge(Direction, usize),
    /// There must be the edge of a word here, or must not.
    Boundary {
        expected: bool,
        next: usize,
    },
    Look {
        start: usize,
        direction: Direction,
        expected: bool,
        next: usize,
    },
}

impl Pattern {
    /// Where the preferred match at the start of `text` ends.
    pub(crate) fn match_start(&self, text: &str) -> Option<usize> {
        Search::new(self, text, 0, self.direction).first(self.start, 0)
    }

    /// Where the longest match at the end of `text` starts, for a backward pattern.
    pub(crate) fn match_end(&self, text: &str) -> Option<usize> {
        let mut search = Search::new(self, text, text.len(), self.direction);
        let first = search.first(self.start, text.len());
        std::iter::successors(first, |_| search.resume()).min()
    }

    /// The leftmost match that starts at `from` or later.
    pub(crate) fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let mut search = Search::new(self, text, from, self.direction);
        (from..=text.len())
            .filter(|&at| text.is_char_boundary(at))
            .find_map(|at| Some(at..search.first(self.start, at)?))
    }

    #[inline]
    fn may_open(&self, state: usize, next: Option<char>) -> bool {
        next.is_none_or(|c| !c.is_ascii() || self.openers[state] >> c as u32 & 1 == 1)
    }
}

struct Search<'a> {
    pattern: &'a Pattern,
    text: &'a str,
    origin: usize,
    direction: Direction,
    /// States and positions that are still to be tried, the preferred one last.
    pending: Vec<(usize, usize)>,
    /// A bit for each fork at each distance from the origin that was reached.
    entered: Vec<u64>,
}

impl<'a> Search<'a> {
    fn new(pattern: &'a Pattern, text: &'a str, origin: usize, direction: Direction) -> Self {
        Self { pattern, text, origin, direction, pending: Vec::new(), entered: Vec::new() }
    }

    /// Where the preferred match from `state` at `at` ends.
    fn first(&mut self, state: usize, at: usize) -> Option<usize> {
        self.follow(state, at).or_else(|| self.resume())
    }

    /// Where the next match ends.
    fn resume(&mut self) -> Option<usize> {
        loop {
            let (state, at) = self.pending.pop()?;
            if let Some(end) = self.follow(state, at) {
                return Some(end);
            }
        }
    }

    /// Goes on until a match, a mismatch or a fork.
    fn follow(&mut self, mut state: usize, mut at: usize) -> Option<usize> {
        let pattern = self.pattern;
        loop {
            state = match pattern.states[state] {
                State::Matched => return Some(at),
                State::Take(ref class, next) => {
                    let len = self.peek(at, self.direction).filter(|&c| class.contains(c))?.len_utf8();
                    at = if self.direction == Direction::Forward { at + len } else { at - len };
                    next
                }
                State::Edge(direction, next) => self.peek(at, direction).is_none().then_some(next)?,
                State::Boundary { expected, next } => {
                    let is_word = |direction| self.peek(at, direction).is_some_and(|c| WORD.contains(c));
                    let found = is_word(Direction::Backward) != is_word(Direction::Forward);
                    (found == expected).then_some(next)?
                }
                State::Look { start, direction, expected, next } => {
                    let found = Search::new(pattern, self.text, at, direction).first(start, at).is_some();
                    (found == expected).then_some(next)?
                }
                State::Fork { number, ref options } => {
                    let next = self.peek(at, self.direction);
                    if pattern.may_open(state, next) && self.enter(number, at) {
                        let options = options.iter().rev().filter(|&&option| pattern.may_open(option, next));
                        self.pending.extend(options.map(|&option| (option, at)));
                    }
                    return None;
                }
            };
        }
    }

    #[inline]
    fn peek(&self, at: usize, direction: Direction) -> Option<char> {
        match direction {
            Direction::Forward => self.text[at..].chars().next(),
            Direction::Backward => self.text[..at].chars().next_back(),
        }
    }

    /// Whether this is the first time at this fork and position.
    fn enter(&mut self, fork: usize, at: usize) -> bool {
        let bit = at.abs_diff(self.origin) * self.pattern.forks + fork;
        if bit / 64 >= self.entered.len() {
            self.entered.resize(bit / 64 + 32, 0);
        }
        let (word, mask) = (&mut self.entered[bit / 64], 1 << (bit % 64));
        let first_time = *word & mask == 0;
        *word |= mask;
        first_time
    }
}

#[cfg(test)]
mod tests {
    use super::{Direction, Pattern};

    #[test]
    fn searches_find_what_python_finds() {
        let cases = [
            // pattern, text, leftmost match
            ("a|ab", "cab", Some(1..2)),
            (r"\.\.+", "a...b", Some(1..4)),
            ("a+?", "aaa", Some(0..1)),
            ("a{2,3}", "abaaaa", Some(2..5)),
            ("(?<=[0-9])-(?=[0-9])", "a-1-2", Some(3..4)),
            (r"^\+(?![0-9])", "+1", None),
            ("(?<!é)x", "éxx", Some(3..4)),
            ("(a*)*b", "aaac", None),
            (r"\w+", "\u{301}½_", Some(2..5)),
            (r"\S", "\x1c", None),
            ("(?iu)é[a-c]+", "xÉbC", Some(1..5)),
            (r"\bat\B", "cats at atom", Some(8..10)),
        ];
        for (source, text, expected) in cases {
            assert_eq!(Pattern::new(source, Direction::Forward).unwrap().find(text, 0), expected, "{source}");
        }
    }

    #[test]
    fn the_longest_suffix_wins() {
        let pattern = Pattern::new(r"m$|(?<=[0-9])(?:m|km)$|\.\.+$", Direction::Backward).unwrap();
        for (text, expected) in [("5km", Some(1)), ("akm", Some(2)), ("so....", Some(2)), ("ma", None), ("", None)] {
            assert_eq!(pattern.match_end(text), expected, "{text}");
        }
    }

    #[test]
    fn patterns_that_cannot_be_followed_are_refused() {
        let cases = [
            (r"(a)\1$", "not supported"),
            ("a$|b", "each alternative must end in `$`"),
            ("(a{999}){999}$", "limit of 200000 parts"),
            (r"\w{999999}$", "limit of 200000 parts"),
            ("(((){9999}){9999}){9999}$", "limit of 200000 parts"),
            ("(?=a*(?=a*(?=a*b)))$", "limit of 2 levels of lookaround"),
            (&"$".repeat(17 << 20), "limit of 16777216 bytes"),
        ];
        for (source, expected) in cases {
            let message = Pattern::new(source, Direction::Backward).err().unwrap().to_string();
            assert!(message.contains(expected), "{source:.40}: {message}");
        }
    }
}
