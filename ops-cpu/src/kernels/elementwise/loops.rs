//! The loops that steps are made of.
//!
//! A step's result may lie exactly over an operand. So each loop reads a group of elements before it writes any,
//! which also lets the compiler vectorise it without checking for overlap.

use std::slice;
use std::sync::atomic::{Ordering, compiler_fence};

use crate::toolkit::{Simd, for_vectors, load, store};

/// The addresses of a step's operands and result, each valid for `len` elements of its dtype.
/// The result is apart from each operand, or exactly over it with the same element size.
#[derive(Clone, Copy)]
pub(super) struct Spans {
    pub(super) operands: [*const u8; 3],
    pub(super) result: *mut u8,
    pub(super) len: usize,
}

/// Runs one step. The spans must have the step's dtypes.
pub(super) type Kernel = unsafe fn(&Spans);

const GROUP: usize = 16;

impl Spans {
    #[inline(always)]
    unsafe fn read<T: Copy, const N: usize>(&self, operand: usize, at: usize) -> [T; N] {
        // SAFETY: the callers stay below `len`, and `T` is the operand's type.
        unsafe { self.operands[operand].cast::<T>().add(at).cast::<[T; N]>().read() }
    }

    #[inline(always)]
    unsafe fn group<A: Copy, B: Copy, C: Copy, R: Copy + Default, const N: usize>(
        &self,
        at: usize,
        f: &impl Fn(A, B, C) -> R,
    ) {
        // SAFETY: as in `ternary`, which keeps `at + N` within `len`.
        unsafe {
            let (a, b, c) = (self.read::<A, N>(0, at), self.read::<B, N>(1, at), self.read::<C, N>(2, at));
            let mut results = [R::default(); N];
            for lane in 0..N {
                results[lane] = f(a[lane], b[lane], c[lane]);
            }
            self.result.cast::<R>().add(at).cast::<[R; N]>().write(results);
        }
    }

    /// # Safety
    /// The types are those of the operands and the result. An absent operand has type `()`.
    #[inline(always)]
    pub(super) unsafe fn ternary<A: Copy, B: Copy, C: Copy, R: Copy + Default>(self, f: impl Fn(A, B, C) -> R) {
        let mut at = 0;
        // SAFETY: every group ends within `len`.
        unsafe {
            while self.len - at >= GROUP {
                self.group::<A, B, C, R, GROUP>(at, &f);
                at += GROUP;
                // This emits nothing. It stops the compiler from vectorising across groups, which it does with gathers.
                compiler_fence(Ordering::SeqCst);
            }
            // The rest has no loop, which the compiler would vectorise at length and to no gain.
            if self.len & 8 != 0 {
                self.group::<A, B, C, R, 8>(at, &f);
                at += 8;
            }
            if self.len & 4 != 0 {
                self.group::<A, B, C, R, 4>(at, &f);
                at += 4;
            }
            if self.len & 2 != 0 {
                self.group::<A, B, C, R, 2>(at, &f);
            }
            if self.len & 1 != 0 {
                self.group::<A, B, C, R, 1>(self.len - 1, &f);
            }
        }
    }

    /// One element at a time, for functions that have no vector form.
    ///
    /// # Safety
    /// As in `ternary`.
    #[inline(always)]
    pub(super) unsafe fn singly<A: Copy, B: Copy, R: Copy + Default>(self, f: impl Fn(A, B) -> R) {
        for at in 0..self.len {
            // SAFETY: `at` is within `len`.
            unsafe { self.group::<A, B, (), R, 1>(at, &|a, b, ()| f(a, b)) };
        }
    }

    /// Whether no element of the operand is larger in size than `limit`, or NaN.
    ///
    /// # Safety
    /// The operand is `f32`.
    #[inline(always)]
    pub(super) unsafe fn is_within(self, limit: f32) -> bool {
        // SAFETY: the operand has `len` elements, and nothing writes them meanwhile.
        let x = unsafe { slice::from_raw_parts(self.operands[0].cast::<f32>(), self.len) };
        // The bits of sizes are ordered as they are, with NaN on top.
        x.iter().map(|x| x.abs().to_bits()).fold(0, u32::max) <= limit.to_bits()
    }

    /// # Safety
    /// The operand and the result are `f32`.
    #[inline(always)]
    pub(super) unsafe fn vectors<S: Simd>(self, simd: S, f: impl Fn(S::f32s) -> S::f32s) {
        let (x, y) = (self.operands[0].cast::<f32>(), self.result.cast::<f32>());
        for_vectors(
            simd,
            self.len,
            #[inline(always)]
            // SAFETY: the range is within `len`, and the first slice is gone before the second is made.
            |at| unsafe {
                let result = f(load(simd, slice::from_raw_parts(x.add(at.start), at.len()), 1.0));
                store(simd, result, slice::from_raw_parts_mut(y.add(at.start), at.len()));
            },
        );
    }
}
