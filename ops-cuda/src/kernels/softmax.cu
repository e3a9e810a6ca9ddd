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
    if (logarithm) {
        Exponentials<W> powers;
        FOR_HELD(slot, column, HELD, width) powers.add(held[slot] - top);
        const W shift = powers.log_total();
        FOR_HELD(slot, column, HELD, width) y[first + column] = narrow<T>((held[slot] - top) - shift);
        return;
    }
    FOR_HELD(slot, column, HELD, width) held[slot] = exp(held[slot] - top), total += held[slot];
    const W scale = 1 / team_reduce<Sum>(total);
    FOR_HELD(slot, column, HELD, width) y[first + column] = narrow<T>(held[slot] * scale);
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
    W others = 0;
    FOR_HELD(slot, column, HELD, width) {
        if (logarithm) value[slot] = exp(value[slot]);
        pull[slot] = logarithm ? pull[slot] - value[slot] * total : value[slot] * (pull[slot] - total);
        if (!(value[slot] > CONFIDENT)) others += pull[slot];
    }
    others = team_reduce<Sum>(others);
    FOR_HELD(slot, column, HELD, width) dx[first + column] = narrow<T>(value[slot] > CONFIDENT ? 0 - others : pull[slot]);
}

// compiles: softmax<f32, 16>; softmax<f16, 4>; softmax<f64, 32>; softmax_gradient<f32, 16>; softmax_gradient<bf16, 32>
