#include "sinew.cuh"

// A block takes `LANES` sequences of about one length in one direction, through all the steps of its launch.
// `LANES` neighbouring threads share a column of the recurrent product, which has four results for each sequence.
// Each of them then finishes one sequence. The grid is [groups of sequences, tiles of columns, directions].
constexpr int LANES = 8;

template <typename T> struct Level {
    const i64* offsets;
    const i64* order;
    i64 sequences, rows, units;
    // Where the input, forget, cell and output gates start in a row of gates.
    i64 gate[4];
    const T* first_hidden[2];
    const T* first_cell[2];
    // The op's three outputs.
    T* hidden;
    T* cells;
    T* gates;

    T* hidden_at(i64 row) const { return hidden + (row * gridDim.z + blockIdx.z) * units; }
    T* cell_at(i64 row) const { return cells + (blockIdx.z * rows + row) * units; }
    T* gates_at(i64 row) const { return gates + (blockIdx.z * rows + row) * 4 * units; }
};

template <typename T> struct PerDirection { const T* of[2]; };

// A thread's sequence. One past the last has no steps.
struct Track {
    i64 slot, first, length = 0, longest;

    template <typename T> explicit Track(const Level<T>& level) : slot(blockIdx.x * i64(LANES) + threadIdx.x) {
        const i64* offsets = level.offsets + level.order[min(slot, level.sequences - 1)];
        if (slot < level.sequences) length = offsets[1] - offsets[0];
        first = blockIdx.z == 0 ? offsets[0] : offsets[1] - 1;
        longest = __shfl_sync(~0u, length, 0, LANES);
    }

    i64 row(i64 step) const { return blockIdx.z == 0 ? first + step : first - step; }
};

// Whole warps go round together, since they shuffle. So a thread's column may be past the last.
#define FOR_COLUMNS(column, columns)                                                              \
    for (i64 column = blockIdx.y * i64(blockDim.y) + threadIdx.y; column - threadIdx.y < (columns); \
         column += gridDim.y * i64(blockDim.y))

// A thread keeps `KEPT` of its sequences, and hands its sums for as many others to the partner that keeps those.
template <int KEPT, typename T> inline void halve(T (&sums)[LANES][4]) {
    const bool upper = threadIdx.x & KEPT;
#pragma unroll
    for (int i = 0; i < 4 * KEPT; ++i) {
        const T low = sums[i / 4][i % 4], high = sums[i / 4 + KEPT][i % 4];
        sums[i / 4][i % 4] = (upper ? high : low) + __shfl_xor_sync(~0u, upper ? low : high, KEPT);
    }
}

// The product of this thread's `vector` with a column of packed weights.
template <typename T> inline Pack<T, 4> product(const T* vector, const Pack<T, 4>* weights, int depth) {
    const T* vectors[LANES];
    T sums[LANES][4] = {};
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) vectors[lane] = (const T*)__shfl_sync(~0u, u64(vector), lane, LANES);
#pragma unroll 4
    for (int k = threadIdx.x; k < depth; k += LANES) {
        const Pack<T, 4> weight = weights[k];
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            const T value = vectors[lane][k];
#pragma unroll
            for (int at = 0; at < 4; ++at) sums[lane][at] += value * weight.at[at];
        }
    }
    halve<4>(sums), halve<2>(sums), halve<1>(sums);
    return {sums[0][0], sums[0][1], sums[0][2], sums[0][3]};
}

// Lays out the recurrent weights as [direction, column, depth, 4]. Going forward, a column is the four gates of a
// unit. For the gradient it is four units.
template <typename T>
__global__ void pack(
    Pack<T, 4>* packed, const __grid_constant__ PerDirection<T> recurrent, Level<T> level,
    i64 columns, i64 depth, bool gradient
) {
    const i64 units = level.units;
    const T* weight = recurrent.of[blockIdx.y];
    FOR_EACH(i, columns * depth) {
        const i64 column = i / depth, k = i % depth;
        Pack<T, 4> four = {};
#pragma unroll
        for (int at = 0; at < 4; ++at) {
            if (!gradient) four.at[at] = weight[(level.gate[at] + column) * units + k];
            else if (4 * column + at < units) four.at[at] = weight[k * units + 4 * column + at];
        }
        packed[blockIdx.y * columns * depth + i] = four;
    }
}

// A sigmoid gate as it is saved: its distance from the nearer of 0 and 1, negative if that is 1.
template <typename T> struct Gate {
    T tail;

    static Gate of(T sum) {
        const T small = exp(-fabs(sum)), distance = small / (1 + small);
        return {sum < 0 ? distance : -distance};
    }

    T value() const { return signbit(tail) ? 1 + tail : tail; }
    T slope() const { return fabs(tail) * (1 - fabs(tail)); }
};

template <typename T> inline T tanh_slope(T x) { return 4 * Gate<T>::of(2 * x).slope(); }

