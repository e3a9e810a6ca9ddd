//! From the bytes of tokens to text that can be shown at once.

/// Holds back only what a later token could change: an incomplete character, and the start of a stop string.
#[derive(Default)]
pub(super) struct TextStream {
    /// The first bytes of a character.
    incomplete: Vec<u8>,
    /// The start of a stop string.
    held: String,
    has_stopped: bool,
}

impl TextStream {
    /// The text that is now certain. After the `last` bytes, that is all of it.
    pub(super) fn push(&mut self, bytes: &[u8], stops: &[String], is_last: bool) -> String {
        self.incomplete.extend_from_slice(bytes);
        let complete = self.incomplete.len() - if is_last { 0 } else { incomplete_tail(&self.incomplete) };
        self.held.push_str(&String::from_utf8_lossy(&self.incomplete[..complete]));
        self.incomplete.drain(..complete);

        let stop = stops.iter().filter_map(|stop| self.held.find(stop.as_str())).min();
        self.has_stopped = stop.is_some();
        let could_stop = |&start: &usize| !is_last && stops.iter().any(|stop| stop.starts_with(&self.held[start..]));
        let certain = stop.or_else(|| self.held.char_indices().map(|(start, _)| start).find(could_stop));
        self.held.drain(..certain.unwrap_or(self.held.len())).collect()
    }

    /// Whether a stop string has come.
    pub(super) fn has_stopped(&self) -> bool {
        self.has_stopped
    }
}

/// The number of bytes at the end that more could make a character of.
fn incomplete_tail(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) { tail.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(tokens: &[&[u8]], stops: &[&str]) -> Vec<String> {
        let stops = Vec::from_iter(stops.iter().map(|stop| stop.to_string()));
        let mut stream = TextStream::default();
        tokens.iter().enumerate().map(|(index, bytes)| stream.push(bytes, &stops, index + 1 == tokens.len())).collect()
    }

    #[test]
    fn only_an_incomplete_character_is_held_back() {
        assert_eq!(pieces(&[b"a \xF0\x9F", b"\x99", b"\x82b\xC3", b"\xA9"], &[]), ["a ", "", "🙂b", "é"]);
        assert_eq!(pieces(&[b"\xFF", "\u{FFFD}".as_bytes(), b"\xC3", b"a\xC3"], &[]), ["�", "�", "", "�a�"]);
    }

    #[test]
    fn a_stop_string_is_found_across_tokens_and_never_shown() {
        assert_eq!(pieces(&[b"a EN", b"T E", b"ND b"], &["END", "b"]), ["a ", "ENT ", ""]);
        assert_eq!(pieces(&[b"a", b"a", b"a", b"EN"], &["aab", "END"]), ["", "", "a", "aaEN"]);
    }
}
