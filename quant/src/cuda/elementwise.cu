#include "finish.cuh"

// A thread takes `N` elements in a row.

template <typename T, int N>
__global__ void quantize(Pack<u8, N>* __restrict__ y, const Pack<T, N>* __restrict__ x, i64 packs, f32 scale,
                         Finish finish, i32 refuses_nan, Faults faults) {
    FOR_EACH(i, packs) {
        const Pack<T, N> given = x[i];
        Pack<u8, N> bytes;
        FOR_LANES(lane, N) {
            const f32 value = widen(given.at[lane]);
            if (refuses_nan && value != value) faults.report(i * N + lane);
            bytes.at[lane] = finish.ended<u8>(value == value ? value / scale : 0);
        }
        y[i] = bytes;
    }
}

template <typename To, int N>
__global__ void rescale(Pack<To, N>* __restrict__ y, const Pack<u8, N>* __restrict__ x,
                        const Pack<u8, N>* __restrict__ addend, i64 packs, Bytes from, f32 factor, Finish finish) {
    FOR_EACH(i, packs) {
        const Pack<u8, N> given = x[i], added = addend ? addend[i] : Pack<u8, N>{};
        Pack<To, N> results;
        FOR_LANES(lane, N) {
            const f32 steps = __fmul_rn(from.steps(given.at[lane]), factor);
            results.at[lane] = finish.ended<To>(addend ? finish.added(steps, added.at[lane]) : steps);
        }
        y[i] = results;
    }
}

// compiles: quantize<f32, 8>; quantize<f16, 1>; rescale<u8, 8>; rescale<f32, 8>; rescale<f32, 1>
