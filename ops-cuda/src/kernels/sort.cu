#include "sinew.cuh"

constexpr int TILE = 1024;

// A number whose order is that of the element, with NaN last. Positions, which aren't negative, stay as they are.
template <typename T> inline i64 key_of(T element) {
    const auto x = widen(element);
    if constexpr (same<T, u64>) return x ^ 1ull << 63;
    else if constexpr (!is_float<Wide<T>>) return x;
    else if (x != x) return highest<i64>();
    else return x < 0 ? -__double_as_longlong(-f64(x)) : x == 0 ? 0 : __double_as_longlong(x);
}

// Cuts each row into pieces of `piece` elements, a power of two, and sorts them with a bitonic network.
// A block takes twice as many elements as it has threads.
template <typename T>
__global__ void sort_pieces(i64* keys, i64* order, const T* x, i64 rows, i64 width, int piece, bool descending) {
    __shared__ i64 tile_keys[TILE], tile_order[TILE];
    const i64 padded = (width + piece - 1) / piece * piece, first = blockIdx.x * 2ll * blockDim.x;
    for (int slot = threadIdx.x; slot < 2 * blockDim.x; slot += blockDim.x) {
        const i64 row = (first + slot) / padded, column = (first + slot) % padded;
        const bool real = row < rows && column < width;
        tile_keys[slot] = real ? key_of(x[row * width + column]) ^ -i64(descending) : highest<i64>();
        tile_order[slot] = column;
    }
    for (int sorted = 2; sorted <= piece; sorted *= 2) {
        for (int gap = sorted / 2; gap > 0; gap /= 2) {
            __syncthreads();
            const int a = 2 * threadIdx.x - (threadIdx.x & (gap - 1)), b = a ^ (2 * gap == sorted ? sorted - 1 : gap);
            const i64 key_a = tile_keys[a], key_b = tile_keys[b], from_a = tile_order[a], from_b = tile_order[b];
            if (key_a > key_b || (key_a == key_b && from_a > from_b)) {
                tile_keys[a] = key_b, tile_keys[b] = key_a, tile_order[a] = from_b, tile_order[b] = from_a;
            }
        }
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < 2 * blockDim.x; slot += blockDim.x) {
        const i64 row = (first + slot) / padded, column = (first + slot) % padded;
        if (row < rows && column < width) {
            keys[row * width + column] = tile_keys[slot], order[row * width + column] = tile_order[slot];
        }
    }
}

// Merges sorted runs of `run` elements into runs of `merged`. Each element counts those that go before it.
__global__ void merge(i64* keys, i64* order, const i64* old_keys, const i64* old_order, i64 total, i64 width, i64 run, i64 merged) {
    FOR_EACH(i, total) {
        const i64 key = old_keys[i], column = i % width, start = i - column % merged, own = i - column % run;
        const i64 end = min(start + merged, i - column + width);
        i64 place = start + (i - own);
        for (i64 other = start; other < end; other += run) {
            if (other == own) continue;
            i64 low = other, high = min(other + run, end);
            while (low < high) {
                const i64 middle = (low + high) / 2, found = old_keys[middle];
                if (found < key || (found == key && other < own)) low = middle + 1;
                else high = middle;
            }
            place += low - other;
        }
        keys[place] = key, order[place] = old_order[i];
    }
}

// compiles: sort_pieces<f32>; sort_pieces<bf16>; sort_pieces<u64>; merge
