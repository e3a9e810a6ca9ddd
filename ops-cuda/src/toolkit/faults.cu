#include "sinew.cuh"

// A record's first word is its ticket: the time of the launch that reported, above these bits.
constexpr int SITE_BITS = 16;

// Moves a graph's fault to a thread's record, as one of this `time`. Each word has a thread.
__global__ void pass_on(u64* to, u64* from, u64 time) {
    const bool moves = to[0] == 0 && from[0] != 0;
    __syncthreads();
    const u64 word = from[threadIdx.x];
    if (moves) to[threadIdx.x] = threadIdx.x == 0 ? time << SITE_BITS | word % (1 << SITE_BITS) : word;
    from[threadIdx.x] = 0;
}

// Copies another thread's fault, if it came before the time `until`.
__global__ void inherit(u64* to, const u64* from, u64 until) {
    const bool copies = to[0] == 0 && from[0] >> SITE_BITS < until;
    __syncthreads();
    if (copies) to[threadIdx.x] = from[threadIdx.x];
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

// compiles: pass_on; inherit; check_range<f32>; check_range<f16>; check_positions<i32>; check_positions<u64>
