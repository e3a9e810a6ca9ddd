//! What this processor can do at most, measured with the instruction set and the threads in use.

use std::hint::black_box;
use std::time::{Duration, Instant};

use sinew_ops_core::Result;
use sinew_ops_cpu::toolkit::{Buffer, Simd, SimdBase, SimdFloat, for_each_chunk, for_each_index, lanes, splat};
use sinew_ops_cpu::{threads, vectorize};

/// Working sets in bytes, from the second-level cache to main memory.
const WORKING_SETS: [usize; 6] = [256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20, 256 << 20];

/// Enough independent sums to hide the latency of each, and few enough for 16 registers.
const SUMS: usize = 12;

pub(super) struct Limits {
    /// `f32` operations a second, of which a multiply-add is two.
    pub(super) flops: f64,
    /// For each of some working sets, its bytes and the bytes a second at which it is read or copied.
    pub(super) bandwidths: Vec<(usize, f64)>,
}

impl Limits {
    pub(super) fn measure() -> Result<Self> {
        let bandwidths = WORKING_SETS.into_iter().map(|bytes| Ok((bytes, measure_bandwidth(bytes)?)));
        Ok(Self { flops: measure_flops(), bandwidths: bandwidths.collect::<Result<_>>()? })
    }

    /// Keeps the better of each figure, since a shared machine has slow moments.
    pub(super) fn measure_again(&mut self) -> Result<()> {
        self.flops = self.flops.max(measure_flops());
        for (bytes, rate) in &mut self.bandwidths {
            *rate = rate.max(measure_bandwidth(*bytes)?);
        }
        Ok(())
    }

    /// Bytes a second over a working set of `bytes`. Between two measured sizes, the smaller and faster one counts.
    pub(super) fn bandwidth(&self, bytes: f64) -> f64 {
        self.bandwidths.iter().rfind(|(size, _)| *size as f64 <= bytes).unwrap_or(&self.bandwidths[0]).1
    }
}

/// The shortest time of `work` in 50 ms, and in at least three calls.
pub(super) fn best_seconds(mut work: impl FnMut()) -> f64 {
    let (start, mut best, mut calls) = (Instant::now(), Duration::MAX, 0);
    while calls < 3 || start.elapsed() < Duration::from_millis(50) {
        let call = Instant::now();
        work();
        (best, calls) = (best.min(call.elapsed()), calls + 1);
    }
    best.as_secs_f64()
}

fn measure_flops() -> f64 {
    const STEPS: usize = 200_000;
    let seconds = best_seconds(|| for_each_index(threads(), |_| vectorize!(simd => multiply_add(simd, STEPS))));
    (2 * STEPS * SUMS * vectorize!(simd => lanes_of(simd)) * threads()) as f64 / seconds
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S>()
}

#[inline(always)]
fn multiply_add<S: Simd>(simd: S, steps: usize) {
    let (factor, mut sums) = (black_box(splat(simd, 0.5)), black_box([splat(simd, 1.0); SUMS]));
    for _ in 0..steps {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums.into_iter().fold(factor, |total, sum| total + sum));
}

/// The better of reading and of copying, which moves each byte of the working set once too.
fn measure_bandwidth(bytes: usize) -> Result<f64> {
    let (mut data, passes) = (Buffer::<f32>::zeroed(bytes / size_of::<f32>())?, (16usize << 20).div_ceil(bytes));
    let share = data.len().div_ceil(threads()).next_multiple_of(128);
    let mut time = |pass: fn(&mut [f32])| {
        best_seconds(|| for_each_chunk(&mut data, share, |_, part| (0..passes).for_each(|_| pass(black_box(part)))))
    };
    let reading = time(|part| vectorize!(simd => read(simd, part)));
    let copying = time(|part| part.copy_within(..part.len() / 2, part.len() / 2));
    Ok((bytes * passes) as f64 / reading.min(copying))
}

#[inline(always)]
fn read<S: Simd>(simd: S, data: &[f32]) {
    let mut sums = [splat(simd, 0.0); 8];
    for vectors in data.chunks_exact(sums.len() * lanes::<S>()) {
        for (sum, vector) in sums.iter_mut().zip(vectors.chunks_exact(lanes::<S>())) {
            *sum += S::f32s::from_slice(simd, vector);
        }
    }
    black_box(sums.into_iter().fold(splat(simd, 0.0), |total, sum| total + sum));
}
