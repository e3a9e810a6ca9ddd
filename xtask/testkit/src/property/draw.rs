//! Drawing the inputs and arguments of one call.

use std::fmt::{Debug, Write};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use sinew_ops_core::DType::{self, *};
use sinew_ops_core::Tensor;

use super::array::{Array, with};
use super::layout::is_vast;
use crate::Dice;

/// The float dtypes. Most kernels are for `f32`, so it comes most often.
pub const FLOATS: &[DType] = &[F32, F32, F32, F32, F32, F64, F16, BF16];
/// The integer dtypes.
pub const INTEGERS: &[DType] = &[I8, U8, I32, U32, I64, U64];
/// All dtypes but `bool`.
pub const NUMBERS: &[DType] = &[F32, F32, F32, F32, F64, F16, BF16, I8, U8, I32, U32, I64, U64];
/// All dtypes.
pub const ANY: &[DType] = &[F32, F32, F32, F32, F64, F16, BF16, I8, U8, I32, U32, I64, U64, Bool];

/// Sizes on both sides of the widths of vectors, of tiles and of a thread's share.
const SIZES: &[usize] = &[
    1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 47, 49, 63, 64, 65, 97, 127, 129, 255,
    257, 513, 1025, 4099, 33_001,
];

/// A size that a tensor may have but no memory holds. Where the system promises any amount, it is past the limit.
pub(super) static VAST: LazyLock<usize> = LazyLock::new(|| {
    let mut probe = Vec::<u8>::new();
    let refused = probe.try_reserve_exact(1 << 37).is_err();
    std::hint::black_box(probe);
    if refused { 1 << 37 } else { 1 << 41 }
});

/// The source of one case. What it gives is what was asked for, unless it spoils it.
pub struct Draw {
    pub(super) dice: Dice,
    /// Whether this case may be spoiled, and whether it was.
    wild: bool,
    pub(super) spoiled: bool,
    /// Whether the op must give an error.
    pub(super) invalid: bool,
    /// Whether the elements include NaN, infinities and the ends of the integers.
    pub(super) special: bool,
    huge: bool,
    /// What ordinary floats are multiplied by. The square of a large one overflows `f16`.
    pub(super) scale: f64,
    /// Whether a size or a count is too large for any loop, so that only a panic is a failure.
    pub(super) vast: bool,
    /// The most elements in a shape.
    room: usize,
    pub(super) near_ties: bool,
    pub(super) slack: f64,
    pub(super) margin: f64,
    pub(super) compared: bool,
    pub(super) notes: String,
}

impl Draw {
    pub(super) fn new(seed: u64) -> Self {
        let mut dice = Dice(seed);
        let (wild, special) = (dice.below(3) == 0, dice.below(5) == 0);
        let scale = if !special && dice.below(6) == 0 { 256.0 } else { 1.0 };
        let room = match dice.below(100) {
            0 if crate::device() == sinew_ops_cpu::cpu() => 40_000,
            0..10 => 2000,
            10..50 => 200,
            _ => 40,
        };
        let (spoiled, invalid, huge, vast, compared) = (false, false, false, false, false);
        Self {
            dice,
            wild,
            spoiled,
            invalid,
            special,
            huge,
            scale,
            vast,
            room,
            near_ties: false,
            slack: 1.0,
            margin: 0.0,
            compared,
            notes: String::new(),
        }
    }

    /// Shows `value` in the report of a failure.
    pub fn note<T: Debug>(&mut self, value: T) -> T {
        write!(self.notes, "{value:?}; ").unwrap();
        value
    }

    /// One of `choices`.
    pub fn pick<T: Clone + Debug>(&mut self, choices: &[T]) -> T {
        let choice = self.dice.pick(choices);
        self.note(choice)
    }

    /// True or false.
    pub fn flag(&mut self) -> bool {
        self.pick(&[false, true])
    }

