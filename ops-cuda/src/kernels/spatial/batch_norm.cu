#include "sinew.cuh"

// Two sums for each channel. In f64 they lose nothing, and cost less than reading the values does.
struct Sums {
    f64 plain, weighted;

    static Sums of(Sums a, Sums b) { return {a.plain + b.plain, a.weighted + b.weighted}; }
};

// Both formats are [outer, channels, inner]. A channel has `count` values.
struct Images {
    i64 channels, inner, count;
};

// Each block along y of a `Grid::columns` adds up its part of the terms, into `parts` of [channels, parts].
template <typename Index, typename Term> inline void measure(Sums* parts, const Images& images, Term term) {
    const Index channel = blockIdx.x * Index(blockDim.x) + threadIdx.x;
    const Index channels = images.channels, inner = images.inner;
    const Index count = channel < channels ? images.count : 0;
    Sums sums = {};
#pragma unroll 4
    for (Index nth = blockIdx.y * blockDim.y + threadIdx.y; nth < count; nth += gridDim.y * blockDim.y) {
        const Index outer = inner == 1 ? nth : nth / inner;
        sums = Sums::of(sums, term(channel, (outer * channels + channel) * inner + (nth - outer * inner)));
    }
    sums = column_reduce<Sums>(sums);
    if (channel < channels && threadIdx.y == 0) parts[i64(channel) * gridDim.y + blockIdx.y] = sums;
}

// The total of the parts of a team's channel.
inline Sums total(const Sums* parts, int count, const Images& images) {
    Sums sums = {};
    FOR_SHARE(part, team_row() < images.channels ? count : 0) sums = Sums::of(sums, parts[team_row() * count + part]);
    return {team_reduce<Sum>(sums.plain), team_reduce<Sum>(sums.weighted)};
}

// Values are measured from one of their own, so that a far mean doesn't cancel the variance.
template <typename T> inline f64 origin(const T* x, i64 first) {
    const f64 value = widen(x[first]);
    return isfinite(value) ? value : 0;
}

template <typename T, typename Index> __global__ void measure_values(Sums* parts, Images images, const T* x) {
    const f64 zero = origin(x, min(blockIdx.x * i64(blockDim.x) + threadIdx.x, images.channels - 1) * images.inner);
    measure<Index>(parts, images, [&](Index, Index at) {
        const f64 distance = widen(x[at]) - zero;
        return Sums{distance, distance * distance};
    });
}

template <typename T>
__global__ void statistics(
    const Sums* parts, int count, Images images, const T* x, const T* weight, f64 eps,
    Wide<T>* mean, Wide<T>* variance, Wide<T>* scale
) {
    const Sums sums = total(parts, count, images);
    const i64 channel = team_row();
    if (channel >= images.channels || threadIdx.x > 0) return;
    const f64 distance = sums.plain / images.count;
    const f64 spread = Max::of(sums.weighted / images.count - distance * distance, 0.0);
    mean[channel] = origin(x, channel * images.inner) + distance;
    variance[channel] = spread;
    scale[channel] = widen(weight[channel]) / sqrt(spread + eps);
}

// `y` is given if a ReLU made it.
template <typename T, typename Index>
__global__ void measure_pulls(Sums* parts, Images images, const T* x, const T* y, const T* dy, const Wide<T>* mean) {
    measure<Index>(parts, images, [&](Index channel, Index at) {
        const Wide<T> pull = y && widen(y[at]) <= 0 ? 0 : widen(dy[at]);
        return Sums{pull, pull * (widen(x[at]) - mean[channel])};
    });
}

// The gradient of `x` is `pull * scale - (x - mean) * tilt - shift`. `factors` holds those three vectors.
template <typename T>
__global__ void gradients(
    const Sums* parts, int count, Images images, const Wide<T>* variance, const T* weight, f64 eps,
    T* d_weight, T* d_bias, Wide<T>* factors
) {
    const Sums sums = total(parts, count, images);
    const i64 channel = team_row();
    if (channel >= images.channels || threadIdx.x > 0) return;
    const f64 inverse = 1 / sqrt(variance[channel] + eps), scale = widen(weight[channel]) * inverse;
    d_weight[channel] = narrow<T>(sums.weighted * inverse);
    d_bias[channel] = narrow<T>(sums.plain);
    factors[channel] = scale;
    factors[images.channels + channel] = scale * inverse * inverse * sums.weighted / images.count;
    factors[2 * images.channels + channel] = scale * sums.plain / images.count;
}

// compiles: measure_values<f32, u32>; measure_values<f16, u64>; statistics<f32>; statistics<bf16>
// compiles: measure_pulls<f32, u32>; measure_pulls<f64, u64>; gradients<f32>; gradients<f16>
