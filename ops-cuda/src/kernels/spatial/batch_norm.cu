#include "sinew.cuh"

// The sums of a channel. In f64 they lose nothing and stay in range, and cost less than reading the values does.
struct Sums {
    // Of the values' distances from their `origin` and of the squares of those.
    f64 distances, squares;
    // In the backward pass, of the gradients and of their products with the distances.
    f64 pulls, products;

    static Sums of(Sums a, Sums b) {
        return {a.distances + b.distances, a.squares + b.squares, a.pulls + b.pulls, a.products + b.products};
    }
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
        sums = Sums::of(sums, term((outer * channels + channel) * inner + (nth - outer * inner)));
    }
    sums = column_reduce<Sums>(sums);
    if (channel < channels && threadIdx.y == 0) parts[i64(channel) * gridDim.y + blockIdx.y] = sums;
}

// The total of the parts of a team's channel.
inline Sums total(const Sums* parts, int count, const Images& images) {
    Sums sums = {};
    FOR_SHARE(part, team_row() < images.channels ? count : 0) sums = Sums::of(sums, parts[team_row() * count + part]);
    return {
        team_reduce<Sum>(sums.distances), team_reduce<Sum>(sums.squares),
        team_reduce<Sum>(sums.pulls), team_reduce<Sum>(sums.products),
    };
}

// Values are measured from one of their own, so that a far mean doesn't cancel the variance.
template <typename T> inline f64 origin(const T* x, const Images& images, i64 channel) {
    const f64 value = widen(x[min(channel, images.channels - 1) * images.inner]);
    return isfinite(value) ? value : 0;
}

struct Moments {
    // The mean's distance from the origin, the variance, and one over the deviation.
    f64 distance, variance, inverse;
    // The mean as it is stored, and what that rounding lost, in deviations.
    f32 mean;
    f64 lost;

    Moments(const Sums& sums, const Images& images, f64 zero, f64 eps)
        : distance(sums.distances / images.count),
          variance(Max::of(sums.squares / images.count - distance * distance, 0.0)),
          inverse(1 / sqrt(variance + eps)), mean(zero + distance), lost((zero - mean + distance) * inverse) {}
};

template <typename T, typename Index> __global__ void measure_values(Sums* parts, Images images, const T* x) {
    const f64 zero = origin(x, images, blockIdx.x * i64(blockDim.x) + threadIdx.x);
    measure<Index>(parts, images, [&](Index at) {
        const f64 distance = widen(x[at]) - zero;
        return Sums{distance, distance * distance, 0, 0};
    });
}

// The result is `(x - mean) * scale + shift`.
template <typename T>
__global__ void statistics(
    const Sums* parts, int count, Images images, const T* x, const T* weight, const T* bias, f64 eps,
    f32* mean, f32* variance, f32* scale, f32* shift
) {
    const Sums sums = total(parts, count, images);
    const i64 channel = team_row();
    if (channel >= images.channels || threadIdx.x > 0) return;
    const Moments moments(sums, images, origin(x, images, channel), eps);
    mean[channel] = moments.mean;
    variance[channel] = moments.variance;
    scale[channel] = widen(weight[channel]) * moments.inverse;
    shift[channel] = widen(bias[channel]) - widen(weight[channel]) * moments.lost;
}

// `y` is given if a ReLU made it. The values are measured again, since their stored moments are rounded.
template <typename T, typename Index>
__global__ void measure_pulls(Sums* parts, Images images, const T* x, const T* y, const T* dy) {
    const f64 zero = origin(x, images, blockIdx.x * i64(blockDim.x) + threadIdx.x);
    measure<Index>(parts, images, [&](Index at) {
        const f64 distance = widen(x[at]) - zero, pull = y && widen(y[at]) <= 0 ? 0 : widen(dy[at]);
        return Sums{distance, distance * distance, pull, pull * distance};
    });
}

// The gradient of `x` is `(pull - (x - mean) * inverse * tilt - shift) * scale`. `factors` holds those five vectors.
template <typename T>
__global__ void gradients(
    const Sums* parts, int count, Images images, const T* x, const T* weight, f64 eps,
    T* d_weight, T* d_bias, f32* factors
) {
    const Sums sums = total(parts, count, images);
    const i64 channel = team_row();
    if (channel >= images.channels || threadIdx.x > 0) return;
    const Moments moments(sums, images, origin(x, images, channel), eps);
    const f64 moment = (sums.products - moments.distance * sums.pulls) * moments.inverse;
    d_weight[channel] = narrow<T>(moment);
    d_bias[channel] = narrow<T>(sums.pulls);
    factors[channel] = moments.mean;
    factors[images.channels + channel] = moments.inverse;
    factors[2 * images.channels + channel] = moment / images.count;
    factors[3 * images.channels + channel] = (sums.pulls - moments.lost * moment) / images.count;
    factors[4 * images.channels + channel] = widen(weight[channel]) * moments.inverse;
}

// compiles: measure_values<f32, u32>; measure_values<f16, u64>; statistics<f32>; statistics<bf16>
// compiles: measure_pulls<f32, u32>; measure_pulls<bf16, u64>; gradients<f32>; gradients<f16>
