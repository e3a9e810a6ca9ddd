// What sinew's kernels share.
#pragma once

// Every dtype has its Rust name.
using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <typename A, typename B> constexpr bool same = false;
template <typename A> constexpr bool same<A, A> = true;
template <typename T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <typename T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <typename T> constexpr bool is_signed = same<T, i8> || same<T, i32> || same<T, i64>;

// Halves are only stored. `widen` gives the type to compute in, and `narrow` rounds back.
template <typename T> inline T widen(T x) { return x; }
inline f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
inline f32 widen(f16 x) {
    f32 y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
    return y;
}
template <typename T> using Wide = decltype(widen(T()));
template <typename T> inline T narrow(Wide<T> x) {
    T y;
    if constexpr (same<T, f16>) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
    else if constexpr (same<T, bf16>) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
    else y = x;
    return y;
}

// The ends of a type's range, which for floats are the infinities.
template <typename T> inline T highest() {
    if constexpr (is_float<T>) return T(__uint_as_float(0x7f800000));
    else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}
template <typename T> inline T lowest() {
    if constexpr (is_float<T>) return -highest<T>();
    else if constexpr (is_signed<T>) return -highest<T>() - 1;
    else return T(0);
}

// Converts as Rust's `as` does: floats truncate and saturate, NaN becomes 0, and integers wrap.
template <typename To, typename From> inline To cast(From value) {
    auto x = widen(value);
    using X = decltype(x);
    if constexpr (is_half<To>) return narrow<To>(f32(x));
    else if constexpr (!is_float<X> || is_float<To> || same<To, bool>) return To(x);
    else return x != x ? To(0) : x <= X(lowest<To>()) ? lowest<To>() : x >= X(highest<To>()) ? highest<To>() : To(x);
}

// Ways to combine two values. Integers wrap, and NaN wins.
struct Sum {
    template <typename T> static T identity() { return T(0); }
    template <typename T> static T of(T a, T b) {
        if constexpr (is_float<T>) return a + b;
        else return T(u64(a) + u64(b));
    }
};
struct Max {
    template <typename T> static T identity() { return lowest<T>(); }
    template <typename T> static T of(T a, T b) { return b > a || b != b ? b : a; }
};
struct Min {
    template <typename T> static T identity() { return highest<T>(); }
    template <typename T> static T of(T a, T b) { return b < a || b != b ? b : a; }
};

// A sum of many terms in turn. For floats it is Kahan's, whose error doesn't grow with their number.
template <typename T> struct Total {
    T sum = T(0), surplus = T(0);

    void add(T term) {
        if constexpr (is_float<T>) {
            const T before = sum, corrected = term - surplus;
            sum += corrected;
            surplus = isfinite(sum) ? (sum - before) - corrected : T(0);
        } else {
            sum = Sum::of(sum, term);
        }
    }
};

// `N` elements that are moved by one instruction. Their address must be a multiple of their size.
template <typename T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

// Visits `0..count` on a `Grid::for_each`.
#define FOR_EACH(i, count) \
    for (i64 i = blockIdx.x * i64(blockDim.x) + threadIdx.x; i < (count); i += gridDim.x * i64(blockDim.x))

// On the grid of `Teams`: this thread's row, which may be past the last, and the columns that it holds.
inline i64 team_row() { return blockIdx.x * i64(blockDim.y) + threadIdx.y; }
#define FOR_HELD(slot, column, HELD, width)                                                            \
    _Pragma("unroll") for (int slot = 0, column = threadIdx.x; slot < HELD; ++slot, column += blockDim.x) \
        if (column < (width))
// The same columns of a row of any width, for `Teams::looping`.
#define FOR_SHARE(column, width) for (i64 column = threadIdx.x; column < (width); column += blockDim.x)

// Combines the values of a team, and gives all its threads the same bits. Every thread of the block must call it.
template <typename How, typename T> inline T team_reduce(T value) {
    for (int gap = 1; gap < min(blockDim.x, 32u); gap *= 2) value = How::of(value, __shfl_xor_sync(~0u, value, gap));
    if (blockDim.x <= 32) return value;
    __shared__ T of_warp[32];
    const int warps = blockDim.x / 32, first = threadIdx.y * warps;
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[first + threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[first];
    for (int warp = 1; warp < warps; ++warp) value = How::of(value, of_warp[first + warp]);
    return value;
}

// A team's sum of `exp(x - largest)`. The ones of the largest are counted apart, or small powers would be lost.
template <typename T> struct Exponentials {
    T ties = 0;
    Total<T> lesser;

    void add(T gap) {
        if (gap == 0) ++ties;
        else lesser.add(exp(gap));
    }

    // Every thread of the block must call it.
    T log_total() const { return log1p((team_reduce<Sum>(ties) - 1) + team_reduce<Sum>(lesser.sum)); }
};

// A class with more than this probability leads its row, and `1 - probability` cancels. Since the gradients of a row's
// logits sum to zero, the leader's is taken from the others'.
constexpr f32 CONFIDENT = 0.875f;

// Combines the values along y of a `Grid::columns`, for the threads whose y is 0. Every thread must call it.
template <typename How, typename T> inline T column_reduce(T value) {
    __shared__ T of_thread[256];
    const int own = threadIdx.y * blockDim.x + threadIdx.x;
    for (int gap = blockDim.y / 2; gap > 0; gap /= 2) {
        __syncthreads();
        of_thread[own] = value;
        __syncthreads();
        if (threadIdx.y < gap) value = How::of(value, of_thread[own + gap * blockDim.x]);
    }
    return value;
}

// Where a kernel reports a bad value, which becomes the error of the next read. Of the first launch that reports any,
// the lowest `position` stands. Two reports for one position must be equal.
struct Faults {
    u64* record;
    u64 ticket;

    void report(i64 position, i64 a = 0, i64 b = 0) const { send({position, a, b}); }

    // The same, with the first `COUNT` elements of `row`, at most five.
    template <int COUNT, typename T> void report_row(const T* row, i64 position, i64 a = 0, i64 b = 0) const {
        i64 numbers[3 + COUNT] = {position, a, b};
        for (int at = 0; at < COUNT; ++at) numbers[3 + at] = __double_as_longlong(widen(row[at]));
        send(numbers);
    }

    template <int COUNT> void send(const i64 (&numbers)[COUNT]) const {
        const u64 owner = atomicCAS(record, 0ull, ticket), rank = ~u64(numbers[0]) << 24;
        if (owner != 0 && owner != ticket) return;
        // No atomic is wide enough, so each word pairs the rank with 24 bits of the report.
        #pragma unroll
        for (int word = 0; word < 3 * COUNT; ++word) {
            atomicMax(record + 1 + word, rank | (u64(numbers[word / 3]) >> word % 3 * 24 & 0xffffff));
        }
    }
};
