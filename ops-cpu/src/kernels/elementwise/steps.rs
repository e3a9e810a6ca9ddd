//! The kernel of each step at each dtype.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use sinew_ops_core::internal::{Binary, Compare, Step, Unary};
use sinew_ops_core::{DType, Result};

use super::loops::{Kernel, Spans};
use super::power::power;
use super::{halves, mish};
use crate::kernels::number::{Number, widest, with_number};
use crate::toolkit::{SimdFloat, math};
use crate::vectorize;

/// A kernel from a function of elements. `$ty` decides the instruction sets that it is compiled for.
macro_rules! kernel {
    ($ty:ty, |$a:ident: $at:ty| $body:expr) => {
        kernel!($ty, |$a: $at, _b: (), _c: ()| $body)
    };
    ($ty:ty, |$a:ident: $at:ty, $b:ident: $bt:ty| $body:expr) => {
        kernel!($ty, |$a: $at, $b: $bt, _c: ()| $body)
    };
    ($ty:ty, |$a:ident: $at:ty, $b:ident: $bt:ty, $c:ident: $ct:ty| $body:expr) => {
        |spans: &Spans| {
            // SAFETY: a kernel's caller passes the dtypes that `choose` picked it for.
            widest!($ty, unsafe {
                spans.ternary(
                    #[inline(always)]
                    |$a: $at, $b: $bt, $c: $ct| $body,
                )
            })
        }
    };
}

/// A kernel from a function that has no vector form.
macro_rules! scalar_kernel {
    (|$a:ident: $at:ty| $body:expr) => {
        scalar_kernel!(|$a: $at, _b: ()| $body)
    };
    (|$a:ident: $at:ty, $b:ident: $bt:ty| $body:expr) => {
        // SAFETY: as in `kernel`.
        |spans: &Spans| unsafe { spans.singly(|$a: $at, $b: $bt| $body) }
    };
}