// `projected` holds the products of the inputs, with the bias.
template <typename T>
__global__ void __launch_bounds__(256) unroll(
    const __grid_constant__ Level<T> level, const Pack<T, 4>* packed, i64 from, i64 to,
    const __grid_constant__ PerDirection<T> projected
) {
    const Track track(level);
    const i64 units = level.units;
    for (i64 step = from; step < min(to, track.longest); ++step) {
        const bool running = step < track.length, continues = running && step > 0;
        const i64 row = track.row(step), last = track.row(step - 1);
        const T* hidden = continues ? level.hidden_at(last) : level.first_hidden[blockIdx.z];
        const T* cell = continues ? level.cell_at(last) : level.first_cell[blockIdx.z];
        FOR_COLUMNS(unit, units) {
            Pack<T, 4> gates = product(hidden, packed + (blockIdx.z * units + min(unit, units - 1)) * units, units);
            if (!running || unit >= units) continue;
#pragma unroll
            for (int at = 0; at < 4; ++at) {
                const T sum = gates.at[at] + projected.of[blockIdx.z][row * 4 * units + level.gate[at] + unit];
                const Gate<T> gate = Gate<T>::of(sum);
                level.gates_at(row)[level.gate[at] + unit] = at == 2 ? sum : gate.tail;
                gates.at[at] = at == 2 ? tanh(sum) : gate.value();
            }
            const T state = gates.at[1] * cell[unit] + gates.at[0] * gates.at[2];
            level.cell_at(row)[unit] = state;
            level.hidden_at(row)[unit] = gates.at[3] * tanh(state);
        }
        __syncthreads();
    }
}

template <typename T> struct Gradients {
    const T* hidden;
    // Of the gates before their activations: [rows, directions, 4 * units].
    T* sums;
    // Of each sequence's first hidden state and cell: [sequences, directions, 2, units]. The cell's is carried here.
    T* states;
    // The hidden state that each row started from: [directions, rows, units].
    T* earlier;
};

// Goes from step `to - 1` down to `from`. Step -1 stands for the first states.
template <typename T>
__global__ void __launch_bounds__(256) roll_back(
    const __grid_constant__ Level<T> level, const Pack<T, 4>* packed, i64 from, i64 to, Gradients<T> d
) {
    const Track track(level);
    const i64 units = level.units, columns = (units + 3) / 4;
    const auto d_sums = [&](i64 row) { return d.sums + (row * gridDim.z + blockIdx.z) * 4 * units; };
    T* d_states = d.states + (track.slot * gridDim.z + blockIdx.z) * 2 * units;
    for (i64 step = min(to, track.longest) - 1; step >= from; --step) {
        const bool running = step < track.length && track.slot < level.sequences, followed = step + 1 < track.length;
        const i64 row = track.row(step), last = track.row(step - 1);
        // Where no step follows, any readable numbers will do.
        const T* later = followed ? d_sums(track.row(step + 1)) : packed->at;
        FOR_COLUMNS(column, columns) {
            const i64 weights = (blockIdx.z * columns + min(column, columns - 1)) * 4 * units;
            const Pack<T, 4> passed = product(later, packed + weights, 4 * units);
#pragma unroll
            for (int at = 0; at < 4; ++at) {
                const i64 unit = 4 * column + at;
                if (!running || unit >= units) continue;
                T d_hidden = followed ? passed.at[at] : 0, d_cell = followed ? d_states[units + unit] : 0;
                if (step < 0) {
                    d_states[unit] = d_hidden, d_states[units + unit] = d_cell;
                    continue;
                }
                const T* gates = level.gates_at(row) + unit;
                const Gate<T> i = {gates[level.gate[0]]}, f = {gates[level.gate[1]]}, o = {gates[level.gate[3]]};
                const T g = gates[level.gate[2]];
                const T state = level.cell_at(row)[unit];
                const T cell = (step > 0 ? level.cell_at(last) : level.first_cell[blockIdx.z])[unit];
                const T hidden = (step > 0 ? level.hidden_at(last) : level.first_hidden[blockIdx.z])[unit];
                d_hidden += d.hidden[(row * gridDim.z + blockIdx.z) * units + unit];
                d_cell += d_hidden * o.value() * tanh_slope(state);
                T* sums = d_sums(row) + unit;
                sums[level.gate[0]] = d_cell * tanh(g) * i.slope();
                sums[level.gate[1]] = d_cell * cell * f.slope();
                sums[level.gate[2]] = d_cell * i.value() * tanh_slope(g);
                sums[level.gate[3]] = d_hidden * tanh(state) * o.slope();
                d_states[units + unit] = d_cell * f.value();
                d.earlier[(blockIdx.z * level.rows + row) * units + unit] = hidden;
            }
        }
        __syncthreads();
    }
}

// compiles: pack<f32>; unroll<f32>; unroll<f64>; roll_back<f32>; roll_back<f64>
