#include "sinew.cuh"

// As `Filter` in filter.rs. `radius` is 0 for the nearest pixel, and `factor` is 0 if none was given.
struct Filter {
    i64 from, to, radius, align_corners, antialias;
    f64 factor;

    f64 unscale(f64 length) const { return factor ? length / factor : length * from / to; }
    f64 position(f64 output) const {
        return align_corners ? output * (from - 1) / max(to - 1, 1ll) : unscale(output + 0.5) - 0.5;
    }
    int clamp(f64 position) const { return int(fmin(fmax(position, 0.0), f64(from - 1))); }

    f64 weight(f64 offset) const {
        const f64 d = fabs(offset), a = antialias ? -0.5 : -0.75;
        if (radius == 2 && d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
        return radius == 2 && d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : fmax(1 - d, 0.0);
    }
};

struct alignas(8) Span { int first, count; };

// Each of `samples` is a weighted sum of a span of at most `width` pixels. Neighbouring samples lie side by side.
template <typename W> struct Taps {
    Span* spans;
    W* weights;
    i64 samples, width;

    W& weight(i64 sample, int tap) const { return weights[tap * samples + sample]; }
};

// Something for the rows, and for the columns. The blocks of each y plan one of the two.
template <typename T> struct Sides {
    T of[2];
};

template <typename W>
__global__ void plan(const __grid_constant__ Sides<Taps<W>> tables, const __grid_constant__ Sides<Filter> filters) {
    const Filter filter = filters.of[blockIdx.y];
    const Taps<W> taps = tables.of[blockIdx.y];
    FOR_EACH(output, filter.to) {
        if (filter.radius == 0) {
            taps.spans[output] = {filter.clamp(filter.unscale(output)), 1}, taps.weight(output, 0) = 1;
            continue;
        }
        const f64 position = filter.position(output), stretch = fmax(filter.unscale(1), 1.0);
        const f64 low = filter.antialias ? position - stretch * filter.radius : floor(position) + 1 - filter.radius;
        const f64 high = filter.antialias ? position + stretch * filter.radius : floor(position) + filter.radius;
        const int first = filter.clamp(low), count = min(filter.clamp(high) - first + 1, int(taps.width));
        taps.spans[output] = {first, count};
        if (filter.antialias) {
            f64 total = 0;
            for (int tap = 0; tap < count; ++tap) total += filter.weight((first + tap - position) / stretch);
            for (int tap = 0; tap < count; ++tap)
                taps.weight(output, tap) = filter.weight((first + tap - position) / stretch) / total;
        } else {
            for (int tap = 0; tap < count; ++tap) taps.weight(output, tap) = 0;
            for (f64 pixel = low; pixel <= high; ++pixel)
                taps.weight(output, filter.clamp(pixel) - first) += W(filter.weight(pixel - position));
        }
    }
}

// The taps of the gradient: each pixel collects from the samples that read it. Those form a span too.
template <typename W>
__global__ void transpose(const __grid_constant__ Sides<Taps<W>> tables,
                          const __grid_constant__ Sides<Taps<W>> forward) {
    const Taps<W> to = tables.of[blockIdx.y], from = forward.of[blockIdx.y];
    FOR_EACH(pixel, to.samples) {
        int first = 0, count = 0;
        for (int end = from.samples; first < end;) {
            const int middle = (first + end) / 2;
            const Span span = from.spans[middle];
            if (span.first + span.count <= pixel) first = middle + 1;
            else end = middle;
        }
        for (; count < to.width && first + count < from.samples; ++count) {
            const Span span = from.spans[first + count];
            if (span.first > pixel) break;
            to.weight(pixel, count) =
                pixel - span.first < span.count ? from.weight(first + count, pixel - span.first) : 0;
        }
        to.spans[pixel] = {first, count};
    }
}

// Resizes `[planes, height, width, depth]`. A thread computes one place in `HELD` planes, which share its taps.
// A weight of zero is skipped, so that a NaN reaches only the samples that read it.
template <typename T, int HELD>
__global__ void __launch_bounds__(256, 4)
    resample(T* __restrict__ y, const T* __restrict__ x, Sides<Taps<Wide<T>>> tables, i64 planes, i64 height, i64 width,
             i64 depth) {
    const Taps<Wide<T>> rows = tables.of[0], columns = tables.of[1];
    const i64 line = columns.samples * depth, area = rows.samples * line, source_area = height * width * depth;
    FOR_EACH(i, (planes + HELD - 1) / HELD * area) {
        const i64 first = i / area * HELD, place = i % area, row = place / line, column = place % line / depth;
        const Span down = rows.spans[row], across = columns.spans[column];
        const T* corner = x + first * source_area + (down.first * width + across.first) * depth
                          + (place - row * line - column * depth);
        const int held = min(planes - first, i64(HELD));
        Wide<T> totals[HELD] = {};
        #pragma unroll 1
        for (int tap_y = 0; tap_y < down.count; ++tap_y) {
            const Wide<T> by_row = rows.weight(row, tap_y);
            #pragma unroll 1
            for (int tap_x = 0; by_row != 0 && tap_x < across.count; ++tap_x) {
                const Wide<T> by_column = columns.weight(column, tap_x);
                if (by_column == 0) continue;
                const T* pixel = corner + (tap_y * width + tap_x) * depth;
                #pragma unroll
                for (int plane = 0; plane < HELD; ++plane) {
                    if (plane < held) totals[plane] += by_row * by_column * widen(pixel[plane * source_area]);
                }
            }
        }
        #pragma unroll
        for (int plane = 0; plane < HELD; ++plane) {
            if (plane < held) y[(first + plane) * area + place] = narrow<T>(totals[plane]);
        }
    }
}

// The nearest pixel needs no table, and works for any dtype.
template <typename T, int HELD>
__global__ void pick(T* __restrict__ y, const T* __restrict__ x, Sides<Filter> filters, i64 planes, i64 depth) {
    const Filter rows = filters.of[0], columns = filters.of[1];
    const i64 line = columns.to * depth, area = rows.to * line, source_area = rows.from * columns.from * depth;
    FOR_EACH(i, (planes + HELD - 1) / HELD * area) {
        const i64 first = i / area * HELD, place = i % area, row = place / line, column = place % line / depth;
        const i64 pixel = rows.clamp(rows.unscale(row)) * columns.from + columns.clamp(columns.unscale(column));
        const T* source = x + pixel * depth + (place - row * line - column * depth);
        #pragma unroll
        for (i64 plane = first; plane < first + HELD; ++plane) {
            if (plane < planes) y[plane * area + place] = source[plane * source_area];
        }
    }
}

// compiles: plan<f32>; plan<f64>; transpose<f32>; resample<f32, 8>; resample<f64, 8>; resample<f16, 8>
// compiles: pick<u8, 8>; pick<bf16, 8>