    /// A number in `0..limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        self.dice.below(limit)
    }

    /// The numbers `0..count` in any order.
    pub fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        self.dice.shuffle(&mut order);
        self.note(order)
    }

    /// Whether to spoil the next choice. If so, the op may fail.
    pub fn spoil(&mut self) -> bool {
        let spoil = self.wild && self.dice.below(4) == 0;
        self.spoiled |= spoil;
        spoil
    }

    /// If `invalid`, the op must fail, unless something was spoiled.
    pub fn refused_if(&mut self, invalid: bool) {
        self.invalid |= invalid;
    }

    /// From here on, elements are all finite.
    pub fn finite(&mut self) {
        self.special = false;
    }

    /// From here on, elements are all finite and small.
    pub fn ordinary(&mut self) {
        (self.special, self.scale) = (false, 1.0);
    }

    /// From here on, special elements include very large and very small ones. That suits element-wise ops.
    pub fn extreme(&mut self) {
        self.huge = true;
    }

    /// Multiplies the tolerance, for an op that rounds more than once.
    pub fn loosen(&mut self, factor: f64) {
        self.slack *= factor;
    }

    /// Rounding may decide which element takes a derivative, so those are computed but not compared.
    pub fn has_near_ties(&mut self) {
        self.near_ties = true;
    }

    /// Lets results be this far off, for integers that the loop doesn't round.
    pub fn allow(&mut self, margin: f64) {
        self.margin = margin;
    }

    /// `N` sizes, whose product is at most `factor` times that of a [shape](Self::shape).
    pub fn sizes<const N: usize>(&mut self, factor: usize) -> [usize; N] {
        self.sizes_within(N, self.room * factor).try_into().unwrap()
    }

    /// A shape of one of these ranks.
    pub fn shape(&mut self, ranks: RangeInclusive<usize>) -> Vec<usize> {
        let rank = ranks.start() + self.below(ranks.clone().count());
        self.sizes_within(rank, self.room)
    }

    /// A shape that broadcasts to `shape`.
    pub fn narrower(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.below(2) == 0 {
            return shape.to_vec();
        }
        shape[self.below(shape.len() + 1)..].iter().map(|&size| self.dice.pick(&[1, size, size])).collect()
    }

    /// An axis of a tensor of this rank, counted from either end. A scalar has none, so its op may fail.
    pub fn axis(&mut self, rank: usize) -> isize {
        let rank = rank as isize;
        self.spoiled |= rank == 0;
        if self.spoil() || rank == 0 {
            return self.pick(&[0, -1, rank, -rank - 1, isize::MAX, isize::MIN]);
        }
        self.pick(&(-rank..rank).collect::<Vec<_>>())
    }

    /// One of the `usual` counts.
    pub fn count(&mut self, usual: &[usize]) -> usize {
        let count = self.dice.pick(usual);
        let wild = [0, count + 1, count.saturating_sub(1), *VAST, 1 << 41, 1 << 62, 1 << 63, usize::MAX];
        let count = if self.spoil() { self.pick(&wild) } else { self.note(count) };
        self.vast |= count == *VAST;
        count
    }

    /// Each of these counts.
    pub fn counts(&mut self, usual: &[usize]) -> Vec<usize> {
        usual.iter().map(|&count| self.count(&[count])).collect()
    }

    /// One of the `usual` numbers.
    pub fn number(&mut self, usual: &[f64]) -> f64 {
        let wild = [0.0, -1.0, 1.0, 1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        if self.spoil() { self.pick(&wild) } else { self.pick(usual) }
    }

    /// Lengths that add up to `total`, some of them 0.
    pub fn lengths(&mut self, total: usize) -> Vec<usize> {
        let mut ends: Vec<_> = (0..self.dice.pick(&[0, 1, 2, 3, 7])).map(|_| self.below(total + 1)).collect();
        ends.extend((total > 0 || self.below(2) == 0).then_some(total));
        ends.sort_unstable();
        let mut lengths: Vec<_> = ends.iter().zip([0].iter().chain(&ends)).map(|(end, start)| end - start).collect();
        if let Some(last) = lengths.last_mut() {
            *last = self.count(&[*last]);
        }
        self.note(lengths)
    }

    /// An array of one of these ranks and dtypes.
    pub fn any_array(&mut self, ranks: RangeInclusive<usize>, dtypes: &[DType]) -> Array {
        let (shape, dtype) = (self.shape(ranks), self.dice.pick(dtypes));
        self.array(&shape, dtype)
    }

    /// An array of small numbers. Floats are multiples of 1/64 from -2 to 2, so most sums of products are exact.
    pub fn array(&mut self, shape: &[usize], dtype: DType) -> Array {
        let (special, huge, scale) = (self.special, self.huge, self.scale);
        self.array_of(shape, dtype, |dice, dtype| match dtype.is_float() {
            true if huge && special && dice.below(4) == 0 => {
                dice.pick(&[1e-30, 1e-6, 20.0, 90.0, 6e4, 1e30]) * dice.pick(&[1.0, -1.0])
            }
            true if special && dice.below(12) == 0 => dice.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]),
            true => (dice.below(257) as f64 - 128.0) / 64.0 * scale,
            false if special && dice.below(4) == 0 => match dtype {
                // The largest that `f64` holds too.
                I64 | U64 => {
                    dice.pick(&[i64::MIN as f64, (i64::MAX - 1023) as f64, 2f64.powi(32)])
                        * if dtype == U64 { 2.0 } else { 1.0 }
                }
                _ => dice.pick(&[f64::MIN, f64::MAX]),
            },
            false if dtype == Bool => dice.below(2) as f64,
            false => dice.below(14) as f64 - 4.0,
        })
    }

    /// Integers in `0..limit`. If there are none, the op may fail.
    pub fn positions(&mut self, shape: &[usize], limit: usize) -> Array {
        let dtype = self.dice.pick(INTEGERS);
        let mut positions = self.array_of(shape, dtype, |dice, _| dice.below(limit.max(1)) as f64);
        self.spoiled |= limit == 0;
        self.spoil_one(&mut positions, &[-1.0, limit as f64, 2f64.powi(32), i64::MIN as f64, 2f64.powi(63)]);
        positions
    }

    /// May put one of these values somewhere in `x`.
    pub fn spoil_one(&mut self, x: &mut Array, wild: &[f64]) {
        if !x.data.is_empty() && self.spoil() {
            let at = self.below(x.data.len());
            x.data[at] = Array::rounded(self.pick(wild), x.dtype);
        }
    }

    /// An array of what `element` draws for its dtype, rounded to that. It may repeat along an axis.
    pub fn array_of(&mut self, shape: &[usize], dtype: DType, element: impl Fn(&mut Dice, DType) -> f64) -> Array {
        let (mut shape, mut dtype, rank) = (shape.to_vec(), dtype, shape.len());
        if self.spoil() {
            let axis = self.below(rank.max(1));
            match self.below(8) {
                0 if rank > 0 => shape[axis] += 1,
                1 if rank > 0 => shape[axis] = self.below(2),
                2 if rank > 0 => _ = shape.remove(axis),
                3 if rank > 1 => {
                    shape = with(&with(&vec![1; rank], axis, *VAST), (axis + 1 + self.below(rank - 1)) % rank, 0)
                }
                4 => shape.insert(axis, 1 + self.below(2)),
                5 => shape = self.shape(0..=5),
                _ => dtype = self.dice.pick(DType::ALL),
            }
        }
        if is_vast(&shape) && !shape.contains(&0) {
            self.spoiled = true;
            shape.push(0);
        }
        write!(self.notes, "{dtype}{shape:?}; ").unwrap();
        self.vast |= is_vast(&shape);
        let distinct: Vec<_> = shape.iter().map(|&size| if self.below(10) == 0 { size.min(1) } else { size }).collect();
        let data = (0..distinct.iter().product()).map(|_| Array::rounded(element(&mut self.dice, dtype), dtype));
        Array::new(&distinct, dtype, data.collect()).broadcast(&shape)
    }

    /// `x` as a tensor in any layout.
    pub fn view(&mut self, x: &Array) -> Tensor {
        let view = x.view(&mut self.dice).expect("the view is valid");
        write!(self.notes, "strides {:?}; ", view.strides().unwrap()).unwrap();
        view
    }

    fn sizes_within(&mut self, count: usize, mut room: usize) -> Vec<usize> {
        let mut sizes = Vec::new();
        for later in (0..count).rev() {
            let fitting = SIZES.partition_point(|&size| size <= (room >> later).max(2).min(room));
            // The last one takes much of the room that is left.
            let size = self.dice.pick(&SIZES[if later == 0 { fitting / 2 } else { 0 }..fitting]);
            room /= size;
            sizes.push(if self.below(24) == 0 { self.below(2) * usize::from(later == 0) } else { size });
        }
        self.dice.shuffle(&mut sizes);
        sizes
    }
}
