//! Long sums whose terms come one after another. In the terms' own precision each would add a rounding error.

use std::ops::Range;

use super::number::{Number, widest};

/// Up to this many terms are added plainly.
pub(super) const SHORT: usize = 128;

/// A number whose running total is kept with more digits.
pub(super) trait Term: Number {
    type Total: Copy;

    fn to_total(self) -> Self::Total;
    fn added_to(self, total: Self::Total) -> Self::Total;
    fn from_total(total: Self::Total) -> Self;
}

impl Term for f32 {
    type Total = f64;

    #[inline(always)]
    fn to_total(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn added_to(self, total: f64) -> f64 {
        total + f64::from(self)
    }

    #[inline(always)]
    fn from_total(total: f64) -> Self {
        total as f32
    }
}

impl Term for f64 {
    /// The rounded sum, and what the roundings lost.
    type Total = [f64; 2];

    #[inline(always)]
    fn to_total(self) -> [f64; 2] {
        [self, 0.0]
    }

    #[inline(always)]
    fn added_to(self, [before, lost]: [f64; 2]) -> [f64; 2] {
        let sum = before + self;
        let taken = sum - before;
        [sum, lost + ((before - (sum - taken)) + (self - taken))]
    }

    #[inline(always)]
    fn from_total([sum, lost]: [f64; 2]) -> Self {
        if lost == 0.0 || !lost.is_finite() { sum } else { sum + lost }
    }
}

macro_rules! exact {
    ($($ty:ty),*) => {$(
        impl Term for $ty {
            type Total = Self;

            #[inline(always)]
            fn to_total(self) -> Self {
                self
            }

            #[inline(always)]
            fn added_to(self, total: Self) -> Self {
                total.add(self)
            }

            #[inline(always)]
            fn from_total(total: Self) -> Self {
                total
            }
        }
    )*};
}
exact!(i8, i32, i64, u8, u32, u64, bool);

/// Adds the start of each of `rows` to `sums`.
pub(super) fn add_rows<T: Term>(sums: &mut [T], rows: &mut dyn Iterator<Item = &[T]>) {
    let mut totals: Vec<_> = sums.iter().map(|sum| sum.to_total()).collect();
    widest!(
        T,
        for row in &mut *rows {
            for (total, term) in totals.iter_mut().zip(row) {
                *total = term.added_to(*total);
            }
        }
    );
    sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::from_total(total));
}

/// The targets of an index that get more than [`SHORT`] terms.
#[derive(Default)]
pub(super) struct Crowds {
    /// How many entries name each target. It is empty if there is no crowd.
    counts: Vec<u8>,
    /// Each such target in rising order, with the positions of its entries.
    crowds: Vec<(usize, Vec<usize>)>,
}

impl Crowds {
    /// All `entries` are below `size`.
    pub(super) fn of(entries: &[u64], size: usize) -> Self {
        if entries.len() <= SHORT {
            return Self::default();
        }
        let (mut counts, mut crowds) = (vec![0u8; size], Vec::new());
        for target in entries.iter().map(|&entry| entry as usize) {
            if usize::from(counts[target]) == SHORT {
                crowds.push((target, Vec::new()));
            }
            counts[target] = counts[target].saturating_add(1);
        }
        if crowds.is_empty() {
            return Self::default();
        }
        crowds.sort_unstable();
        for (position, target) in entries.iter().map(|&entry| entry as usize).enumerate() {
            if usize::from(counts[target]) > SHORT {
                let crowd = crowds.partition_point(|(other, _)| *other < target);
                crowds[crowd].1.push(position);
            }
        }
        Self { counts, crowds }
    }

    #[inline(always)]
    pub(super) fn contains(&self, target: usize) -> bool {
        self.counts.get(target).is_some_and(|&count| usize::from(count) > SHORT)
    }

    /// The crowds whose targets lie in a range.
    pub(super) fn within(&self, targets: Range<usize>) -> &[(usize, Vec<usize>)] {
        let before = |end| self.crowds.partition_point(|(target, _)| *target < end);
        &self.crowds[before(targets.start)..before(targets.end)]
    }
}

/// Computes again, in `f64`, the `means` of `count` terms whose sums have overflowed.
pub(super) fn mend_means<'a>(means: &mut [f32], rows: impl Iterator<Item = &'a [f32]> + Clone, count: usize) {
    for (column, mean) in means.iter_mut().enumerate().filter(|(_, mean)| !mean.is_finite()) {
        *mean = (rows.clone().map(|row| f64::from(row[column])).sum::<f64>() / count as f64) as f32;
    }
}

/// Without an early exit, so that it is vectorized.
pub(super) fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}
