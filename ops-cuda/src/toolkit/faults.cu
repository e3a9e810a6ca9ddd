#include "sinew.cuh"

// Each word has a thread.
__global__ void pass_on(u64* to, u64* from) {
    const bool first = to[0] == 0;
    __syncthreads();
    if (first) to[threadIdx.x] = from[threadIdx.x];
    from[threadIdx.x] = 0;
}

// An entry outside `0..size` is reported and becomes 0, so that later kernels need no checks.
template <typename T> __global__ void check_positions(i64* checked, const T* index, i64 count, u64 size, Faults faults) {
    FOR_EACH(i, count) {
        const u64 entry = u64(index[i]);
        if (entry >= size) faults.report(i, entry, size);
        checked[i] = entry < size ? entry : 0;
    }
}

template <typename T> __global__ void check_range(const T* x, i64 count, i64 per_row, f64 least, f64 most, Faults faults) {
    FOR_EACH(i, count) {
        const Wide<T> value = widen(x[i]);
        if (value < Wide<T>(least) || value > Wide<T>(most)) faults.report(i, __double_as_longlong(value), i / per_row);
    }
}

// compiles: pass_on; check_range<f32>; check_range<f16>; check_positions<i32>; check_positions<u64>
