#include "finish.cuh"

// A convolution as a matrix product on the tensor cores: pixels by terms, times terms by output channels. The left
// matrix is never built. Images have their channels last, so each 16 bytes of it are 16 bytes of one pixel.

// The terms of one step, and how many steps are on their way to shared memory.
constexpr int STEP = 64, STAGES = 3;

// The address of 16 bytes of a row of a tile. Neighbouring pairs of rows are staggered, to stay off each other's banks.
inline u32 chunk_at(u32 tile, int row, int chunk) { return tile + row * STEP + (chunk ^ row >> 1 & 3) * 16; }

inline void start_copy(u32 to, const void* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(__cvta_generic_to_global(from)) : "memory");
}

inline void fill(u32 to, u32 word) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %1, %1, %1};" ::"r"(to), "r"(word) : "memory");
}

inline void load_matrices(u32 (&to)[4], u32 from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from)
                 : "memory");
}

template <typename From>
inline void multiply(i32& top0, i32& top1, i32& bottom0, i32& bottom1, const u32 (&a)[4], u32 b0, u32 b1) {
#define MMA(TYPE)                                                                  \
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." TYPE ".s8.s32 "          \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+r"(top0), "+r"(top1), "+r"(bottom0), "+r"(bottom1)            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (same<From, i8>) MMA("s8");
    else MMA("u8");
}

