//! Seeded test inputs. The CPU draws them, so they are the same on every device.

use std::panic::Location;

use sinew_ops_core::{DType, Key, Literal, Result, Tensor};
use sinew_ops_cpu::cpu;

use crate::device;

/// A tensor from a number or nested arrays.
pub fn tensor(literal: impl Literal) -> Tensor {
    Tensor::new(literal, device()).unwrap()
}

/// The place of the call and the shape are the seed, so two inputs of one shape differ, and every run is the same.
#[track_caller]
fn key(shape: &[usize]) -> Key {
    let place = Location::caller();
    let seed = shape.iter().fold(u64::from(place.line()) << 8 | u64::from(place.column()), |seed, &size| {
        seed.wrapping_mul(31) ^ size as u64
    });
    Key::new(seed, cpu()).unwrap()
}

fn sent(drawn: Result<Tensor>) -> Tensor {
    drawn.and_then(|drawn| drawn.to_device(device())).unwrap()
}

/// Normally distributed `f32`.
#[track_caller]
pub fn noise(shape: &[usize]) -> Tensor {
    sent(key(shape).normal(shape, DType::F32))
}

/// `f32` spread evenly over `0.3..1.0`.
#[track_caller]
pub fn positive(shape: &[usize]) -> Tensor {
    sent(key(shape).uniform(shape, DType::F32).and_then(|unit| (unit * 0.7)? + 0.3))
}

/// `i32` spread evenly over `0..limit`.
#[track_caller]
pub fn integers(limit: usize, shape: &[usize]) -> Tensor {
    sent(key(shape).integers(limit, shape).and_then(|wide| wide.cast(DType::I32)))
}

/// The same elements as a view with its axes reversed in memory; with `gaps`, also with an offset and a step.
pub fn scattered(x: &Tensor, gaps: bool) -> Result<Tensor> {
    let reversed: Vec<usize> = (0..x.rank()).rev().collect();
    let turned = x.permute(&reversed)?.contiguous()?;
    let spaced = if gaps { Tensor::stack(&[&turned.ones_like()?, &turned], -1)?.at(-1, 1)? } else { turned };
    spaced.permute(reversed)
}

/// Seeded choices for property tests (SplitMix64).
pub struct Dice(pub u64);

impl Dice {
    /// Any number.
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number in `0..limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        (self.roll() % limit as u64) as usize
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Puts `items` in any order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
    }

    /// A tensor of normally distributed floats, or of small whole numbers.
    pub fn tensor(&mut self, shape: &[usize], dtype: DType) -> Tensor {
        let key = Key::new(self.roll(), cpu()).unwrap();
        let drawn = if dtype.is_float() { key.normal(shape, dtype) } else { key.integers(4, shape) };
        sent(drawn.and_then(|drawn| drawn.cast(dtype)))
    }
}
