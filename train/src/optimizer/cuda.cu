#include "sinew.cuh"

// The arithmetic of `adam.rs` and `kernels.rs`, for many parameters at once. Each has its own run of blocks.

template <typename T> struct Parameter {
    T* weights;
    const T* gradient;
    // SGD has no moments, and the average is optional.
    Wide<T> *m, *v, *average;
    i64 count, first_block, blocks;
    f64 rate, root, eps, pull;

    Wide<T> penalised(i64 i, Wide<T> l2) const {
        return l2 == 0 ? widen(gradient[i]) : widen(gradient[i]) + widen(weights[i]) * l2;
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

// Each block's share of its gradient's squared norm.
template <typename T> __global__ void measure(Wide<T>* squares, const __grid_constant__ Step<T> step) {
    const Parameter<T> own = step.own();
    Wide<T> total = 0;
    FOR_ELEMENTS(i, own) {
        const Wide<T> g = own.penalised(i, step.l2);
        total += g * g;
    }
    total = team_reduce<Sum>(total);
    if (threadIdx.x == 0) squares[blockIdx.x] = total;
}

// Without `squares`, nothing is clipped.
template <typename T> __global__ void update(const Wide<T>* squares, const __grid_constant__ Step<T> step) {
    using W = Wide<T>;
    const Parameter<T> own = step.own();
    W clip = 1;
    if (squares) {
        W total = 0;
        FOR_SHARE(block, own.blocks) total += squares[own.first_block + block];
        clip = W(step.limit) / Max::of(sqrt(team_reduce<Sum>(total)), W(step.limit));
    }
    const W keep = step.keep, beta1 = step.beta1, rest1 = 1 - step.beta1, beta2 = step.beta2, rest2 = 1 - step.beta2;
    const W l2 = step.l2, rate = own.rate, root = own.root, eps = own.eps, pull = own.pull;
    FOR_ELEMENTS(i, own) {
        const W old = widen(own.weights[i]), average = own.average ? own.average[i] : 0;
        W push = own.penalised(i, l2) * clip;
        if (own.m) {
            const W m = own.m[i] * beta1 + push * rest1, v = own.v[i] * beta2 + push * push * rest2;
            own.m[i] = m, own.v[i] = v;
            push = m / (sqrt(v) * root + eps);
        }
        const W moved = old * keep - push * rate;
        own.weights[i] = narrow<T>(moved);
        if (own.average) own.average[i] = average + (moved - average) * pull;
    }
}

// compiles: measure<f32>; measure<f16>; update<f32>; update<bf16>; update<f64>
