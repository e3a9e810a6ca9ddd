//! The types that instructions name.
//!
//! Every register is 64 bits wide, and bits above its type's are arbitrary: each instruction trims what it reads.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Also untyped bits and predicates.
    Unsigned,
    Signed,
    Float,
    Brain,
    Tensor,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Type {
    pub(crate) kind: Kind,
    pub(crate) bits: u32,
    mask: u64,
    /// The sign bit of a signed integer, or zero.
    sign: u64,
}

impl Type {
    pub(crate) const F32: Self = Self::new(Kind::Float, 32);
    pub(crate) const F64: Self = Self::new(Kind::Float, 64);

    pub(crate) const fn new(kind: Kind, bits: u32) -> Self {
        let sign = if matches!(kind, Kind::Signed) { 1 << (bits - 1) } else { 0 };
        Self { kind, bits, mask: u64::MAX >> (64 - bits), sign }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let (kind, bits) = match name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len())) {
            ("pred", "") => (Kind::Unsigned, "1"),
            ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => (Kind::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Kind::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) => (Kind::Float, bits),
            ("bf", "16") => (Kind::Brain, "16"),
            ("tf", "32") => (Kind::Tensor, "32"),
            _ => return None,
        };
        Some(Self::new(kind, bits.parse().ok()?))
    }

    pub(crate) fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Unsigned | Kind::Signed)
    }

    /// The value's own bits.
    #[inline(always)]
    pub(crate) fn trim(self, x: u64) -> u64 {
        x & self.mask
    }

    /// The integer, widened to 64 bits according to its sign.
    #[inline(always)]
    pub(crate) fn extend(self, x: u64) -> u64 {
        self.rank(x).wrapping_sub(self.sign)
    }

    /// A number that is ordered as the integer is.
    #[inline(always)]
    pub(crate) fn rank(self, x: u64) -> u64 {
        self.trim(x) ^ self.sign
    }

    pub(crate) fn value(self, x: u64) -> i128 {
        i128::from(self.rank(x)) - i128::from(self.sign)
    }

    pub(crate) fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }
}
