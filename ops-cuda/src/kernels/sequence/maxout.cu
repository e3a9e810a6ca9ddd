#include "sinew.cuh"

// The first of tied pieces wins, and so does the first NaN.
template <typename T> __global__ void first_max(T* y, i32* which, const T* all, i64 count, int pieces) {
    FOR_EACH(i, count) {
        Wide<T> best = widen(all[i * pieces]);
        int winner = 0;
        for (int piece = 1; piece < pieces; ++piece) {
            const Wide<T> value = widen(all[i * pieces + piece]);
            if (best == best && !(value <= best)) best = value, winner = piece;
        }
        y[i] = narrow<T>(best), which[i] = winner;
    }
}

template <typename T> __global__ void to_winners(T* all, const T* dy, const i32* which, i64 count, int pieces) {
    FOR_EACH(i, count) {
        const T pull = dy[i];
        const int winner = which[i];
        for (int piece = 0; piece < pieces; ++piece) all[i * pieces + piece] = piece == winner ? pull : T{};
    }
}

// compiles: first_max<f32>; first_max<f16>; to_winners<f64>; to_winners<bf16>
