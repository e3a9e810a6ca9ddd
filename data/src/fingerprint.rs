//! Tells whether two runs have read the same examples, whatever the files were called and however they were saved.

use sinew_ops_core::sequence::murmur::hash64a;

use crate::{Cell, Example, Input};

/// Hashes of some examples, in their order. Checkpoints keep them, so they must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    rounded: u64,
    /// Of what `f32` rounds away.
    remainder: u64,
}

impl Fingerprint {
    /// The fingerprint of `examples`.
    pub fn of<'a>(examples: impl IntoIterator<Item = &'a Example>) -> Self {
        let mut fingerprint = Self::default();
        for example in examples {
            fingerprint.add_input(&example.input);
            example.classes().iter().for_each(|class| fingerprint.add_bytes(class.as_bytes()));
            example.number().inspect(|&number| fingerprint.add_numbers(&[number]));
        }
        fingerprint
    }

    /// The hash of the examples with their numbers rounded to `f32`.
    pub fn rounded(self) -> u64 {
        self.rounded
    }

    /// The hash of the examples with all their digits.
    pub fn exact(self) -> u64 {
        self.rounded ^ self.remainder
    }

    fn add_input(&mut self, input: &Input) {
        match input {
            Input::Row(values) => self.add_numbers(values),
            Input::Cells(cells) => cells.iter().for_each(|cell| self.add_cell(cell)),
            Input::Record(cells) => cells.iter().for_each(|(name, cell)| {
                self.add_bytes(name.as_bytes());
                self.add_cell(cell);
            }),
            Input::Bytes(bytes) => self.add_bytes(bytes),
            Input::Text(text) => self.add_bytes(text.as_bytes()),
            Input::Pair(texts) => texts.iter().for_each(|text| self.add_bytes(text.as_bytes())),
            Input::Chat(turns) => turns.iter().flatten().for_each(|text| self.add_bytes(text.as_bytes())),
            Input::Words(words) => words.iter().for_each(|word| self.add_bytes(word.as_bytes())),
            #[cfg(feature = "images")]
            Input::Image(picture) => self.add_bytes(picture.rgb()),
            #[cfg(feature = "images")]
            Input::ImageFile(hash) => self.add_bytes(&hash.to_le_bytes()),
        }
    }

    fn add_cell(&mut self, cell: &Cell) {
        match cell {
            Cell::Number(number) => self.add_numbers(&[*number]),
            Cell::Text(text) => self.add_bytes(text.as_bytes()),
            // No text has this byte.
            Cell::Missing => self.add_bytes(&[0xff]),
        }
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        self.rounded = hash64a(bytes, self.rounded);
    }

    fn add_numbers(&mut self, numbers: &[f64]) {
        let bytes = |part: fn(f64) -> f64| numbers.iter().flat_map(move |&number| (part(number) as f32).to_le_bytes());
        self.add_bytes(&Vec::from_iter(bytes(|number| number)));
        self.remainder = hash64a(&Vec::from_iter(bytes(|number| number - f64::from(number as f32))), self.remainder);
    }
}
