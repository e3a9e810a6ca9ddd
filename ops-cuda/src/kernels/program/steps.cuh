// The steps of element-wise programs, by their names in Rust.
#include "sinew.cuh"

namespace step {
#define STEP template <typename T> inline auto

// These forms are never fused into a multiply-add, so `jit` changes no bits.
inline f32 Add(f32 x, f32 y) { return __fadd_rn(x, y); }
inline f64 Add(f64 x, f64 y) { return __dadd_rn(x, y); }
inline f32 Sub(f32 x, f32 y) { return __fsub_rn(x, y); }
inline f64 Sub(f64 x, f64 y) { return __dsub_rn(x, y); }
inline f32 Mul(f32 x, f32 y) { return __fmul_rn(x, y); }
inline f64 Mul(f64 x, f64 y) { return __dmul_rn(x, y); }
inline f32 Neg(f32 x) { return -x; }
inline f64 Neg(f64 x) { return -x; }
inline f32 Abs(f32 x) { return fabsf(x); }
inline f64 Abs(f64 x) { return fabs(x); }

// Signed overflow is undefined in C++, so integers wrap as unsigned ones.
STEP Add(T x, T y) { return T(u64(x) + u64(y)); }
STEP Sub(T x, T y) { return T(u64(x) - u64(y)); }
STEP Mul(T x, T y) { return T(u64(x) * u64(y)); }
STEP Neg(T x) { return T(0 - u64(x)); }
STEP Abs(T x) { return x < T(0) ? Neg(x) : x; }

template <typename T> struct Division { T quotient, remainder; };

// The quotient rounded down, and its remainder.
template <typename T> inline Division<T> divide(T x, T y) {
    T quotient, remainder;
    if constexpr (is_float<T>) {
        remainder = fmod(x, y);
        quotient = y == 0 ? x / y : round((x - remainder) / y);
    } else {
        if (y == 0) return {0, 0};
        if (is_signed<T> && y == T(-1)) return {Neg(x), 0};
        quotient = x / y, remainder = x % y;
    }
    if (remainder != 0 && (remainder < T(0)) != (y < T(0))) return {T(quotient - 1), T(remainder + y)};
    return {quotient, remainder};
}

STEP Div(T x, T y) { return x / y; }
STEP FloorDiv(T x, T y) { return divide(x, y).quotient; }
STEP Rem(T x, T y) { return divide(x, y).remainder; }
STEP Pow(T x, T y) { return pow(x, y); }
STEP Max(T x, T y) { return ::Max::of(x, y); }
STEP Min(T x, T y) { return ::Min::of(x, y); }
STEP And(T x, T y) { return T(x & y); }
STEP Or(T x, T y) { return T(x | y); }
STEP Xor(T x, T y) { return T(x ^ y); }
STEP Not(T x) { return T(~x); }
inline bool Not(bool x) { return !x; }

STEP Eq(T x, T y) { return x == y; }
STEP Ne(T x, T y) { return x != y; }
STEP Lt(T x, T y) { return x < y; }
STEP Le(T x, T y) { return x <= y; }
STEP Select(bool mask, T x, T y) { return mask ? x : y; }

STEP Detach(T x) { return x; }
STEP Sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x; }
STEP Relu(T x) { return x < T(0) ? T(0) : x; }
STEP Exp(T x) { return exp(x); }
STEP Log(T x) { return log(x); }
STEP Log1p(T x) { return log1p(x); }
STEP Sqrt(T x) { return sqrt(x); }
STEP Sin(T x) { return sin(x); }
STEP Cos(T x) { return cos(x); }
STEP Tanh(T x) { return tanh(x); }
STEP Erf(T x) { return erf(x); }
STEP Erfc(T x) { return erfc(x); }
STEP Floor(T x) { return floor(x); }
STEP Ceil(T x) { return ceil(x); }
STEP Round(T x) { return rint(x); }
STEP Softplus(T x) { return Relu(x) + log1p(exp(-Abs(x))); }
STEP Sigmoid(T x) {
    const T small = exp(-Abs(x));
    return (x < 0 ? small : T(1)) / (1 + small);
}
STEP SigmoidSlope(T x) {
    const T small = exp(-Abs(x));
    return small / ((1 + small) * (1 + small));
}

// With n = eˣ(eˣ + 2), Mish's gate is n / (n + 2). By 20 it has rounded to 1, and n² is still finite.
STEP Mish(T x) {
    const T power = exp(Min(x, T(20))), n = power * (power + 2);
    return x * (n / (n + 2));
}
STEP MishSlope(T wild) {
    const T x = Min(Max(wild, T(-1000)), T(20)), power = exp(x), n = power * (power + 2), divisor = n + 2;
    return (n * divisor + x * power * (4 * power + 4)) / (divisor * divisor);
}
}
