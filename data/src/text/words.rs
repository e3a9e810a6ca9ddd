//! Splitting raw text into words. Saved models depend on every detail here.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;

/// Where the words of a raw text are, in bytes.
///
/// A word is a run of letters and digits. Any other character stands alone, and so does each of Chinese or Japanese. But
/// an apostrophe inside a word stays with what follows it, and a number keeps its points, commas and colons.
///
/// ```
/// let text = "Ada's 3.5%, 東京";
/// let words = sinew_data::text::find_words(text).into_iter().map(|bytes| &text[bytes]);
/// assert!(words.eq(["Ada", "'s", "3.5", "%", ",", "東", "京"]));
/// ```
pub fn find_words(text: &str) -> Vec<Range<usize>> {
    let mut words: Vec<Range<usize>> = Vec::new();
    let mut before = ' ';
    // Whether a letter or a digit would join the last word.
    let mut is_open = false;
    for (start, c) in text.char_indices() {
        let end = start + c.len_utf8();
        let after = text[end..].chars().next().unwrap_or(' ');
        let is_mark = is_combining_mark(c) && !before.is_whitespace();
        let is_in_number = matches!(c, '.' | ',' | ':') && before.is_numeric() && after.is_numeric();
        match words.last_mut() {
            _ if c.is_whitespace() => {}
            Some(word) if is_mark || is_open && (is_in_number || joins(c)) => word.end = end,
            _ => words.push(start..end),
        }
        if !is_mark {
            let is_clitic = matches!(c, '\'' | '’') && is_open;
            is_open = joins(c) || is_in_number || is_clitic;
            before = c;
        }
    }
    words
}

/// Kana and ideographs are written without spaces.
fn joins(c: char) -> bool {
    c.is_alphanumeric() && !matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
}
