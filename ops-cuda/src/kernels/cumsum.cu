#include "sinew.cuh"

// `x` is [outer, count, inner], and its lines are cut into `runs` runs, which are numbered in the direction of the sum.
// A thread sums one run, starting from the running total of those before if `before` is given. It writes each sum to
// `y`, or only the last to `totals`.
template <typename T>
__global__ void scan(T* y, T* totals, const T* before, const T* x, i64 threads, i64 count, i64 inner, i64 run, i64 runs, bool reverse) {
    FOR_EACH(i, threads) {
        const i64 start = i / inner % runs * run, line = i / inner / runs * count * inner + i % inner;
        Total<T> total = {before && start > 0 ? before[i - inner] : T(0)};
        for (i64 nth = start; nth < min(start + run, count); ++nth) {
            const i64 at = line + (reverse ? count - 1 - nth : nth) * inner;
            total.add(x[at]);
            if (y) y[at] = total.sum;
        }
        if (totals) totals[i] = total.sum;
    }
}

// compiles: scan<f32>; scan<i64>
