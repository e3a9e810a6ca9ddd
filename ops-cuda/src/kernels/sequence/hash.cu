#include "sinew.cuh"

// The functions of `sequence::murmur`, for the eight bytes of an id. Ids lie `step` apart.

template <typename T> inline T rotate(T x, int bits) { return x << bits | x >> (8 * sizeof(T) - bits); }

inline u64 avalanche(u64 x) {
    x = (x ^ x >> 33) * 0xff51afd7ed558ccd;
    x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53;
    return x ^ x >> 33;
}

__global__ void x64_128(Pack<u64, 2>* y, const u64* ids, i64 count, i64 step, u64 seed) {
    FOR_EACH(i, count) {
        u64 high = seed ^ 8, low = high ^ rotate<u64>(ids[i * step] * 0x87c37b91114253d5, 31) * 0x4cf5ad432745937f;
        low += high, high += low;
        low = avalanche(low), high = avalanche(high);
        low += high, high += low;
        y[i] = {low, high};
    }
}

__global__ void x86_32(u32* y, const u64* ids, i64 count, i64 step, u64 seed) {
    FOR_EACH(i, count) {
        const u64 id = ids[i * step];
        u32 hash = seed;
        for (int shift = 0; shift < 64; shift += 32) {
            hash = rotate(hash ^ rotate(u32(id >> shift) * 0xcc9e2d51u, 15) * 0x1b873593u, 13) * 5 + 0xe6546b64u;
        }
        hash ^= 8;
        hash = (hash ^ hash >> 16) * 0x85ebca6bu;
        hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
        y[i] = hash ^ hash >> 16;
    }
}

// Each row of `ids` has `runs` runs of `n`.
__global__ void ngrams(u64* y, const u64* ids, i64 count, i64 step, i64 runs, i64 n) {
    constexpr u64 FACTOR = 0xc6a4a7935bd1e995;
    const auto fold = [](u64 x) { return x ^ x >> 47; };
    FOR_EACH(i, count) {
        const i64 first = i + i / runs * (n - 1);
        u64 hash = 8 * n * FACTOR;
        for (i64 at = first; at < first + n; ++at) hash = (hash ^ fold(ids[at * step] * FACTOR) * FACTOR) * FACTOR;
        y[i] = fold(fold(hash) * FACTOR);
    }
}

// compiles: x64_128; x86_32; ngrams
