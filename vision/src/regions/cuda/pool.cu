#include "plan.cuh"

// Every tensor has its channels last, and a thread holds `N` of them. `packs` is their number over `N`.

#define FOR_LANES(lane) _Pragma("unroll") for (int lane = 0; lane < N; ++lane)

template <typename T, int N> inline Pack<T, N> narrowed(const Wide<T> (&values)[N]) {
    Pack<T, N> pack;
    FOR_LANES(lane) pack.at[lane] = narrow<T>(values[lane]);
    return pack;
}

// The bin that element `i` of the result belongs to, and where its thread's channels start in the images.
struct Place {
    i64 roi, row, column, source;

    Place(const Plan& plan, i64 i, i64 packs) {
        const i64 bin = i / packs, line = bin / plan.sides[1].bins;
        roi = line / plan.sides[0].bins;
        row = plan.first_bin(roi, 0) + line % plan.sides[0].bins,
        column = plan.first_bin(roi, 1) + bin % plan.sides[1].bins;
        source = plan.image_of[roi] * plan.sides[0].pixels * plan.sides[1].pixels * packs + i % packs;
    }
};

template <typename T, int N>
__global__ void average(Pack<T, N>* __restrict__ y, const Pack<T, N>* __restrict__ x, Plan plan, i64 packs) {
    using W = Wide<T>;
    FOR_EACH(i, plan.rois * plan.sides[0].bins * plan.sides[1].bins * packs) {
        const Place place(plan, i, packs);
        const Bin down = plan.bins[place.row], across = plan.bins[place.column];
        const W* weights = plan.weights_of<W>(place.roi);
        W totals[N] = {};
        for (int row = down.first; row < down.end; ++row) {
            const W by_row = weights[down.slot + row];
            if (by_row == 0) continue;
            const Pack<T, N>* line = x + place.source + row * plan.sides[1].pixels * packs;
            #pragma unroll 4
            for (int column = across.first; column < across.end; ++column) {
                const W by_column = weights[across.slot + column];
                if (by_column == 0) continue;
                const Pack<T, N> pixel = line[column * packs];
                FOR_LANES(lane) totals[lane] += by_row * by_column * widen(pixel.at[lane]);
            }
        }
        y[i] = narrowed<T, N>(totals);
    }
}

template <typename T, int N>
inline void interpolate(Wide<T> (&totals)[N], const Pack<T, N>* image, Sample<Wide<T>> down, Sample<Wide<T>> across,
                        i64 width, i64 packs) {
    FOR_LANES(lane) totals[lane] = 0;
    #pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
        const Wide<T> by_row = lower ? down.far : down.near;
        if (by_row == 0) continue;
        const Pack<T, N>* left = image + ((down.pixel + lower) * width + across.pixel) * packs;
        const Pack<T, N> near = across.near != 0 ? left[0] : Pack<T, N>{},
                         far = across.far != 0 ? left[packs] : Pack<T, N>{};
        FOR_LANES(lane)
            totals[lane] +=
                times(by_row, times(across.near, widen(near.at[lane])) + times(across.far, widen(far.at[lane])));
    }
}

// Gives each bin its largest sample, and notes which that is. The first of equal ones wins, and so does the first NaN.
template <typename T, int N>
__global__ void choose(Pack<T, N>* __restrict__ y, Pack<u32, N>* __restrict__ choices, const Pack<T, N>* __restrict__ x,
                       Plan plan, i64 packs) {
    using W = Wide<T>;
    FOR_EACH(i, plan.rois * plan.sides[0].bins * plan.sides[1].bins * packs) {
        const Place place(plan, i, packs);
        const int rows = plan.bins[place.row].samples, columns = plan.bins[place.column].samples;
        const Points down = plan.points[place.row], across = plan.points[place.column];
        W best[N], values[N];
        Pack<u32, N> chosen = {};
        FOR_LANES(lane) best[lane] = rows && columns ? lowest<W>() : 0;
        for (int row = 0; row < rows; ++row) {
            const Sample<W> level = sample<W>(down, row, plan.sides[0].pixels);
            for (int column = 0; column < columns; ++column) {
                interpolate(values, x + place.source, level, sample<W>(across, column, plan.sides[1].pixels),
                            plan.sides[1].pixels, packs);
                FOR_LANES(lane) {
                    if (!(values[lane] <= best[lane]) && best[lane] == best[lane])
                        best[lane] = values[lane], chosen.at[lane] = u32(row) * columns + column;
                }
            }
        }
        y[i] = narrowed<T, N>(best), choices[i] = chosen;
    }
}

