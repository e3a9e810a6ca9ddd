#include "sinew.cuh"

__global__ void iota(i64* y, i64 count) {
    FOR_EACH(i, count) y[i] = i;
}

// Threefry-2x32-20, with the same bits as on the CPU. Each key gives `words` words, two to a block.
__global__ void threefry(u32* y, const u64* keys, i64 key_count, i64 words, u64 first) {
    const i64 blocks = (words + 1) / 2;
    FOR_EACH(i, key_count * blocks) {
        const i64 nth_key = key_count == 1 ? 0 : i / blocks, block = i - nth_key * blocks;
        const u64 key = keys[nth_key], counter = first + block;
        const u32 schedule[3] = {u32(key), u32(key >> 32), u32(key) ^ u32(key >> 32) ^ 0x1bd11bda};
        constexpr int ROTATIONS[8] = {13, 15, 26, 6, 17, 29, 16, 24};
        u32 low = u32(counter) + schedule[0], high = u32(counter >> 32) + schedule[1];
        #pragma unroll
        for (int round = 0; round < 20; ++round) {
            low += high;
            high = __funnelshift_l(high, high, ROTATIONS[round % 8]) ^ low;
            if (round % 4 == 3) {
                const int group = round / 4 + 1;
                low += schedule[group % 3], high += schedule[(group + 1) % 3] + group;
            }
        }
        u32* to = y + nth_key * words + 2 * block;
        to[0] = low;
        if (2 * block + 1 < words) to[1] = high;
    }
}

// compiles: iota; threefry
