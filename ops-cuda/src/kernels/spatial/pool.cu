#include "sinew.cuh"

// The windows along one axis, as `Pool2d::spans` gives them. Adaptive ones have no `size`.
struct Axis {
    i64 side, count, size, stride, padding, counts_padding;
};

template <typename Index> struct Span {
    Index start, end, cells;

    Span(const Axis& axis, Index window) {
        if (axis.size == 0) {
            start = window * axis.side / axis.count, end = ((window + 1) * axis.side + axis.count - 1) / axis.count;
            cells = end - start;
            return;
        }
        const Index first = window * Index(axis.stride) - Index(axis.padding);
        const Index last = min(first + Index(axis.size), Index(axis.side + axis.padding));
        start = max(first, Index(0)), end = min(last, Index(axis.side));
        cells = axis.counts_padding ? last - first : end - start;
    }
};

// The windows that hold a position.
template <typename Index> struct Holders {
    Index start, end;

    Holders(const Axis& axis, Index position) {
        if (axis.size == 0) {
            start = position * axis.count / axis.side, end = ((position + 1) * axis.count + axis.side - 1) / axis.side;
            return;
        }
        const Index padded = position + Index(axis.padding), size = axis.size, stride = axis.stride;
        start = padded < size ? 0 : (padded - size) / stride + 1, end = min(padded / stride + 1, Index(axis.count));
    }
};

// Both formats are [outer, height, width, inner].
template <typename Index> struct Pixel {
    Index outer, row, column, inner;

    Pixel(Index at, Index height, Index width, Index depth)
        : outer(at / depth / width / height), row(at / depth / width % height),
          column(at / depth % width), inner(at % depth) {}

    // Where the pixel at `y` and `x` of this image and channel lies, among images of another size.
    Index other(Index y, Index x, Index height, Index width, Index depth) const {
        return ((outer * height + y) * width + x) * depth + inner;
    }
};

// Writes `y` if it is given, and where each maximum lies in `x` if `which` is.
template <typename T, typename Index, bool MAX>
__global__ void pool(T* y, Index* which, const T* x, i64 count, Axis down, Axis across, Index depth) {
    FOR_EACH(i, count) {
        const Pixel<Index> at(i, down.count, across.count, depth);
        const Span<Index> rows(down, at.row), columns(across, at.column);
        Total<Wide<T>> total;
        Wide<T> best = 0;
        Index winner = -1;
        for (Index row = rows.start; row < rows.end; ++row) {
            for (Index column = columns.start; column < columns.end; ++column) {
                const Index from = at.other(row, column, down.side, across.side, depth);
                const Wide<T> value = widen(x[from]);
                if (!MAX) total.add(value);
                else if (winner < 0 || (best == best && !(value <= best))) best = value, winner = from;
            }
        }
        const Wide<T> cells = Wide<T>(rows.cells) * columns.cells;
        Wide<T> result = MAX ? best : total.sum / cells;
        if (!MAX && !isfinite(result)) {
            // The sum may have overflowed where the mean doesn't.
            f64 sum = 0;
            for (Index row = rows.start; row < rows.end; ++row) {
                for (Index column = columns.start; column < columns.end; ++column) {
                    sum += f64(widen(x[at.other(row, column, down.side, across.side, depth)]));
                }
            }
            result = Wide<T>(sum / f64(cells));
        }
        if (y) y[i] = narrow<T>(result);
        if (which) which[i] = winner;
    }
}

// Each pixel collects from its windows, so nothing is added atomically.
template <typename T, typename Index, bool MAX>
__global__ void collect(T* dx, const Index* which, const T* dy, i64 count, Axis down, Axis across, Index depth) {
    FOR_EACH(i, count) {
        const Pixel<Index> at(i, down.side, across.side, depth);
        const Holders<Index> rows(down, at.row), columns(across, at.column);
        Total<Wide<T>> total;
        for (Index row = rows.start; row < rows.end; ++row) {
            for (Index column = columns.start; column < columns.end; ++column) {
                const Index from = at.other(row, column, down.count, across.count, depth);
                const Wide<T> cells = Wide<T>(Span<Index>(down, row).cells) * Span<Index>(across, column).cells;
                if (!MAX) total.add(widen(dy[from]) / cells);
                else if (which[from] == i) total.add(widen(dy[from]));
            }
        }
        dx[i] = narrow<T>(total.sum);
    }
}

// compiles: pool<f32, i32, true>; pool<f16, i64, false>; collect<f32, i32, true>; collect<bf16, i64, false>
