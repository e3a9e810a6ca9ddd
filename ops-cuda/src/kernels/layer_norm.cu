#include "sinew.cuh"

// A power of two that brings the square of a number of this size far inside the range of its type.
inline f32 range_factor(f32 size) { return size > 0x1p40f ? 0x1p-80f : size < 0x1p-40f ? 0x1p90f : 1; }
inline f64 range_factor(f64 size) { return size > 0x1p400 ? 0x1p-600 : size < 0x1p-400 ? 0x1p600 : 1; }

// `normalize` for a row whose squares leave the range, or whose `rough` mean is off by much of its deviation.
template <typename W, int HELD> inline W normalize_again(W (&held)[HELD], int mine, int width, W eps, W rough) {
    W low = highest<W>(), high = lowest<W>(), sum = 0, squares = 0;
    FOR_HELD(slot, column, HELD, mine) low = fmin(low, held[slot]), high = fmax(high, held[slot]);
    low = team_reduce<Min>(low), high = team_reduce<Max>(high);
    const W origin = fmin(fmax(rough, low), high), factor = range_factor(fmax(high - low, sqrt(eps)));
    // Shrinking comes before the subtraction and growing after it, so that neither overflows.
    const W shrink = fmin(factor, W(1)), grow = fmax(factor, W(1)), floor = sqrt(eps) * factor;
    FOR_HELD(slot, column, HELD, mine) held[slot] = (held[slot] * shrink - origin * shrink) * grow, sum += held[slot];
    const W mean = team_reduce<Sum>(sum) / width;
    FOR_HELD(slot, column, HELD, mine) held[slot] -= mean, squares += held[slot] * held[slot];
    const W scale = 1 / sqrt(team_reduce<Sum>(squares) / width + floor * floor);
    FOR_HELD(slot, column, HELD, mine) held[slot] *= scale;
    return scale * factor;
}

// Normalizes a team's row in its registers, and returns the factor that did it. `mine` is 0 past the last row.
template <typename W, int HELD> inline W normalize(W (&held)[HELD], int mine, int width, W eps) {
    W sum = 0, squares = 0;
    FOR_HELD(slot, column, HELD, mine) sum += held[slot];
    const W mean = team_reduce<Sum>(sum) / width;
    FOR_HELD(slot, column, HELD, mine) squares += (held[slot] - mean) * (held[slot] - mean);
    const W variance = team_reduce<Sum>(squares) / width;
    const bool reliable = mine == 0 || (mean * mean <= 256 * variance && variance + eps >= 1e-24f && variance + eps < 1e24f);
    W scale = 1 / sqrt(variance + eps);
    // The teams of a block meet at barriers, so they go together.
    if (__syncthreads_or(!reliable)) {
        const W mended = normalize_again(held, reliable ? 0 : mine, width, eps, mean);
        if (!reliable) scale = mended;
    }
    FOR_HELD(slot, column, HELD, reliable ? mine : 0) held[slot] = (held[slot] - mean) * scale;
    return scale;
}

template <typename T, int HELD>
__global__ void __launch_bounds__(256) layer_norm(T* y, const T* x, const T* weight, const T* bias, i64 rows, int width, Wide<T> eps) {
    const i64 first = team_row() * width;
    const int mine = team_row() < rows ? width : 0;
    Wide<T> held[HELD];
    FOR_HELD(slot, column, HELD, mine) held[slot] = widen(x[first + column]);
    normalize(held, mine, width, eps);
    FOR_HELD(slot, column, HELD, mine) y[first + column] = narrow<T>(held[slot] * widen(weight[column]) + widen(bias[column]));
}

// A team takes many rows, and writes its sums for the weight and the bias to its row of `sums`.
// Left to itself, the compiler takes so many registers for 16 floats that only one block fits a multiprocessor.
template <typename T, int HELD>
__global__ void __launch_bounds__(256, HELD * sizeof(Wide<T>) <= 64 ? 2 : 1) layer_norm_gradient(
    T* dx, Wide<T>* sums, const T* x, const T* dy, const T* weight, i64 rows, int width, Wide<T> eps
) {
    using W = Wide<T>;
    W d_weight[HELD] = {}, d_bias[HELD] = {};
    for (i64 row = team_row(); row - threadIdx.y < rows; row += gridDim.x * i64(blockDim.y)) {
        const i64 first = row * width;
        const int mine = row < rows ? width : 0;
        W normal[HELD], pull[HELD], sum = 0, moment = 0;
        FOR_HELD(slot, column, HELD, mine) normal[slot] = widen(x[first + column]), pull[slot] = widen(dy[first + column]);
        const W scale = normalize(normal, mine, width, eps);
        FOR_HELD(slot, column, HELD, mine) {
            d_weight[slot] += pull[slot] * normal[slot], d_bias[slot] += pull[slot];
            pull[slot] *= widen(weight[column]);
            sum += pull[slot], moment += pull[slot] * normal[slot];
        }
        sum = team_reduce<Sum>(sum) / width, moment = team_reduce<Sum>(moment) / width;
        FOR_HELD(slot, column, HELD, mine) dx[first + column] = narrow<T>((pull[slot] - sum - normal[slot] * moment) * scale);
    }
    W* own = sums + team_row() * 2 * width;
    FOR_HELD(slot, column, HELD, width) own[column] = d_weight[slot], own[width + column] = d_bias[slot];
}

// compiles: layer_norm<f32, 16>; layer_norm<bf16, 4>; layer_norm_gradient<f32, 16>; layer_norm_gradient<f64, 32>