/// A kernel from a function of `f32` vectors.
macro_rules! vector_kernel {
    (|$simd:ident, $x:ident| $body:expr) => {
        // SAFETY: as in `kernel`.
        |spans: &Spans| vectorize!($simd => unsafe { spans.vectors($simd, #[inline(always)] |$x| $body) })
    };
}

/// The kernel of a periodic function, which has a faster form for the usual angles.
macro_rules! angle_kernel {
    ($reducible:path, $any:path) => {
        |spans: &Spans| {
            // SAFETY: as in `kernel`.
            let is_reducible = || vectorize!(_ => unsafe { spans.is_within(math::MAX_REDUCIBLE_ANGLE) });
            // For a few vectors, looking costs more than it saves.
            if spans.len >= 64 && is_reducible() {
                (vector_kernel!(|simd, x| $reducible(simd, x)))(spans)
            } else {
                (vector_kernel!(|simd, x| $any(simd, x)))(spans)
            }
        }
    };
}

/// The kernel of a step whose last operand has the given dtype.
pub(super) fn choose(step: Step, dtype: DType) -> Option<Kernel> {
    match step {
        Step::Cast(to, _) => halves::conversion(dtype, to).or_else(|| between_numbers(dtype, to).ok()?),
        Step::Select(..) => by_size(dtype, [select::<u8>, select::<u32>, select::<u64>]),
        Step::Unary(Unary::Detach, _) => copy(dtype),
        _ => match dtype {
            DType::F32 => single(step).or_else(|| numeric::<f32>(step)),
            DType::F64 => double(step).or_else(|| numeric::<f64>(step)),
            DType::I8 => integer::<i8>(step),
            DType::I32 => integer::<i32>(step),
            DType::I64 => integer::<i64>(step),
            DType::U8 => integer::<u8>(step),
            DType::U32 => integer::<u32>(step),
            DType::U64 => integer::<u64>(step),
            DType::Bool => integer::<bool>(step),
            _ => None,
        },
    }
}

fn between_numbers(from: DType, to: DType) -> Result<Option<Kernel>> {
    Ok(Some(with_number!(from, A => with_number!(to, B => cast::<A, B>()))))
}

pub(super) fn copy(dtype: DType) -> Option<Kernel> {
    if dtype.is_half() {
        return Some(kernel!(u8, |x: u16| x));
    }
    by_size(dtype, [cast::<u8, u8>, cast::<u32, u32>, cast::<u64, u64>])
}

/// Moving elements needs only their size.
fn by_size(dtype: DType, kernels: [fn() -> Kernel; 3]) -> Option<Kernel> {
    [1, 4, 8].iter().position(|&size| size == dtype.size()).map(|position| kernels[position]())
}

fn select<T: Number>() -> Kernel {
    kernel!(T, |mask: u8, x: T, y: T| std::hint::select_unpredictable(mask != 0, x, y))
}

fn cast<A: Number, B: Number>() -> Kernel {
    if const { matches!(B::DTYPE, DType::F32) || matches!((A::DTYPE, B::DTYPE), (DType::U32, DType::U32)) } {
        kernel!(B, |x: A| B::from_scalar(x.into()))
    } else {
        kernel!(u8, |x: A| B::from_scalar(x.into()))
    }
}

fn single(step: Step) -> Option<Kernel> {
    Some(match step {
        Step::Unary(Unary::Exp, _) => vector_kernel!(|simd, x| math::exp(simd, x)),
        Step::Unary(Unary::Log, _) => vector_kernel!(|simd, x| math::log(simd, x)),
        Step::Unary(Unary::Log1p, _) => vector_kernel!(|simd, x| math::log1p(simd, x)),
        Step::Unary(Unary::Sin, _) => angle_kernel!(math::sin_of_reducible, math::sin),
        Step::Unary(Unary::Cos, _) => angle_kernel!(math::cos_of_reducible, math::cos),
        Step::Unary(Unary::Tanh, _) => vector_kernel!(|simd, x| math::tanh(simd, x)),
        Step::Unary(Unary::Sigmoid, _) => vector_kernel!(|simd, x| math::sigmoid(simd, x)),
        Step::Unary(Unary::SigmoidSlope, _) => vector_kernel!(|simd, x| {
            let tail = math::sigmoid_tail(simd, x);
            tail.mul_add(-tail, tail)
        }),
        Step::Unary(Unary::Softplus, _) => vector_kernel!(|simd, x| math::softplus(simd, x)),
        Step::Unary(Unary::Mish, _) => vector_kernel!(|simd, x| mish::value(simd, x)),
        Step::Unary(Unary::MishSlope, _) => vector_kernel!(|simd, x| mish::slope(simd, x)),
        Step::Unary(Unary::Erf, _) => vector_kernel!(|simd, x| math::erf(simd, x)),
        Step::Unary(Unary::Erfc, _) => vector_kernel!(|simd, x| math::erfc(simd, x)),
        Step::Unary(Unary::Sqrt, _) => vector_kernel!(|simd, x| x.sqrt()),
        Step::Unary(Unary::Floor, _) => vector_kernel!(|simd, x| x.floor()),
        Step::Unary(Unary::Ceil, _) => vector_kernel!(|simd, x| x.ceil()),
        Step::Unary(Unary::Round, _) => vector_kernel!(|simd, x| x.round_ties_even()),
        Step::Binary(Binary::Div, ..) => kernel!(f32, |x: f32, y: f32| x / y),
        Step::Binary(Binary::Pow, ..) => power,
        _ => return None,
    })
}

fn double(step: Step) -> Option<Kernel> {
    Some(match step {
        Step::Unary(Unary::Exp, _) => scalar_kernel!(|x: f64| x.exp()),
        Step::Unary(Unary::Log, _) => scalar_kernel!(|x: f64| x.ln()),
        Step::Unary(Unary::Log1p, _) => scalar_kernel!(|x: f64| x.ln_1p()),
        Step::Unary(Unary::Sin, _) => scalar_kernel!(|x: f64| x.sin()),
        Step::Unary(Unary::Cos, _) => scalar_kernel!(|x: f64| x.cos()),
        Step::Unary(Unary::Tanh, _) => scalar_kernel!(|x: f64| x.tanh()),
        Step::Unary(Unary::Sigmoid, _) => scalar_kernel!(|x: f64| x.smaller(0.0).exp() / (1.0 + (-x.abs()).exp())),
        Step::Unary(Unary::SigmoidSlope, _) => scalar_kernel!(|x: f64| {
            let decay = (-x.abs()).exp();
            decay / (1.0 + decay).powi(2)
        }),
        Step::Unary(Unary::Softplus, _) => scalar_kernel!(|x: f64| x.larger(0.0) + (-x.abs()).exp().ln_1p()),
        Step::Unary(Unary::Mish, _) => scalar_kernel!(|x: f64| x * mish::gate_f64(x)),
        Step::Unary(Unary::MishSlope, _) => scalar_kernel!(|x: f64| mish::slope_f64(x)),
        Step::Unary(Unary::Erf, _) => scalar_kernel!(|x: f64| libm::erf(x)),
        Step::Unary(Unary::Erfc, _) => scalar_kernel!(|x: f64| libm::erfc(x)),
        Step::Unary(Unary::Sqrt, _) => kernel!(f64, |x: f64| x.sqrt()),
        Step::Unary(Unary::Floor, _) => scalar_kernel!(|x: f64| x.floor()),
        Step::Unary(Unary::Ceil, _) => scalar_kernel!(|x: f64| x.ceil()),
        Step::Unary(Unary::Round, _) => scalar_kernel!(|x: f64| x.round_ties_even()),
        Step::Binary(Binary::Div, ..) => kernel!(f64, |x: f64, y: f64| x / y),
        Step::Binary(Binary::Pow, ..) => scalar_kernel!(|x: f64, y: f64| x.powf(y)),
        _ => return None,
    })
}

fn integer<T>(step: Step) -> Option<Kernel>
where
    T: Number + Not<Output = T> + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
{
    Some(match step {
        Step::Unary(Unary::Not, _) => kernel!(u8, |x: T| !x),
        Step::Binary(Binary::And, ..) => kernel!(u8, |x: T, y: T| x & y),
        Step::Binary(Binary::Or, ..) => kernel!(u8, |x: T, y: T| x | y),
        Step::Binary(Binary::Xor, ..) => kernel!(u8, |x: T, y: T| x ^ y),
        _ => return numeric::<T>(step),
    })
}

fn numeric<T: Number>(step: Step) -> Option<Kernel> {
    Some(match step {
        Step::Unary(Unary::Neg, _) => kernel!(T, |x: T| x.neg()),
        Step::Unary(Unary::Abs, _) => kernel!(T, |x: T| x.abs()),
        Step::Unary(Unary::Sign, _) => kernel!(T, |x: T| x.sign()),
        Step::Unary(Unary::Relu, _) => kernel!(T, |x: T| if x < T::default() { T::default() } else { x }),
        Step::Binary(Binary::Add, ..) => kernel!(T, |x: T, y: T| x.add(y)),
        Step::Binary(Binary::Sub, ..) => kernel!(T, |x: T, y: T| x.sub(y)),
        Step::Binary(Binary::Mul, ..) => kernel!(T, |x: T, y: T| x.mul(y)),
        Step::Binary(Binary::Max, ..) => kernel!(T, |x: T, y: T| x.larger(y)),
        Step::Binary(Binary::Min, ..) => kernel!(T, |x: T, y: T| x.smaller(y)),
        Step::Binary(Binary::FloorDiv, ..) => scalar_kernel!(|x: T, y: T| x.div_mod(y).0),
        Step::Binary(Binary::Rem, ..) => scalar_kernel!(|x: T, y: T| x.div_mod(y).1),
        Step::Compare(Compare::Eq, ..) => kernel!(T, |x: T, y: T| x == y),
        Step::Compare(Compare::Ne, ..) => kernel!(T, |x: T, y: T| x != y),
        Step::Compare(Compare::Lt, ..) => kernel!(T, |x: T, y: T| x < y),
        Step::Compare(Compare::Le, ..) => kernel!(T, |x: T, y: T| x <= y),
        _ => return None,
    })
}