// A block computes `ROWS` pixels by `COLUMNS` channels of one group. Each warp has half the pixels, and 32 channels.
// A row of `weights` has `steps * STEP` bytes.
template <typename From, typename To, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(2 * COLUMNS, 256 / COLUMNS)
    product(To* __restrict__ y, const u8* __restrict__ x, const i8* __restrict__ weights, Geometry shape, int steps,
            Epilogue epilogue) {
    constexpr int PER_PASS = COLUMNS / 2, PIXEL_PASSES = ROWS / PER_PASS, STAGE_BYTES = (ROWS + COLUMNS) * STEP,
                  BANDS = ROWS / 32;
    __shared__ alignas(128) u8 memory[STAGES * STAGE_BYTES];
    const u32 tiles = __cvta_generic_to_shared(memory);

    const int outputs = shape.outputs_per_group, depth = shape.depth;
    const u32 across = (outputs + COLUMNS - 1) / COLUMNS, group = blockIdx.x / across % u32(shape.groups);
    const int first_output = blockIdx.x % across * COLUMNS;
    const u32 first_pixel = blockIdx.x / across / u32(shape.groups) * ROWS,
              pixels = shape.images * shape.rows.outputs * shape.columns.outputs;
    const i64 pixel_bytes = shape.groups * depth;

    // Each thread fetches one chunk of several rows. Rows past the end repeat the last.
    const int chunk = threadIdx.x % 4, own_row = threadIdx.x / 4;
    const u8* corners[PIXEL_PASSES];
    int tops[PIXEL_PASSES], lefts[PIXEL_PASSES];
    FOR_LANES(pass, PIXEL_PASSES) {
        const u32 pixel = min(first_pixel + pass * PER_PASS + own_row, pixels - 1),
                  line = pixel / u32(shape.columns.outputs);
        tops[pass] = line % u32(shape.rows.outputs) * shape.rows.stride - shape.rows.padding;
        lefts[pass] = pixel % u32(shape.columns.outputs) * shape.columns.stride - shape.columns.padding;
        const i64 top = line / u32(shape.rows.outputs) * shape.rows.size + tops[pass];
        corners[pass] = x + (top * shape.columns.size + lefts[pass]) * pixel_bytes + i64(group) * depth;
    }
    // The channels are dealt out so that a thread ends up with eight neighbours, which it stores at once.
    const i8* filters[2];
    FOR_LANES(pass, 2) {
        const int row = pass * PER_PASS + own_row,
                  output = first_output + row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
        filters[pass] = weights + (i64(group) * outputs + min(output, outputs - 1)) * steps * STEP + chunk * 16;
    }

    const u32 padding = u8(epilogue.zero_point) * 0x01010101u;
    int tap_y = 0, tap_x = 0, channel = chunk * 16;
    const auto fetch = [&](int step, u32 tile) {
        if (step < steps) {
            for (; channel >= depth; channel -= depth) {
                if (++tap_x == int(shape.columns.taps)) tap_x = 0, ++tap_y;
            }
            // Past the last tap the weights are zero, so any bytes do.
            const int down = min(tap_y, int(shape.rows.taps) - 1) * int(shape.rows.dilation),
                      right = tap_x * int(shape.columns.dilation);
            const i64 offset = (down * shape.columns.size + right) * pixel_bytes + channel;
            FOR_LANES(pass, PIXEL_PASSES) {
                const u32 to = chunk_at(tile, pass * PER_PASS + own_row, chunk);
                if (u32(tops[pass] + down) < u32(shape.rows.size)
                    && u32(lefts[pass] + right) < u32(shape.columns.size)) {
                    start_copy(to, corners[pass] + offset);
                } else {
                    fill(to, padding);
                }
            }
            FOR_LANES(pass, 2)
                start_copy(chunk_at(tile, ROWS + pass * PER_PASS + own_row, chunk), filters[pass] + step * STEP);
            channel += STEP;
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    const int lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 % 2 * (ROWS / 2),
              warp_column = threadIdx.x / 64 * 32;
    // Each band of 16 pixels gives a thread two of them.
    i32 sums[BANDS][2][8] = {};
    FOR_LANES(stage, STAGES - 1) fetch(stage, tiles + stage * STAGE_BYTES);
    for (int step = 0, stage = 0; step < steps; ++step, stage = stage == STAGES - 1 ? 0 : stage + 1) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(step + STAGES - 1, tiles + (stage == 0 ? STAGES - 1 : stage - 1) * STAGE_BYTES);
        const u32 tile = tiles + stage * STAGE_BYTES;
        FOR_LANES(half, 2) {
            u32 a[BANDS][4], b[2][4];
            FOR_LANES(band, BANDS)
                load_matrices(a[band], chunk_at(tile, warp_row + 16 * band + lane % 16, 2 * half + lane / 16));
            FOR_LANES(pair, 2)
                load_matrices(b[pair], chunk_at(tile, ROWS + warp_column + 16 * pair + lane / 16 * 8 + lane % 8,
                                                2 * half + lane / 8 % 2));
            FOR_LANES(band, BANDS)
                FOR_LANES(j, 4) {
                    i32 *top = sums[band][0] + 2 * j, *bottom = sums[band][1] + 2 * j;
                    multiply<From>(top[0], top[1], bottom[0], bottom[1], a[band], b[j / 2][j % 2 * 2],
                                   b[j / 2][j % 2 * 2 + 1]);
                }
        }
    }

    const int output = first_output + warp_column + lane % 4 * 8;
    if (output >= outputs) return;
    const Channels<8> channels(epilogue, i64(group) * outputs + output, outputs - output);
    FOR_LANES(band, BANDS)
        FOR_LANES(lower, 2) {
            const u32 pixel = first_pixel + warp_row + 16 * band + 8 * lower + lane / 4;
            const i64 at = (pixel * shape.groups + group) * outputs + output;
            if (pixel >= pixels) continue;
            if (outputs % 8 == 0) {
                channels.store(epilogue, y, at, sums[band][lower]);
            } else {
                FOR_LANES(j, 8)
                    if (output + j < outputs) {
                        y[at + j] = channels.one<To>(epilogue, j, sums[band][lower][j],
                                                     epilogue.residual ? epilogue.residual[at + j] : 0);
                    }
            }
        }
}

// With one channel to a group there is no matrix to multiply. A thread takes `N` channels.
// `weights` is `[taps, channels]`.
template <typename From, typename To, int N>
__global__ void depthwise(To* __restrict__ y, const Pack<From, N>* __restrict__ x,
                          const Pack<i8, N>* __restrict__ weights, Geometry shape, Epilogue epilogue) {
    const i64 packs = shape.groups / N;
    FOR_EACH(i, shape.images * shape.rows.outputs * shape.columns.outputs * packs) {
        const u32 pixel = i / packs, pack = i - pixel * packs, line = pixel / u32(shape.columns.outputs);
        const int top = line % u32(shape.rows.outputs) * shape.rows.stride - shape.rows.padding;
        const int left = pixel % u32(shape.columns.outputs) * shape.columns.stride - shape.columns.padding;
        const Pack<From, N>* image =
            x + line / u32(shape.rows.outputs) * shape.rows.size * shape.columns.size * packs + pack;
        const Pack<i8, N>* filter = weights + pack;
        Pack<From, N> padding;
        FOR_LANES(lane, N) padding.at[lane] = epilogue.zero_point;
        i32 sums[N] = {};
        for (int tap_y = 0; tap_y < int(shape.rows.taps); ++tap_y) {
            for (int tap_x = 0; tap_x < int(shape.columns.taps); ++tap_x, filter += packs) {
                const u32 row = top + tap_y * int(shape.rows.dilation),
                          column = left + tap_x * int(shape.columns.dilation);
                const bool inside = row < u32(shape.rows.size) && column < u32(shape.columns.size);
                const Pack<From, N> cell = inside ? image[(row * shape.columns.size + column) * packs] : padding;
                const Pack<i8, N> weight = *filter;
                FOR_LANES(lane, N) sums[lane] += cell.at[lane] * weight.at[lane];
            }
        }
        Channels<N>(epilogue, pack * N, N).store(epilogue, y, i * N, sums);
    }
}

// compiles: product<u8, u8, 128, 128>; product<u8, f32, 128, 64>; product<i8, i32, 64, 64>
// compiles: depthwise<u8, u8, 4>; depthwise<i8, f32, 1>
