//! A word's affixes and shape, and the kinds of its characters as Python defines them.

use std::sync::LazyLock;

use crate::pattern::Class;

/// Python's `str.isdigit`: the decimal digits, and those in superscripts, circles and the like.
const DIGIT_CLASS: &str = concat!(
    r"[\d\xB2\xB3\xB9\u1369-\u1371\u19DA\u2070\u2074-\u2079\u2080-\u2089\u2460-\u2468\u2474-\u247C\u2488-\u2490\u24EA",
    r"\u24F5-\u24FD\u24FF\u2776-\u277E\u2780-\u2788\u278A-\u2792",
    r"\x{10A40}-\x{10A43}\x{10E60}-\x{10E68}\x{11052}-\x{1105A}\x{1F100}-\x{1F10A}]",
);

static DIGITS: LazyLock<Class> = LazyLock::new(|| class(DIGIT_CLASS));
static LETTERS: LazyLock<Class> = LazyLock::new(|| class(r"\p{L}"));
/// Such as `ǅ`, which is neither upper nor lower case.
static TITLE_CASE: LazyLock<Class> = LazyLock::new(|| class(r"\p{Lt}"));
static PUNCTUATION: LazyLock<Class> = LazyLock::new(|| class(r"\p{P}"));
static CURRENCY_SIGNS: LazyLock<Class> = LazyLock::new(|| class(r"\p{Sc}"));

fn class(source: &str) -> Class {
    Class::parse(source, false).expect("the built-in classes are valid")
}

fn is_all(word: &str, class: &Class) -> bool {
    !word.is_empty() && word.chars().all(|c| class.contains(c))
}

pub(crate) fn is_alphabetic(word: &str) -> bool {
    is_all(word, &LETTERS)
}

pub(super) fn is_digits(word: &str) -> bool {
    is_all(word, &DIGITS)
}

pub(crate) fn is_punctuation(word: &str) -> bool {
    is_all(word, &PUNCTUATION)
}

pub(super) fn is_currency_signs(word: &str) -> bool {
    is_all(word, &CURRENCY_SIGNS)
}

pub(super) fn is_lower(word: &str) -> bool {
    word.contains(char::is_lowercase) && !word.contains(is_capital)
}

pub(super) fn is_upper(word: &str) -> bool {
    word.contains(char::is_uppercase) && !word.contains(|c: char| c.is_lowercase() || TITLE_CASE.contains(c))
}

/// Whether each run of cased letters has one capital, at its start.
pub(super) fn is_title(word: &str) -> bool {
    let mut runs = word.split(|c: char| !c.is_lowercase() && !is_capital(c)).filter(|run| !run.is_empty()).peekable();
    runs.peek().is_some() && runs.all(|run| run.starts_with(is_capital) && !run.chars().skip(1).any(is_capital))
}

fn is_capital(c: char) -> bool {
    c.is_uppercase() || TITLE_CASE.contains(c)
}

/// The first character.
pub(crate) fn prefix(word: &str) -> &str {
    &word[..word.chars().next().map_or(0, char::len_utf8)]
}

/// The last three characters.
pub(crate) fn suffix(word: &str) -> &str {
    &word[word.char_indices().nth_back(2).map_or(0, |(start, _)| start)..]
}

/// The word with letters as `X` and `x` and digits as `d`, and no more than four of a kind in a row.
pub(crate) fn shape(word: &str) -> String {
    if word.chars().nth(99).is_some() {
        return "LONG".to_owned();
    }
    let mut shape = String::new();
    let mut run = 0;
    for c in word.chars() {
        let kind = match c {
            _ if LETTERS.contains(c) => ['x', 'X'][usize::from(c.is_uppercase())],
            _ if DIGITS.contains(c) => 'd',
            _ => c,
        };
        run = if shape.ends_with(kind) { run + 1 } else { 1 };
        shape.extend((run <= 4).then_some(kind));
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::{is_lower, is_title, is_upper, shape};

    #[test]
    fn shapes_use_pythons_letters_and_digits() {
        let long = "a".repeat(100);
        let cases =
            [("Apples", "Xxxxx"), ("1999999.5", "dddd.d"), ("m²½Ⅷⓐ", "xd½Ⅷⓐ"), (&long[1..], "xxxx"), (&long, "LONG")];
        for (word, expected) in cases {
            assert_eq!(shape(word), expected, "{word}");
        }
    }

    #[test]
    fn case_is_pythons() {
        let cases = [
            // word, lower, upper, title
            ("a1", true, false, false),
            ("U.K.", false, true, true),
            ("O'Neil", false, false, true),
            ("It's", false, false, false),
            ("ǅa", false, false, true),
            ("12", false, false, false),
        ];
        for (word, lower, upper, title) in cases {
            assert_eq!([is_lower(word), is_upper(word), is_title(word)], [lower, upper, title], "{word}");
        }
    }
}
