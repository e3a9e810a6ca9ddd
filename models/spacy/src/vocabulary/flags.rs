//! The yes-or-no attributes of a word, such as `IS_TITLE` and `LIKE_URL`.

use std::sync::LazyLock;

use super::Language;
use super::lexical::{is_alphabetic, is_digits, is_lower, is_punctuation, is_title, is_upper};
use super::strings::TABLES;
use crate::pattern::{Direction, Pattern};
use crate::tokenizer::is_space;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flag {
    Alpha,
    Ascii,
    Digit,
    Lower,
    Upper,
    Title,
    Punct,
    Space,
    Stop,
    Bracket,
    Quote,
    LeftPunct,
    RightPunct,
    Currency,
    Number,
    Url,
    Email,
}

impl Flag {
    pub(crate) fn holds(self, word: &str, language: &Language) -> bool {
        let is_one_of = |marks: &str| marks.split(' ').any(|mark| mark == word);
        match self {
            Self::Alpha => is_alphabetic(word),
            Self::Ascii => word.is_ascii(),
            Self::Digit => is_digits(word),
            Self::Lower => is_lower(word),
            Self::Upper => is_upper(word),
            Self::Title => is_title(word),
            Self::Punct => is_punctuation(word),
            Self::Space => word.chars().all(is_space),
            Self::Stop => language.is_stop_word(word),
            Self::Bracket => is_one_of("( ) [ ] { } < >"),
            Self::Quote => is_one_of("\" ' ` « » ‘ ’ ‚ ‛ “ ” „ ‟ ‹ › ❮ ❯ '' ``"),
            Self::LeftPunct => is_one_of("( [ { < \" ' « ‘ ‚ ‛ “ „ ‟ ‹ ❮ ``"),
            Self::RightPunct => is_one_of(") ] } > \" ' » ’ ” › ❯ ''"),
            Self::Currency => language.is_currency(word),
            Self::Number => language.is_like_number(word),
            Self::Url => is_like_url(word),
            Self::Email => is_like_email(word),
        }
    }
}

fn is_like_url(word: &str) -> bool {
    static URL: LazyLock<Pattern> =
        LazyLock::new(|| Pattern::new(&TABLES.url_pattern, Direction::Forward).expect("the built-in pattern is valid"));
    if word.starts_with("http://") || word.starts_with("https://") || (word.starts_with("www.") && word != "www.") {
        return true;
    }
    if word.starts_with('.') || word.ends_with('.') || word.contains('@') {
        return false;
    }
    let Some((_, ending)) = word.rsplit_once('.') else { return false };
    let domain = ending.split_once(':').map_or(ending, |(domain, _port)| domain);
    domain.ends_with('/') || TABLES.top_level_domains.contains(domain) || URL.match_start(word).is_some()
}

/// Whether it starts with a name, `@`, a host, a dot and at least one more character of a host.
fn is_like_email(word: &str) -> bool {
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let Some((name, address)) = word.split_once('@') else { return false };
    let Some((host, rest)) = address.split_once('.') else { return false };
    is_made_of(name, "_.+-") && is_made_of(host, "-") && is_made_of(super::prefix(rest), "-.")
}
