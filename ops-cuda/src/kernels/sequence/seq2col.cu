#include "sinew.cuh"

// Without `offsets`, the rows are one sequence.
struct Windows {
    const i64* offsets;
    i64 sequences, rows, reach;

    i64 span() const { return 2 * reach + 1; }

    // The first row of the sequence of `row`, and the one after its last.
    void around(i64 row, i64& start, i64& end) const {
        start = 0, end = rows;
        for (i64 low = 0, high = sequences; high - low > 1;) {
            const i64 middle = (low + high) / 2, offset = offsets[middle];
            if (offset <= row) low = middle, start = offset;
            else high = middle, end = offset;
        }
    }
};

// `width` is that of the rows before they are joined.
template <typename Unit> __global__ void join(Unit* y, const Unit* x, Windows windows, i64 width) {
    i64 row = team_row(), start, end;
    if (row >= windows.rows) return;
    windows.around(row, start, end);
    for (i64 place = 0; place < windows.span(); ++place) {
        const i64 seen = row + place - windows.reach;
        Unit* to = y + (row * windows.span() + place) * width;
        FOR_SHARE(column, width) to[column] = seen >= start && seen < end ? x[seen * width + column] : Unit{};
    }
}

// A row that sees a neighbour at some place is seen by it at the mirrored place.
template <typename T> __global__ void add_back(T* y, const T* x, Windows windows, i64 width) {
    i64 row = team_row(), start, end;
    if (row >= windows.rows) return;
    windows.around(row, start, end);
    FOR_SHARE(column, width) {
        Wide<T> total = 0;
        for (i64 seer = max(start, row - windows.reach); seer < min(end, row + windows.reach + 1); ++seer) {
            total += widen(x[(seer * windows.span() + row - seer + windows.reach) * width + column]);
        }
        y[row * width + column] = narrow<T>(total);
    }
}

// compiles: join<uint4>; join<u8>; add_back<f32>; add_back<bf16>
