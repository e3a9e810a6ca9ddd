//! From a regular expression's text to a graph of states.

use fancy_regex::{Assertion, Expr, LookAround};
use sinew_ops_core::{Error, Result};

use super::{Class, Direction, Pattern, State};

/// Counted repeats are written out, so a short pattern could ask for any number of states.
const MAX_STATES: usize = 100_000;

/// The state in which every pattern and lookaround ends.
const MATCHED: usize = 0;

impl Pattern {
    /// Reads a pattern in Python's syntax, to be matched in `direction`.
    pub(crate) fn new(source: &str, direction: Direction) -> Result<Self> {
        let tree = Expr::parse_tree(source).map_err(Error::invalid)?;
        if direction == Direction::Backward && !ends_with_anchor(&tree.expr) {
            return Err(Error::invalid("each alternative must end in `$`"));
        }
        let mut pattern =
            Self { states: vec![State::Matched], openers: vec![u128::MAX], forks: 0, start: 0, direction };
        pattern.start = pattern.compile(&tree.expr, direction, MATCHED)?;
        Ok(pattern)
    }

    /// Adds states that match `expr` and go on to `next`. Returns the first.
    fn compile(&mut self, expr: &Expr, direction: Direction, next: usize) -> Result<usize> {
        match expr {
            Expr::Empty => Ok(next),
            Expr::Group(inner) => self.compile(inner, direction, next),
            Expr::Any { newline, .. } => {
                self.push(State::Take(Class::parse(if *newline { "(?s)." } else { "." })?, next))
            }
            Expr::Delegate { inner, casei: false } => self.push(State::Take(Class::parse(inner)?, next)),
            Expr::Literal { val, casei: false } => direction
                .last_first(val.chars())
                .try_fold(next, |next, c| self.push(State::Take(Class::single(c), next))),
            Expr::Concat(parts) => {
                direction.last_first(parts.iter()).try_fold(next, |next, part| self.compile(part, direction, next))
            }
            Expr::Alt(options) => {
                let options = options.iter().map(|option| self.compile(option, direction, next));
                let options = options.collect::<Result<_>>()?;
                self.fork(options)
            }
            &Expr::Repeat { ref child, lo, hi, greedy } if lo <= MAX_STATES => {
                let options = |more| if greedy { vec![more, next] } else { vec![next, more] };
                let optional = if hi == usize::MAX {
                    let again = self.fork(vec![MATCHED])?;
                    let more = self.compile(child, direction, again)?;
                    if let State::Fork { options: unfinished, .. } = &mut self.states[again] {
                        *unfinished = options(more);
                    }
                    again
                } else {
                    (lo..hi).try_fold(next, |rest, _| {
                        let more = self.compile(child, direction, rest)?;
                        self.fork(options(more))
                    })?
                };
                (0..lo).try_fold(optional, |rest, _| self.compile(child, direction, rest))
            }
            Expr::Assertion(Assertion::StartText) => self.push(State::Edge(Direction::Backward, next)),
            Expr::Assertion(Assertion::EndText) => self.push(State::Edge(Direction::Forward, next)),
            Expr::LookAround(inner, kind) => {
                let ahead = matches!(kind, LookAround::LookAhead | LookAround::LookAheadNeg);
                let direction = if ahead { Direction::Forward } else { Direction::Backward };
                let expected = matches!(kind, LookAround::LookAhead | LookAround::LookBehind);
                let start = self.compile(inner, direction, MATCHED)?;
                self.push(State::Look { start, direction, expected, next })
            }
            other => Err(Error::invalid(format_args!("this part of a regular expression is not supported: {other:?}"))),
        }
    }

    fn fork(&mut self, options: Vec<usize>) -> Result<usize> {
        self.forks += 1;
        self.push(State::Fork { number: self.forks - 1, options })
    }

    fn push(&mut self, state: State) -> Result<usize> {
        if self.states.len() == MAX_STATES {
            return Err(Error::invalid(format_args!("the regular expression needs over {MAX_STATES} states")));
        }
        self.openers.push(match &state {
            State::Matched => u128::MAX,
            State::Take(class, _) => class.ascii,
            State::Fork { options, .. } => options.iter().fold(0, |bits, &option| bits | self.openers[option]),
            State::Edge(_, next) | State::Look { next, .. } => self.openers[*next],
        });
        self.states.push(state);
        Ok(self.states.len() - 1)
    }
}

impl Direction {
    /// Orders the parts of a pattern so that the one matched last comes first.
    fn last_first<T>(self, mut parts: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || if self == Self::Forward { parts.next_back() } else { parts.next() })
    }
}

fn ends_with_anchor(expr: &Expr) -> bool {
    match expr {
        Expr::Alt(options) => options.iter().all(ends_with_anchor),
        Expr::Concat(parts) => parts.last().is_some_and(ends_with_anchor),
        Expr::Group(inner) => ends_with_anchor(inner),
        other => matches!(other, Expr::Assertion(Assertion::EndText)),
    }
}
