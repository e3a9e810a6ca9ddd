//! spaCy's rule-based tokenizer.

mod affix;
mod exceptions;
mod load;

use std::ops::Range;

use self::affix::Affix;
use self::exceptions::{Exceptions, Phrases};
use crate::pattern::Pattern;

pub(crate) struct Tokenizer {
    prefix: Option<Affix>,
    suffix: Option<Affix>,
    infix: Option<Pattern>,
    /// What matches this keeps its affixes.
    token: Option<Pattern>,
    /// What matches this isn't cut at infixes.
    url: Option<Pattern>,
    exceptions: Exceptions,
    phrases: Phrases,
}

/// A token's bytes in its text, and the norm that an exception gave it.
#[derive(Clone, Debug)]
pub(crate) struct Piece<'a> {
    pub(crate) bytes: Range<usize>,
    pub(crate) norm: Option<&'a str>,
}

impl From<Range<usize>> for Piece<'_> {
    fn from(bytes: Range<usize>) -> Self {
        Self { bytes, norm: None }
    }
}

/// Python's `str.isspace`.
pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

impl Tokenizer {
    /// The tokens of `text`. They cover all of it but for single spaces after tokens.
    pub(crate) fn tokenize(&self, text: &str) -> Vec<Piece<'_>> {
        self.phrases.mend(text, self.cut(text, &self.exceptions), &self.exceptions)
    }

    fn cut<'a>(&self, text: &str, exceptions: &'a Exceptions) -> Vec<Piece<'a>> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        while let Some(first) = text[start..].chars().next() {
            let end = text[start..].find(|c| is_space(c) != is_space(first)).map_or(text.len(), |len| start + len);
            let chunk = start + usize::from(first == ' ' && start > 0)..end;
            self.cut_chunk(text, chunk, exceptions, &mut pieces);
            start = end;
        }
        pieces
    }

    /// Strips affixes off a run of spaces or of other characters, then cuts the rest.
    fn cut_chunk<'a>(
        &self,
        text: &str,
        mut rest: Range<usize>,
        exceptions: &'a Exceptions,
        pieces: &mut Vec<Piece<'a>>,
    ) {
        let is_exception = |bytes: Range<usize>| exceptions.has(&text[bytes]);
        let mut suffixes = Vec::new();
        while !rest.is_empty() && !matches(&self.token, &text[rest.clone()]) && !is_exception(rest.clone()) {
            let mut start = rest.start + self.prefix_len(&text[rest.clone()]);
            let mut end = rest.end;
            // An affix that leaves an exception behind goes alone.
            if start == rest.start || !is_exception(start..end) {
                end -= self.suffix_len(&text[start..end]);
                if end < rest.end && is_exception(rest.start..end) {
                    start = rest.start;
                }
            }
            if rest == (start..end) {
                break;
            }
            push_filled(pieces, rest.start..start);
            push_filled(&mut suffixes, end..rest.end);
            rest = start..end;
        }
        if !rest.is_empty() && !exceptions.cut(text, rest.clone(), pieces) {
            self.cut_at_infixes(&text[rest.clone()], rest.start, pieces);
        }
        pieces.extend(suffixes.into_iter().rev());
    }

    fn cut_at_infixes(&self, word: &str, offset: usize, pieces: &mut Vec<Piece<'_>>) {
        let mut infixes = self.infixes(word).filter(|infix| infix.start > 0).peekable();
        let mut start = 0;
        if infixes.peek().is_some() && !matches(&self.token, word) && !matches(&self.url, word) {
            for infix in infixes {
                push_filled(pieces, offset + start..offset + infix.start);
                push_filled(pieces, offset + infix.start..offset + infix.end);
                start = infix.end;
            }
        }
        push_filled(pieces, offset + start..offset + word.len());
    }

    fn prefix_len(&self, word: &str) -> usize {
        self.prefix.as_ref().map_or(0, |prefix| prefix.len_in(word))
    }

    fn suffix_len(&self, word: &str) -> usize {
        self.suffix.as_ref().map_or(0, |suffix| suffix.len_in(word))
    }

    fn infixes(&self, word: &str) -> impl Iterator<Item = Range<usize>> {
        let find = move |from| self.infix.as_ref()?.find(word, from);
        std::iter::successors(find(0), move |last| find(last.end + usize::from(last.is_empty())))
    }
}

fn matches(pattern: &Option<Pattern>, word: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.match_start(word).is_some())
}

fn push_filled(pieces: &mut Vec<Piece<'_>>, bytes: Range<usize>) {
    if !bytes.is_empty() {
        pieces.push(bytes.into());
    }
}
