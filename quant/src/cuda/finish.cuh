// The steps that end every op. No product is fused with a sum, so the bytes are those of the CPU.
#include "sinew.cuh"

#define FOR_LANES(lane, N) _Pragma("unroll") for (int lane = 0; lane < (N); ++lane)

// How the bytes of either 8-bit dtype become steps from the zero point.
struct alignas(8) Bytes {
    int flip, zero;

    int steps(u8 byte) const { return (byte ^ flip) - zero; }
};

struct alignas(8) Finish {
    Bytes addend;
    f32 addend_factor;
    // The output's step if the activation is h-swish, and otherwise 0.
    f32 hard_swish;
    // The least and the most steps. ReLU raises the least.
    f32 low, high;
    int zero_point, unused;

    f32 added(f32 steps, u8 byte) const { return steps + __fmul_rn(addend.steps(byte), addend_factor); }

    // `To` is `f32`, or `u8` for both 8-bit dtypes.
    template <typename To> To ended(f32 steps) const {
        if (hard_swish != 0) steps = __fmul_rn(steps, fminf(fmaxf(__fmul_rn(steps, hard_swish) + 3, 0), 6) / 6);
        steps = fmaxf(steps, low);
        // Adding 1.5 · 2^23 leaves the nearest integer, halves to even, in the low bits.
        if constexpr (same<To, u8>) return __float_as_int(fminf(steps, high) + 12582912.0f) + zero_point;
        else return steps;
    }
};

// What turns the sums of a product into its result. With `To` as `i32` the sums are stored as they are.
struct Epilogue {
    // For each output channel: the sum of its weights, its factor, and its bias if there is one.
    const i32* weight_sums;
    const f32* factors;
    const i32* bias;
    // It lies as the result does, or is null.
    const u8* residual;
    i64 zero_point;
    Finish finish;
};

// The epilogue of `N` neighbouring channels. Sums are of the bytes as they are, with the zero point for padding.
template <int N> struct Channels {
    i64 starts[N];
    f32 factors[N];

    // Channels from `count` on repeat the last.
    Channels(const Epilogue& epilogue, i64 first, int count) {
        FOR_LANES(lane, N) {
            const i64 channel = first + min(lane, count - 1);
            starts[lane] =
                (epilogue.bias ? epilogue.bias[channel] : 0) - epilogue.zero_point * epilogue.weight_sums[channel];
            factors[lane] = epilogue.factors[channel];
        }
    }

    template <typename To> To one(const Epilogue& epilogue, int lane, i32 sum, u8 addend) const {
        if constexpr (same<To, i32>) {
            return starts[lane] + sum;
        } else {
            const f32 steps = __fmul_rn(f32(starts[lane] + sum), factors[lane]);
            return epilogue.finish.ended<To>(epilogue.residual ? epilogue.finish.added(steps, addend) : steps);
        }
    }

    // `at` is a multiple of `N`.
    template <typename To> void store(const Epilogue& epilogue, To* y, i64 at, const i32 (&sums)[N]) const {
        Pack<u8, N> addends = {};
        if (epilogue.residual) addends = *reinterpret_cast<const Pack<u8, N>*>(epilogue.residual + at);
        Pack<To, N> results;
        FOR_LANES(lane, N) results.at[lane] = one<To>(epilogue, lane, sums[lane], addends.at[lane]);
        *reinterpret_cast<Pack<To, N>*>(y + at) = results;
    }
};

// The shape of a convolution. `depth` is the bytes that one group has in a pixel.
struct Axis { i64 size, outputs, taps, stride, padding, dilation; };
struct Geometry {
    Axis rows, columns;
    i64 images, groups, depth, outputs_per_group;
};
