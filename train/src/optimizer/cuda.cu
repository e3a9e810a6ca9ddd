#include "sinew.cuh"

// The arithmetic of the files beside this, for many parameters at once. Each has its own run of blocks.

template <typename T> struct Parameter {
    T* weights;
    const T* gradient;
    // SGD has no moments, the average is optional, and only halves have a master copy.
    Wide<T> *m, *v, *average, *master;
    i64 count, first_block, blocks;
    f64 rate, root, eps, pull;

    // A master that doesn't round to its weight any more is stale.
    Wide<T> weight(i64 i) const {
        const Wide<T> rounded = widen(weights[i]);
        if constexpr (is_half<T>) return widen(narrow<T>(master[i])) == rounded ? master[i] : rounded;
        else return rounded;
    }

    Wide<T> penalised(i64 i, Wide<T> l2) const {
        return l2 == 0 ? widen(gradient[i]) : widen(gradient[i]) + weight(i) * l2;
    }
};

template <typename T> struct Step {
    f64 l2, limit, keep, beta1, beta2;
    Parameter<T> all[32];

    Parameter<T> own() const {
        int at = 0;
        while (blockIdx.x >= all[at].first_block + all[at].blocks) ++at;
        return all[at];
    }
};

#define FOR_ELEMENTS(i, own) \
    for (i64 i = (blockIdx.x - own.first_block) * blockDim.x + threadIdx.x; i < own.count; i += own.blocks * blockDim.x)

// Times this, the squares of 2^40 numbers of any size have a finite sum. Divided by it, no tiny square underflows.
template <typename W> constexpr W NORM_SCALE = same<W, f64> ? 0x1p-540 : 0x1p-88;
// `shrink` of `adam.rs`.
template <typename W> constexpr W SHRINK = same<W, f64> ? 0x1p-514 : 0x1p-66;

// Each block's share of its gradient's squared norm: as it is, scaled down, and scaled up.
template <typename T> __global__ void measure(Wide<T>* squares, const __grid_constant__ Step<T> step) {
    using W = Wide<T>;
    const Parameter<T> own = step.own();
    constexpr W down = NORM_SCALE<W>, up = 1 / down;
    W totals[3] = {};
    FOR_ELEMENTS(i, own) {
        const W g = own.penalised(i, step.l2);
        totals[0] += g * g;
        totals[1] += (g * down) * (g * down);
        totals[2] += (g * up) * (g * up);
    }
    #pragma unroll
    for (int kind = 0; kind < 3; ++kind) {
        const W total = team_reduce<Sum>(totals[kind]);
        if (threadIdx.x == 0) squares[3 * blockIdx.x + kind] = total;
    }
}

// A gradient is clipped by two factors in turn, since their product may underflow.
template <typename W> struct Clip { W scale, factor; };

template <typename T, typename W> inline Clip<W> clip_for(const Parameter<T>& own, const W* squares, W limit) {
    const auto norm_of = [&](int kind) {
        W total = 0;
        FOR_SHARE(block, own.blocks) total += squares[3 * (own.first_block + block) + kind];
        return sqrt(team_reduce<Sum>(total));
    };
    constexpr W down = NORM_SCALE<W>, up = 1 / down;
    W scale = 1, norm = norm_of(0);
    if (norm == highest<W>()) scale = down, norm = norm_of(1);
    else if (norm < W(0x1p-40)) scale = up, norm = norm_of(2);
    if (norm <= limit * scale) return {1, 1};
    return {scale, limit / norm};
}

// Moves the mean square `v` on, and gives its root. One that is too large is stored scaled and negated.
template <typename W> inline W root_mean_square(W& v, W g, W beta2, W rest2) {
    constexpr W shrink = SHRINK<W>, grow = 1 / shrink;
    const W decayed = v * beta2, plain = (v < 0 ? -decayed * grow * grow : decayed) + g * g * rest2;
    if (plain < highest<W>()) return sqrt(v = plain);
    v = (v < 0 ? decayed : -decayed * shrink * shrink) - (g * shrink) * (g * shrink) * rest2;
    return sqrt(-v) * grow;
}

// Without `squares`, nothing is clipped.
template <typename T> __global__ void update(const Wide<T>* squares, const __grid_constant__ Step<T> step) {
    using W = Wide<T>;
    const Parameter<T> own = step.own();
    const Clip<W> clip = squares ? clip_for(own, squares, W(step.limit)) : Clip<W>{1, 1};
    const W keep = step.keep, beta1 = step.beta1, rest1 = 1 - step.beta1, beta2 = step.beta2, rest2 = 1 - step.beta2;
    const W l2 = step.l2, rate = own.rate, root = own.root, eps = own.eps, pull = own.pull;
    FOR_ELEMENTS(i, own) {
        const W old = own.weight(i), average = own.average ? own.average[i] : 0;
        W push = own.penalised(i, l2) * clip.scale * clip.factor;
        if (own.m) {
            W v = own.v[i];
            const W m = own.m[i] * beta1 + push * rest1, rms = root_mean_square(v, push, beta2, rest2);
            own.m[i] = m, own.v[i] = v;
            push = m / (rms * root + eps);
        }
        const W moved = old * keep - push * rate;
        own.weights[i] = narrow<T>(moved);
        if constexpr (is_half<T>) own.master[i] = moved;
        if (own.average) own.average[i] = average + (moved - average) * pull;
    }
}

// compiles: measure<f32>; measure<f16>; update<f32>; update<bf16>; update<f64>
