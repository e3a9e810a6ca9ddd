//! Floating-point formats and rounding modes that Rust lacks.

use crate::simd::choose;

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

#[inline(always)]
pub(crate) fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

/// A whole number below 2^51 in size, in two's complement. Unlike a cast, this can be vectorised.
#[inline(always)]
pub(crate) fn whole_bits(x: f64) -> u64 {
    const SHIFTER: f64 = (3u64 << 51) as f64;
    (x + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits())
}

impl Format {
    fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    /// The exponent of the smallest normal number.
    fn lowest(self) -> i64 {
        2 - (1 << (self.exponent - 1))
    }

    #[inline(always)]
    pub(crate) fn encode(self, x: f64, rounding: Rounding) -> u64 {
        let exponent = (((x.to_bits() >> 52) & 0x7ff) as i64 - 1023).max(self.lowest());
        let units = whole_bits(rounding.to_integer(x * power_of_two(i64::from(self.fraction) - exponent)).abs());
        let bits = (((exponent - self.lowest()) as u64) << self.fraction).wrapping_add(units);
        let largest = self.infinity().wrapping_add(rounding.correction(x.is_sign_negative(), -x));
        let magnitude = choose(x.is_infinite(), self.infinity(), bits.min(largest));
        choose(x.is_nan(), self.sign() - 1, magnitude | choose(x.is_sign_negative(), self.sign(), 0))
    }

    #[inline(always)]
    pub(crate) fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign() - 1);
        let above_lowest = (magnitude >> self.fraction).saturating_sub(1);
        let units = (magnitude - (above_lowest << self.fraction)) as i32;
        let finite = f64::from(units) * power_of_two(above_lowest as i64 + self.lowest() - i64::from(self.fraction));
        let special = choose(magnitude == self.infinity(), f64::INFINITY.to_bits(), f64::NAN.to_bits());
        let sign = choose(bits & self.sign() != 0, 1 << 63, 0);
        f64::from_bits(sign | choose(magnitude < self.infinity(), finite.to_bits(), special))
    }
}
