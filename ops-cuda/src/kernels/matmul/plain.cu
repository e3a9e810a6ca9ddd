#include "sinew.cuh"

constexpr int TILE = 16;

// A stack of matrices, with its strides in elements.
template <typename T> struct Stack {
    const T* first;
    i64 matrix, row, column;

    Wide<T> at(i64 m, i64 r, i64 c) const { return widen(first[m * matrix + r * row + c * column]); }
};

// A block of TILE x TILE threads computes one tile of `y`. The tiles are along x of the grid, and the matrices along y.
template <typename T> __global__ void matmul(T* y, Stack<T> a, Stack<T> b, i64 rows, i64 columns, i64 inner) {
    __shared__ Wide<T> left[TILE][TILE], right[TILE][TILE];
    const i64 across = (columns + TILE - 1) / TILE, matrix = blockIdx.y;
    const i64 row = blockIdx.x / across * TILE + threadIdx.y, column = blockIdx.x % across * TILE + threadIdx.x;
    Total<Wide<T>> total;
    for (i64 start = 0; start < inner; start += TILE) {
        const i64 in_a = start + threadIdx.x, in_b = start + threadIdx.y;
        left[threadIdx.y][threadIdx.x] = row < rows && in_a < inner ? a.at(matrix, row, in_a) : Wide<T>(0);
        right[threadIdx.y][threadIdx.x] = column < columns && in_b < inner ? b.at(matrix, in_b, column) : Wide<T>(0);
        __syncthreads();
        Wide<T> part = 0;
        for (int k = 0; k < TILE; ++k) part += left[threadIdx.y][k] * right[k][threadIdx.x];
        total.add(part);
        __syncthreads();
    }
    if (row < rows && column < columns) y[(matrix * rows + row) * columns + column] = narrow<T>(total.sum);
}

// compiles: matmul<f64>; matmul<bf16>
