//! Strings that are cut as a table says, such as "don't" and ":-)".

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use super::Piece;

/// One token of an exception.
pub(super) struct Part {
    pub(super) len: usize,
    pub(super) norm: Option<String>,
}

#[derive(Default)]
pub(super) struct Exceptions {
    parts: HashMap<String, Vec<Part>>,
    /// A longer word isn't looked up, since hashing it once for each affix would take quadratic time.
    longest: usize,
}

impl Exceptions {
    /// The lengths of `parts` add up to that of `word`.
    pub(super) fn insert(&mut self, word: &str, parts: Vec<Part>) {
        self.longest = self.longest.max(word.len());
        self.parts.insert(word.to_owned(), parts);
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.parts.keys().map(String::as_str)
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.get(word).is_some()
    }

    /// Appends the tokens of these `bytes` of `text`, if they are an exception.
    pub(super) fn cut<'a>(&'a self, text: &str, bytes: Range<usize>, pieces: &mut Vec<Piece<'a>>) -> bool {
        let mut end = bytes.start;
        let Some(parts) = self.get(&text[bytes]) else { return false };
        pieces.extend(parts.iter().map(|part| {
            end += part.len;
            Piece { bytes: end - part.len..end, norm: part.norm.as_deref() }
        }));
        true
    }

    fn get(&self, word: &str) -> Option<&Vec<Part>> {
        if word.len() <= self.longest { self.parts.get(word) } else { None }
    }
}

/// The runs of tokens that the plain rules cut exceptions into, listed under their first token.
#[derive(Default)]
pub(super) struct Phrases(HashMap<String, Vec<Vec<String>>>);

impl Phrases {
    pub(super) fn insert(&mut self, tokens: Vec<String>) {
        if let Some(first) = tokens.first() {
            self.0.entry(first.clone()).or_default().push(tokens);
        }
    }

    /// Restores the exceptions that were cut up because they stood inside a longer word, or have a space.
    pub(super) fn mend<'a>(&self, text: &str, pieces: Vec<Piece<'a>>, exceptions: &'a Exceptions) -> Vec<Piece<'a>> {
        let word = |piece: &Piece<'_>| &text[piece.bytes.clone()];
        let mut found = Vec::new();
        for (first, piece) in pieces.iter().enumerate() {
            let stands_here = |phrase: &&Vec<String>| pieces[first..].iter().map(word).take(phrase.len()).eq(*phrase);
            let phrases = self.0.get(word(piece)).into_iter().flatten().filter(stands_here);
            found.extend(phrases.map(|phrase| first..first + phrase.len()));
        }
        if found.is_empty() {
            return pieces;
        }
        found.sort_unstable_by_key(|run| (Reverse(run.len()), run.start));
        let mut marked = vec![false; pieces.len()];
        found.retain(|run| {
            let free = !marked[run.start] && !marked[run.end - 1];
            marked[run.clone()].fill(true);
            free
        });
        found.sort_unstable_by_key(|run| run.start);

        let (mut mended, mut copied) = (Vec::with_capacity(pieces.len()), 0);
        for run in found {
            mended.extend_from_slice(&pieces[copied..run.start]);
            let bytes = pieces[run.start].bytes.start..pieces[run.end - 1].bytes.end;
            copied = if exceptions.cut(text, bytes, &mut mended) { run.end } else { run.start };
        }
        mended.extend_from_slice(&pieces[copied..]);
        mended
    }
}