// Gives each bin the sample that was chosen before. Channels differ here, so a thread holds one.
template <typename T>
__global__ void read_chosen(T* __restrict__ y, const u32* __restrict__ choices, const Pack<T, 1>* __restrict__ x,
                            Plan plan, i64 channels) {
    using W = Wide<T>;
    FOR_EACH(i, plan.rois * plan.sides[0].bins * plan.sides[1].bins * channels) {
        const Place place(plan, i, channels);
        const u32 columns = plan.bins[place.column].samples;
        W value[1] = {};
        if (columns && plan.bins[place.row].samples) {
            const Sample<W> down = sample<W>(plan.points[place.row], choices[i] / columns, plan.sides[0].pixels);
            const Sample<W> across = sample<W>(plan.points[place.column], choices[i] % columns, plan.sides[1].pixels);
            interpolate(value, x + place.source, down, across, plan.sides[1].pixels, channels);
        }
        y[i] = narrow<T>(value[0]);
    }
}

template <typename W> inline W weight_at(Sample<W> taps, int pixel) {
    return pixel == taps.pixel ? taps.near : pixel == taps.pixel + 1 ? taps.far : 0;
}

// The gradient. Each pixel collects from the bins that read it, in the order of the rois, so no sum needs an atomic.
template <typename T, int N, bool CHOSEN>
__global__ void spread(Pack<T, N>* __restrict__ dx, const Pack<u32, N>* __restrict__ choices,
                       const Pack<T, N>* __restrict__ dy, Plan plan, i64 packs, const u64* __restrict__ masks,
                       const Cover* __restrict__ covers, i64 words) {
    using W = Wide<T>;
    const i64 height = plan.sides[0].pixels, width = plan.sides[1].pixels;
    FOR_EACH(i, plan.images * height * width * packs) {
        const i64 pixel = i / packs, pack = i % packs, line = pixel / width;
        const int row = line % height, column = pixel % width;
        const u64 *of_row = masks + row * words, *of_column = masks + (height + column) * words;
        const u64* of_image = masks + (height + width + line / height) * words;
        W totals[N] = {};
        for (i64 word = 0; word < words; ++word) {
            for (u64 readers = of_image[word] ? of_image[word] & of_row[word] & of_column[word] : 0; readers;
                 readers &= readers - 1) {
                const i64 roi = word * 64 + __ffsll(readers) - 1;
                const Cover rows = covers[row * plan.rois + roi], columns = covers[(height + column) * plan.rois + roi];
                const i64 first_row = plan.first_bin(roi, 0), first_column = plan.first_bin(roi, 1);
                for (int bin_y = rows.first; bin_y < rows.end; ++bin_y) {
                    const Bin down = plan.bins[first_row + bin_y];
                    for (int bin_x = columns.first; bin_x < columns.end; ++bin_x) {
                        const Bin across = plan.bins[first_column + bin_x];
                        const i64 at = ((roi * plan.sides[0].bins + bin_y) * plan.sides[1].bins + bin_x) * packs + pack;
                        const Pack<T, N> given = dy[at];
                        if (row < down.first || row >= down.end || column < across.first || column >= across.end)
                            continue;
                        if constexpr (CHOSEN) {
                            const Pack<u32, N> chosen = choices[at];
                            const Points ys = plan.points[first_row + bin_y], xs = plan.points[first_column + bin_x];
                            FOR_LANES(lane) {
                                const W by_row =
                                    weight_at(sample<W>(ys, chosen.at[lane] / across.samples, height), row);
                                const W by_column =
                                    weight_at(sample<W>(xs, chosen.at[lane] % across.samples, width), column);
                                if (by_row != 0 && by_column != 0)
                                    totals[lane] += by_row * by_column * widen(given.at[lane]);
                            }
                        } else {
                            const W by_row = plan.weights_of<W>(roi)[down.slot + row],
                                    by_column = plan.weights_of<W>(roi)[across.slot + column];
                            if (by_row != 0 && by_column != 0)
                                FOR_LANES(lane) totals[lane] += by_row * by_column * widen(given.at[lane]);
                        }
                    }
                }
            }
        }
        dx[i] = narrowed<T, N>(totals);
    }
}

// compiles: average<f32, 4>; average<f64, 1>; average<f16, 4>; choose<f32, 4>; choose<bf16, 1>; read_chosen<f32>
// compiles: spread<f32, 4, false>; spread<f32, 4, true>; spread<f64, 1, true>; spread<f16, 4, false>
