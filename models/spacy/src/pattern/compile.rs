//! From a regular expression's text to a graph of states.

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};

use fancy_regex::{Assertion, Expr, LookAround};
use sinew_ops_core::{Error, Result};

use super::{Class, Direction, Pattern, State};

/// French has one of 1.5 MB.
const MAX_BYTES: usize = 16 << 20;
/// Counted repeats are written out, so a short pattern could ask for any number of parts.
const MAX_PARTS: usize = 200_000;
/// Each level of lookaround can multiply the time of a search by the length of the word.
const MAX_LOOKS: usize = 2;

/// The state in which every pattern and lookaround ends.
const MATCHED: usize = 0;

struct Compiler<'a> {
    pattern: Pattern,
    /// By their text and whether they ignore case, so that a repeated class is parsed and stored once.
    classes: HashMap<(Cow<'a, str>, bool), Class>,
    parts: usize,
    /// The lookarounds around the part at hand.
    looks: usize,
}

impl Pattern {
    /// Reads a pattern in Python's syntax, to be matched in `direction`.
    pub(crate) fn new(source: &str, direction: Direction) -> Result<Self> {
        let expr = parse(source)?;
        if direction == Direction::Backward && !is_anchored(&expr, direction) {
            return Err(Error::invalid("each alternative must end in `$`"));
        }
        Self::compile(&expr, direction)
    }

    /// As [`new`](Self::new), or `None` unless every match starts at the edge of the text where `direction` sets out.
    pub(crate) fn anchored(source: &str, direction: Direction) -> Result<Option<Self>> {
        let expr = parse(source)?;
        is_anchored(&expr, direction).then(|| Self::compile(&expr, direction)).transpose()
    }

    fn compile(expr: &Expr, direction: Direction) -> Result<Self> {
        let pattern = Self { states: vec![State::Matched], openers: vec![u128::MAX], forks: 0, start: 0, direction };
        let mut compiler = Compiler { pattern, classes: HashMap::new(), parts: 0, looks: 0 };
        Ok(Self { start: compiler.compile(expr, direction, MATCHED)?, ..compiler.pattern })
    }
}

impl<'a> Compiler<'a> {
    /// Adds states that match `expr` and go on to `next`. Returns the first.
    fn compile(&mut self, expr: &'a Expr, direction: Direction, next: usize) -> Result<usize> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(past_the_limit(MAX_PARTS, "parts"));
        }
        match expr {
            Expr::Empty => Ok(next),
            Expr::Group(inner) => self.compile(inner, direction, next),
            Expr::Any { newline, .. } => self.take(if *newline { "(?s)." } else { "." }.into(), false, next),
            Expr::Delegate { inner, casei } => self.take(inner.into(), *casei, next),
            Expr::Literal { val, casei: true } => direction
                .last_first(val.chars())
                .try_fold(next, |next, c| self.take(regex_syntax::escape(&c.to_string()).into(), true, next)),
            Expr::Literal { val, casei: false } => Ok(direction
                .last_first(val.chars())
                .fold(next, |next, c| self.push(State::Take(Class::single(c), next)))),
            Expr::Concat(parts) => {
                direction.last_first(parts.iter()).try_fold(next, |next, part| self.compile(part, direction, next))
            }
            Expr::Alt(options) => {
                let options = options.iter().map(|option| self.compile(option, direction, next));
                let options = options.collect::<Result<_>>()?;
                Ok(self.fork(options))
            }
            &Expr::Repeat { ref child, lo, hi, greedy } => {
                let options = |more| if greedy { vec![more, next] } else { vec![next, more] };
                let optional = if hi == usize::MAX {
                    let again = self.fork(vec![MATCHED]);
                    let more = self.compile(child, direction, again)?;
                    if let State::Fork { options: unfinished, .. } = &mut self.pattern.states[again] {
                        *unfinished = options(more);
                    }
                    again
                } else {
                    (lo..hi).try_fold(next, |rest, _| {
                        let more = self.compile(child, direction, rest)?;
                        Ok::<_, Error>(self.fork(options(more)))
                    })?
                };
                (0..lo).try_fold(optional, |rest, _| self.compile(child, direction, rest))
            }
            Expr::Assertion(Assertion::StartText) => Ok(self.push(State::Edge(Direction::Backward, next))),
            Expr::Assertion(Assertion::EndText) => Ok(self.push(State::Edge(Direction::Forward, next))),
            Expr::Assertion(Assertion::WordBoundary) => Ok(self.push(State::Boundary { expected: true, next })),
            Expr::Assertion(Assertion::NotWordBoundary) => Ok(self.push(State::Boundary { expected: false, next })),
            Expr::LookAround(..) if self.looks == MAX_LOOKS => Err(past_the_limit(MAX_LOOKS, "levels of lookaround")),
            Expr::LookAround(inner, kind) => {
                let ahead = matches!(kind, LookAround::LookAhead | LookAround::LookAheadNeg);
                let direction = if ahead { Direction::Forward } else { Direction::Backward };
                let expected = matches!(kind, LookAround::LookAhead | LookAround::LookBehind);
                self.looks += 1;
                let start = self.compile(inner, direction, MATCHED)?;
                self.looks -= 1;
                Ok(self.push(State::Look { start, direction, expected, next }))
            }
            other => Err(Error::invalid(format_args!("this part of a regular expression is not supported: {other:?}"))),
        }
    }

    fn take(&mut self, class: Cow<'a, str>, ignores_case: bool, next: usize) -> Result<usize> {
        let parsed = match self.classes.entry((class, ignores_case)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let parsed = Class::parse(&new.key().0, ignores_case)?;
                new.insert(parsed).clone()
            }
        };
        Ok(self.push(State::Take(parsed, next)))
    }

    fn fork(&mut self, options: Vec<usize>) -> usize {
        self.pattern.forks += 1;
        self.push(State::Fork { number: self.pattern.forks - 1, options })
    }

    fn push(&mut self, state: State) -> usize {
        let Pattern { states, openers, .. } = &mut self.pattern;
        openers.push(match &state {
            State::Matched => u128::MAX,
            State::Take(class, _) => class.ascii,
            State::Fork { options, .. } => options.iter().fold(0, |bits, &option| bits | openers[option]),
            State::Edge(_, next) | State::Look { next, .. } | State::Boundary { next, .. } => openers[*next],
        });
        states.push(state);
        states.len() - 1
    }
}

fn parse(source: &str) -> Result<Expr> {
    if source.len() > MAX_BYTES {
        return Err(past_the_limit(MAX_BYTES, "bytes"));
    }
    Ok(Expr::parse_tree(source).map_err(Error::invalid)?.expr)
}

fn past_the_limit(limit: usize, of: &str) -> Error {
    Error::invalid(format_args!("the regular expression is past the limit of {limit} {of}"))
}

impl Direction {
    /// Orders the parts of a pattern so that the one matched last comes first.
    fn last_first<T>(self, mut parts: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || if self == Self::Forward { parts.next_back() } else { parts.next() })
    }
}

/// Whether each alternative starts with `^`, or for a backward pattern, ends with `$`.
fn is_anchored(expr: &Expr, direction: Direction) -> bool {
    match expr {
        Expr::Alt(options) => options.iter().all(|option| is_anchored(option, direction)),
        Expr::Concat(parts) => {
            direction.last_first(parts.iter()).last().is_some_and(|first| is_anchored(first, direction))
        }
        Expr::Group(inner) => is_anchored(inner, direction),
        Expr::Assertion(Assertion::StartText) => direction == Direction::Forward,
        Expr::Assertion(Assertion::EndText) => direction == Direction::Backward,
        _ => false,
    }
}
