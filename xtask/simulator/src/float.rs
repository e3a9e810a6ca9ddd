//! Floating-point formats and rounding modes that Rust lacks.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    #[inline(always)]
    pub(crate) fn to_integer(self, x: f64) -> f64 {
        match self {
            Self::NearestEven => x.round_ties_even(),
            Self::NearestAway => x.round(),
            Self::Zero => x.trunc(),
            Self::Down => x.floor(),
            Self::Up => x.ceil(),
        }
    }

    /// What to add to the bits of a nearest result to round it this way, given the exact result less that one.
    #[inline(always)]
    pub(crate) fn correction(self, negative: bool, error: f64) -> u64 {
        let outward = if negative { -error } else { error };
        let grows = (self == Self::Up) & !negative | (self == Self::Down) & negative;
        let shrinks = (self == Self::Zero) | (self == Self::Up) & negative | (self == Self::Down) & !negative;
        u64::from(grows & (outward > 0.0)).wrapping_sub(u64::from(shrinks & (outward < 0.0)))
    }
}

/// A sum and its rounding error.
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

/// A binary format narrower than `f64`, by its numbers of bits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Format {
    exponent: u32,
    fraction: u32,
}

pub(crate) const F16: Format = Format { exponent: 5, fraction: 10 };
pub(crate) const BF16: Format = Format { exponent: 8, fraction: 7 };
pub(crate) const TF32: Format = Format { exponent: 8, fraction: 10 };
pub(crate) const F32: Format = Format { exponent: 8, fraction: 23 };

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

impl Format {
    fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    /// The exponent of the smallest normal number.
    fn lowest(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    pub(crate) fn encode(self, x: f64, rounding: Rounding) -> u64 {
        if x.is_nan() {
            return self.sign() - 1;
        }
        let sign = if x.is_sign_negative() { self.sign() } else { 0 };
        if x.is_infinite() {
            return sign | self.infinity();
        }
        let exponent = (((x.to_bits() >> 52) & 0x7ff) as i32 - 1023).max(self.lowest());
        let units = rounding.to_integer(x * power_of_two(self.fraction as i32 - exponent)).abs() as u64;
        let bits = (((exponent - self.lowest()) as u64) << self.fraction) + units;
        let largest = self.infinity().wrapping_add(rounding.correction(sign != 0, -x));
        sign | bits.min(largest)
    }

    pub(crate) fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign() - 1);
        let above_lowest = (magnitude >> self.fraction).saturating_sub(1);
        let units = magnitude - (above_lowest << self.fraction);
        let value = match magnitude.cmp(&self.infinity()) {
            std::cmp::Ordering::Less => {
                units as f64 * power_of_two(above_lowest as i32 + self.lowest() - self.fraction as i32)
            }
            std::cmp::Ordering::Equal => f64::INFINITY,
            std::cmp::Ordering::Greater => f64::NAN,
        };
        if bits & self.sign() == 0 { value } else { -value }
    }
}
