//! Splits PTX into words and punctuation.

use super::Parsed;

pub(super) struct Tokens<'a> {
    /// Each token with the index of its line.
    tokens: Vec<(&'a str, u32)>,
    position: usize,
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte)
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    if bytes[0] == b'"' {
        return text[1..].find('"').map_or(text.len(), |end| end + 2);
    }
    let mut end = 0;
    loop {
        match bytes[end..] {
            [b':', b':', ..] => end += 2,
            [byte, ..] if in_word(byte) => end += 1,
            _ if end == 0 => return text.chars().next().map_or(1, char::len_utf8),
            _ => return end,
        }
    }
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (index, line) in text.lines().enumerate() {
            let mut rest = line.trim_start();
            while !rest.is_empty() && !rest.starts_with("//") {
                let (token, after) = rest.split_at(token_length(rest));
                // These end with their line, not with a semicolon.
                if token == ".loc" || token == ".file" {
                    break;
                }
                tokens.push((token, index as u32));
                rest = after.trim_start();
            }
        }
        Self { tokens, position: 0 }
    }

    /// The next token, which is empty at the end of the text.
    pub(super) fn peek(&self) -> &'a str {
        self.tokens.get(self.position).map_or("", |token| token.0)
    }

    pub(super) fn line(&self) -> u32 {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(0, |token| token.1)
    }

    pub(super) fn next(&mut self) -> Parsed<&'a str> {
        let token = self.tokens.get(self.position).ok_or("the text ends early")?.0;
        self.position += 1;
        Ok(token)
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed {
        if self.eat(token) { Ok(()) } else { Err(format!("expected `{token}`, got `{}`", self.peek())) }
    }

    pub(super) fn skip_past(&mut self, token: &str) -> Parsed {
        while self.next()? != token {}
        Ok(())
    }

    pub(super) fn at_number(&self) -> bool {
        self.peek().starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// An integer, or the bits of a float.
    pub(super) fn number(&mut self) -> Parsed<u64> {
        let negative = self.eat("-");
        let token = self.next()?;
        let digits = token.trim_end_matches('U');
        let value = match digits.split_at_checked(2) {
            Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", hex)) => u64::from_str_radix(hex, 16),
            Some(("0b", binary)) => u64::from_str_radix(binary, 2),
            _ => digits.parse(),
        };
        let value = value.map_err(|_| format!("expected a number, got `{token}`"))?;
        Ok(if negative { value.wrapping_neg() } else { value })
    }
}
