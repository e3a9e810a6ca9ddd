#include "sinew.cuh"

// `y` may be `x`.
template <typename T, int HELD>
__global__ void __launch_bounds__(256) softmax(T* y, const T* x, i64 rows, int width, bool logarithm) {
    using W = Wide<T>;
    const i64 first = team_row() * width;
    if (team_row() >= rows) width = 0;
    W held[HELD], top = lowest<W>(), total = 0;
    FOR_HELD(slot, column, HELD, width) held[slot] = widen(x[first + column]);
    FOR_HELD(slot, column, HELD, width) top = fmax(top, held[slot]);
    top = team_reduce<Max>(top);
    FOR_HELD(slot, column, HELD, width) {
        const W power = exp(held[slot] - top);
        held[slot] = logarithm ? held[slot] - top : power;
        total += power;
    }
    total = team_reduce<Sum>(total);
    const W scale = logarithm ? W(1) : 1 / total, shift = logarithm ? log(total) : W(0);
    FOR_HELD(slot, column, HELD, width) y[first + column] = narrow<T>(held[slot] * scale - shift);
}

template <typename T, int HELD>
__global__ void __launch_bounds__(256) softmax_gradient(T* dx, const T* y, const T* dy, i64 rows, int width, bool logarithm) {
    using W = Wide<T>;
    const i64 first = team_row() * width;
    if (team_row() >= rows) width = 0;
    W value[HELD], pull[HELD], total = 0;
    FOR_HELD(slot, column, HELD, width) value[slot] = widen(y[first + column]), pull[slot] = widen(dy[first + column]);
    FOR_HELD(slot, column, HELD, width) total += logarithm ? pull[slot] : pull[slot] * value[slot];
    total = team_reduce<Sum>(total);
    FOR_HELD(slot, column, HELD, width) {
        const W gradient = logarithm ? pull[slot] - exp(value[slot]) * total : value[slot] * (pull[slot] - total);
        dx[first + column] = narrow<T>(gradient);
    }
}

// compiles: softmax<f32, 16>; softmax<f16, 4>; softmax<f64, 32>; softmax_gradient<f32, 16>; softmax_gradient<bf16, 32>
