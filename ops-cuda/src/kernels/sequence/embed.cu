#include "sinew.cuh"

// Each row of `y` has `terms` ids.
template <typename T> __global__ void gather_add(T* y, const T* table, const i64* ids, i64 rows, i64 width, i64 terms) {
    const i64 row = team_row();
    if (row >= rows) return;
    FOR_SHARE(column, width) {
        Total<Wide<T>> total;
        for (i64 term = 0; term < terms; ++term) total.add(widen(table[ids[row * terms + term] * width + column]));
        y[row * width + column] = narrow<T>(total.sum);
    }
}

// compiles: gather_add<f32>; gather_add<f16>
