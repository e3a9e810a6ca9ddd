#include "sinew.cuh"

template <typename T> inline T plus(T a, T b) { return Sum::of(a, b); }

// Each thread owns one line of `y`, which is [outer, size, inner], and writes its `count` values in order.
template <typename T>
__global__ void scatter_lines(T* y, const i64* positions, const T* values, i64 lines, i64 size, i64 count, i64 inner, bool add) {
    FOR_EACH(line, lines) {
        const i64 slab = line / inner, column = line % inner;
        for (i64 nth = 0; nth < count; ++nth) {
            const i64 from = (slab * count + nth) * inner + column;
            T& to = y[(slab * size + positions[from]) * inner + column];
            to = add ? plus(to, values[from]) : values[from];
        }
    }
}

// Turns positions along an axis into positions in the whole of `y`.
__global__ void flatten_positions(i64* flat, const i64* positions, i64 total, i64 size, i64 count, i64 inner) {
    FOR_EACH(i, total) flat[i] = (i / (count * inner) * size + positions[i]) * inner + i % inner;
}

// `y` is [outer, size, inner] and the values are [outer, count, inner]. The slices are sorted by their targets, and
// cut into runs of `run` slices. A thread takes one column of one run.
struct Runs {
    i64 outer, size, count, inner, run, runs;
    // How many slices in a row share their values.
    i64 repeats;

    i64 threads() const { return outer * runs * inner; }
};

// A target belongs to the run in which its slices start. What later runs hold for it goes into `spills`.
template <typename T>
__global__ void scatter_runs(T* y, T* spills, const i64* targets, const i64* order, const T* values, Runs all, bool add) {
    FOR_EACH(i, all.threads()) {
        const i64 column = i % all.inner, start = i / all.inner % all.runs * all.run, slab = i / all.inner / all.runs;
        const i64 end = min(start + all.run, all.count), shared = start > 0 ? targets[start - 1] : -1;
        const auto value = [&](i64 nth) { return values[(slab * all.count + order[nth]) / all.repeats * all.inner + column]; };
        for (i64 nth = start; nth < end;) {
            const i64 target = targets[nth];
            T& to = y[(slab * all.size + target) * all.inner + column];
            if (!add) {
                if (++nth == all.count || targets[nth] != target) to = value(nth - 1);
                continue;
            }
            T total = target == shared ? T(0) : to;
            for (; nth < end && targets[nth] == target; ++nth) total = plus(total, value(nth));
            (target == shared ? spills[i] : to) = total;
        }
    }
}

// The first run that spilled for a target adds up all that did.
template <typename T> __global__ void add_spills(T* y, const T* spills, const i64* targets, Runs all) {
    FOR_EACH(i, all.threads()) {
        const i64 column = i % all.inner, run = i / all.inner % all.runs, slab = i / all.inner / all.runs;
        const i64 target = targets[run * all.run];
        const auto spilled = [&](i64 run) { return run > 0 && targets[run * all.run - 1] == target; };
        if (!spilled(run) || spilled(run - 1)) continue;
        T& to = y[(slab * all.size + target) * all.inner + column];
        Total<T> total = {to};
        for (i64 later = run; later < all.runs && targets[later * all.run] == target; ++later) {
            total.add(spills[i + (later - run) * all.inner]);
        }
        to = total.sum;
    }
}

// compiles: scatter_lines<f32>; flatten_positions; scatter_runs<f32>; scatter_runs<bool>; add_spills<f64>
