#include "sinew.cuh"

// A block takes some columns of each sequence in turn. The threads of a column share its rows.
#define FOR_SEQUENCES(sequence, sequences) \
    for (i64 sequence = blockIdx.y; sequence < (sequences); sequence += gridDim.y)
#define FOR_ROWS(row, sequence) \
    for (i64 row = offsets[sequence] + threadIdx.y, end = offsets[sequence + 1]; row < end; row += blockDim.y)

inline i64 own_column() { return blockIdx.x * i64(blockDim.x) + threadIdx.x; }

template <typename T> __global__ void sum(T* y, const T* x, const i64* offsets, i64 sequences, i64 width) {
    const i64 column = own_column();
    FOR_SEQUENCES(sequence, sequences) {
        Total<Wide<T>> own;
        if (column < width) FOR_ROWS(row, sequence) own.add(widen(x[row * width + column]));
        const Wide<T> total = column_reduce<Sum>(own.sum);
        if (column < width && threadIdx.y == 0) y[sequence * width + column] = narrow<T>(total);
    }
}

template <typename T> __global__ void repeat(T* y, const T* x, const i64* offsets, i64 sequences, i64 width) {
    const i64 column = own_column();
    if (column >= width) return;
    FOR_SEQUENCES(sequence, sequences) {
        const T value = x[sequence * width + column];
        FOR_ROWS(row, sequence) y[row * width + column] = value;
    }
}

template <typename W> struct Best {
    W value;
    i64 row;

    // NaN wins, and then the earlier row.
    static Best of(Best a, Best b) {
        const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
        const bool tied = a.value == b.value || (a_nan && b_nan);
        return (tied ? b.row < a.row : b_nan || b.value > a.value) ? b : a;
    }
};

template <typename T> __global__ void arg_max(i64* y, const T* x, const i64* offsets, i64 sequences, i64 width) {
    using Found = Best<Wide<T>>;
    const i64 column = min(own_column(), width - 1);
    FOR_SEQUENCES(sequence, sequences) {
        const i64 first = offsets[sequence];
        Found best = {widen(x[first * width + column]), first};
        FOR_ROWS(row, sequence) best = Found::of(best, {widen(x[row * width + column]), row});
        best = column_reduce<Found>(best);
        if (own_column() < width && threadIdx.y == 0) y[sequence * width + column] = best.row - first;
    }
}

// compiles: sum<f32>; sum<f16>; sum<i8>; repeat<f32>; arg_max<f32>; arg_max<bf16>; arg_max<bool>
