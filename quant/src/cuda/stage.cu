#include "finish.cuh"

// The steps between neighbours along each axis of an NCHW view.
struct Strides { i64 outer, channel, row, column; };

// A block packs the weights of one output channel, and sums them. They go to `first * output + step * term`.
// Each row of the kernel takes `row_terms`, with the channels of a column side by side. Zeros fill up to `terms`.
__global__ void pack(i8* packed, i32* sums, const i8* weight, Strides strides, int channels, int rows, int columns,
                     int row_terms, int terms, i64 first, i64 step) {
    i32 sum = 0;
    for (int term = threadIdx.x; term < terms; term += blockDim.x) {
        const int row = term / row_terms, column = term % row_terms / channels, channel = term % row_terms % channels;
        const i64 at =
            blockIdx.x * strides.outer + channel * strides.channel + row * strides.row + column * strides.column;
        const i8 value = row < rows && column < columns ? weight[at] : 0;
        packed[first * blockIdx.x + step * term] = value, sum += value;
    }
    sum = team_reduce<Sum>(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// Makes `[images, height, output columns, groups, 4 * words]`, in which a pixel holds all that one row of the kernel
// reads. Three channels under seven taps thus fill 21 bytes of 32, not 3 of 16.
__global__ void unfold(u32* __restrict__ y, const u8* __restrict__ x, Strides strides, Geometry shape, int words,
                       int padding) {
    const int channels = shape.depth;
    FOR_EACH(i, shape.images * shape.rows.size * shape.columns.outputs * shape.groups * words) {
        const i64 cell = i / words, pixel = cell / shape.groups, line = pixel / shape.columns.outputs;
        const u8* source = x + line / shape.rows.size * strides.outer + line % shape.rows.size * strides.row
                           + cell % shape.groups * channels * strides.channel;
        const i64 left = pixel % shape.columns.outputs * shape.columns.stride - shape.columns.padding;
        int tap = int(i % words) * 4 / channels, channel = int(i % words) * 4 % channels;
        u32 word = 0;
        FOR_LANES(byte, 4) {
            const i64 column = left + tap * shape.columns.dilation;
            const bool inside = tap < shape.columns.taps && column >= 0 && column < shape.columns.size;
            word |= u32(inside ? source[channel * strides.channel + column * strides.column] : u8(padding)) << 8 * byte;
            if (++channel == channels) channel = 0, ++tap;
        }
        y[i] = word;
    }
}

// compiles: pack; unfold
