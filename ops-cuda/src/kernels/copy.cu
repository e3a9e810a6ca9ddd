#include "sinew.cuh"

// Rows that follow each other, and where they go. Sizes count units.
struct Piece { u64 from, to, units, row_units, to_pitch; };
struct Pieces { Piece at[32]; };

// The blocks of each y copy one piece.
template <typename Unit> __global__ void copy_pieces(const __grid_constant__ Pieces pieces) {
    const Piece piece = pieces.at[blockIdx.y];
    FOR_EACH(i, i64(piece.units)) {
        const u64 row = piece.row_units == piece.units ? 0 : i / piece.row_units;
        const u64 place = row * piece.to_pitch + (i - row * piece.row_units);
        reinterpret_cast<Unit*>(piece.to)[place] = reinterpret_cast<const Unit*>(piece.from)[i];
    }
}

// Writes row-major matrices that `x` holds by columns. A tile in shared memory lets both sides move whole lines.
template <typename Unit>
__global__ void transpose(Unit* y, const Unit* x, i64 rows, i64 columns, i64 column_stride, i64 matrix_stride) {
    __shared__ Unit tile[32][33];
    const u32 across = (columns + 31) / 32, down = (rows + 31) / 32;
    const i64 left = blockIdx.x % across * 32ll, top = blockIdx.x / across % down * 32ll, matrix = blockIdx.x / across / down;
    for (int line = threadIdx.y; line < 32; line += blockDim.y) {
        const i64 row = top + threadIdx.x, column = left + line;
        if (row < rows && column < columns) tile[line][threadIdx.x] = x[matrix * matrix_stride + column * column_stride + row];
    }
    __syncthreads();
    for (int line = threadIdx.y; line < 32; line += blockDim.y) {
        const i64 row = top + line, column = left + threadIdx.x;
        if (row < rows && column < columns) y[(matrix * rows + row) * columns + column] = tile[threadIdx.x][line];
    }
}

// compiles: copy_pieces<u8>; copy_pieces<uint4>; transpose<u32>
