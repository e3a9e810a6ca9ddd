#include "finish.cuh"

struct Span { i64 first, end, cells; };

// The windows along one side, as `Pool2d::spans` gives them. A `window` of 0 means that they are adaptive.
struct Windows {
    i64 size, outputs, window, stride, padding, count_padding;

    Span of(i64 output) const {
        if (window == 0) {
            const i64 first = output * size / outputs, end = ((output + 1) * size + outputs - 1) / outputs;
            return {first, end, end - first};
        }
        const i64 start = output * stride - padding, stop = min(start + window, size + padding);
        const i64 first = max(start, 0ll), end = min(stop, size);
        return {first, end, count_padding ? stop - start : end - first};
    }
};

// The channels are last, and a thread takes `N` of them.
template <typename To, int N, bool MAXIMUM>
__global__ void pool(Pack<To, N>* __restrict__ y, const Pack<u8, N>* __restrict__ x, i64 images, i64 packs,
                     Windows rows, Windows columns, Bytes from, f32 factor, Finish finish) {
    FOR_EACH(i, images * rows.outputs * columns.outputs * packs) {
        const i64 pixel = i / packs, line = pixel / columns.outputs;
        const Span down = rows.of(line % rows.outputs), across = columns.of(pixel % columns.outputs);
        const Pack<u8, N>* image = x + line / rows.outputs * rows.size * columns.size * packs + i % packs;
        int totals[N] = {};
        for (i64 row = down.first; row < down.end; ++row) {
            for (i64 column = across.first; column < across.end; ++column) {
                const Pack<u8, N> cell = image[(row * columns.size + column) * packs];
                FOR_LANES(lane, N)
                    totals[lane] = MAXIMUM ? max(totals[lane], cell.at[lane] ^ from.flip)
                                           : totals[lane] + from.steps(cell.at[lane]);
            }
        }
        Pack<To, N> results;
        FOR_LANES(lane, N) {
            if constexpr (MAXIMUM) results.at[lane] = totals[lane] ^ from.flip;
            else
                results.at[lane] =
                    finish.ended<To>(__fmul_rn(f32(totals[lane] / (f64(down.cells) * across.cells)), factor));
        }
        y[i] = results;
    }
}

// compiles: pool<u8, 8, true>; pool<u8, 1, false>; pool<f32, 8, false>
