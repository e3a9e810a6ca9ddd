//! The transforms of F(2, 3) at 0, ±1 and ∞, and of F(4, 3) at 0, ±A, ±B and ∞.
//!
//! Each works along one axis, on as many of six vectors as its scheme has.

use crate::toolkit::{Simd, SimdFloat, splat};

/// These points are exact in binary, and round several times less than the customary 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;
/// One over the value of Lagrange's product at 0, ±A and ±B.
const AT_0: f32 = 1.0 / (AA * BB);
const AT_A: f32 = 1.0 / (2.0 * AA * (AA - BB));
const AT_B: f32 = 1.0 / (2.0 * BB * (BB - AA));

type Line<S> = [<S as Simd>::f32s; 6];

#[derive(Clone, Copy)]
pub(super) enum Transform {
    /// `Bᵀ`: from a tile of inputs to the points.
    Input,
    /// `G`: from the three taps to the points.
    Kernel,
    /// `Aᵀ`: from the points to a tile of outputs.
    Output,
    /// `A`: from a tile of output gradients to the points.
    OutputGradient,
    /// `Gᵀ`: from the points to the gradients of the taps.
    KernelGradient,
}

impl Transform {
    /// Transforms the square that `read` gives by row and column, along both axes, and hands it to `write`.
    #[inline(always)]
    pub(super) fn apply<S: Simd, const M: usize>(
        self,
        simd: S,
        read: impl Fn(usize, usize) -> S::f32s,
        mut write: impl FnMut(usize, usize, S::f32s),
    ) {
        let (from, to) = match self {
            Self::Input => (M + 2, M + 2),
            Self::Kernel => (3, M + 2),
            Self::Output => (M + 2, M),
            Self::OutputGradient => (M, M + 2),
            Self::KernelGradient => (M + 2, 3),
        };
        let mut rows = [[splat(simd, 0.0); 6]; 6];
        for (i, row) in rows[..from].iter_mut().enumerate() {
            let mut line = [splat(simd, 0.0); 6];
            for (j, vector) in line[..from].iter_mut().enumerate() {
                *vector = read(i, j);
            }
            *row = self.along::<S, M>(line);
        }
        for j in 0..to {
            let [a, b, c, d, e, f] = &rows;
            let column = self.along::<S, M>([a[j], b[j], c[j], d[j], e[j], f[j]]);
            for (i, &vector) in column[..to].iter().enumerate() {
                write(i, j, vector);
            }
        }
    }

    #[inline(always)]
    fn along<S: Simd, const M: usize>(self, line: Line<S>) -> Line<S> {
        if M == 2 { self.small::<S>(line) } else { self.large::<S>(line) }
    }

    #[inline(always)]
    fn small<S: Simd>(self, [a, b, c, d, _, unused]: Line<S>) -> Line<S> {
        let [a, b, c, d] = match self {
            Self::Input => [a - c, c + b, c - b, d - b],
            Self::Kernel => [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c],
            Self::Output => [a + b + c, b - c + d, unused, unused],
            Self::OutputGradient => [a, a + b, a - b, b],
            Self::KernelGradient => [(b + c).mul_add(0.5, a), (b - c) * 0.5, (b + c).mul_add(0.5, d), unused],
        };
        [a, b, c, d, unused, unused]
    }

    #[inline(always)]
    fn large<S: Simd>(self, [a, b, c, d, e, f]: Line<S>) -> Line<S> {
        match self {
            Self::Input => {
                let (first, last) =
                    (a.mul_add(AA * BB, c.mul_add(-AA - BB, e)), b.mul_add(AA * BB, d.mul_add(-AA - BB, f)));
                at_points::<S>(
                    first,
                    [c.mul_add(-BB, e), b.mul_add(-BB, d)],
                    [c.mul_add(-AA, e), b.mul_add(-AA, d)],
                    last,
                )
            }
            Self::Kernel => {
                at_points::<S>(a * AT_0, [c.mul_add(AA, a) * AT_A, b * AT_A], [c.mul_add(BB, a) * AT_B, b * AT_B], c)
            }
            Self::OutputGradient => {
                at_points::<S>(a, [c.mul_add(AA, a), d.mul_add(AA, b)], [c.mul_add(BB, a), d.mul_add(BB, b)], d)
            }
            Self::Output => {
                let (even_a, odd_a, even_b, odd_b) = (b + c, b - c, d + e, d - e);
                let last = odd_a.mul_add(AA * A, odd_b.mul_add(BB * B, f));
                [a + even_a + even_b, odd_a.mul_add(A, odd_b * B), even_a.mul_add(AA, even_b * BB), last, f, f]
            }
            Self::KernelGradient => {
                let (even_a, odd_a, even_b, odd_b) = ((b + c) * AT_A, (b - c) * AT_A, (d + e) * AT_B, (d - e) * AT_B);
                let last = even_a.mul_add(AA, even_b.mul_add(BB, f));
                [a.mul_add(AT_0, even_a + even_b), odd_a.mul_add(A, odd_b * B), last, f, f, f]
            }
        }
    }
}

/// The values at all six points, from the even and odd parts at each pair of them.
#[inline(always)]
fn at_points<S: Simd>(
    at_0: S::f32s,
    [even_a, odd_a]: [S::f32s; 2],
    [even_b, odd_b]: [S::f32s; 2],
    last: S::f32s,
) -> Line<S> {
    [
        at_0,
        odd_a.mul_add(A, even_a),
        odd_a.mul_add(-A, even_a),
        odd_b.mul_add(B, even_b),
        odd_b.mul_add(-B, even_b),
        last,
    ]
}
