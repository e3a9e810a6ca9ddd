//! Grouping tokens into words.

use tokenizers::Encoding;

use super::Word;

/// As transformers' `token-classification` pipeline does. WordPiece `marks_pieces` that go on with a word. With other
/// tokenizers, only a space starts one.
pub(super) fn of_pipeline(encoding: &Encoding, text: &str, marks_pieces: bool, unknown_id: Option<u32>) -> Vec<Word> {
    let chars: Vec<char> = text.chars().collect();
    let mut words: Vec<Word> = Vec::new();
    for (token, &(start, end)) in encoding.get_offsets().iter().enumerate() {
        if encoding.get_special_tokens_mask()[token] == 1 {
            continue;
        }
        let goes_on = if Some(encoding.get_ids()[token]) == unknown_id {
            false
        } else if marks_pieces {
            encoding.get_tokens()[token].chars().count() != end - start
        } else {
            start > 0 && chars.get(start - 1) != Some(&' ') && chars.get(start) != Some(&' ')
        };
        match words.last_mut() {
            Some(word) if goes_on => word.chars.end = end,
            _ => words.push(Word { token, chars: start..end }),
        }
    }
    words
}

/// The tokenizer's own words, split again at punctuation, so that "Paris," is two with any tokenizer. None starts with
/// a space. `encoding` has no special tokens.
pub(super) fn between_punctuation(encoding: &Encoding, text: &str) -> Vec<Word> {
    let chars: Vec<char> = text.chars().collect();
    let own_words = encoding.get_word_ids();
    let mut words: Vec<Word> = Vec::new();
    for (token, &(start, end)) in encoding.get_offsets().iter().enumerate() {
        let end = end.min(chars.len());
        let Some(start) = (start..end).find(|&at| !chars[at].is_whitespace()) else { continue };
        let is_joined = || own_words[token] == own_words[token - 1] && !chars[start - 1..=start].iter().any(separates);
        match words.last_mut() {
            // The bytes of one character may be several tokens.
            Some(word) if start < word.chars.end || is_joined() => word.chars.end = end.max(word.chars.end),
            _ => words.push(Word { token, chars: start..end }),
        }
    }
    words
}

fn separates(c: &char) -> bool {
    c.is_whitespace() || c.is_ascii_punctuation() || matches!(c, '«' | '»' | '¡' | '¿' | '‐'..='‧' | '、'..='】')
}
