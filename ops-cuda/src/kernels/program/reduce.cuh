
template <typename Kept, typename Reduced> struct Both {
    const Kept& kept;
    const Reduced reduced;

    __forceinline__ auto step(int) const { return 0; }
    __forceinline__ auto offset(int operand) const { return kept.offset(operand) + reduced.offset(operand); }
};

// The sum for a mean, which is taken in f64 so that it stays in range.
struct Mean : Sum {};
template <typename How, typename T> struct Accumulator { using Type = T; };
template <typename T> struct Accumulator<Mean, T> { using Type = f64; };

// Reduces the program's first output. `lanes` threads share each result, and so does each block along y, which writes
// its own row of results. Neighbouring threads are lanes of one result if `lanes_first`, and else have one each.
template <typename How, typename Index, int KEPT, int REDUCED>
__global__ void __launch_bounds__(256) reduce(
    const Program::Operands operands, const Walk<Program::COUNT, KEPT> kept_walk,
    const Walk<Program::COUNT, REDUCED> reduced_walk, Index results, Index count, u32 lanes, bool lanes_first
) {
    const u32 per_block = blockDim.x / lanes, me = threadIdx.x, lane = lanes_first ? me % lanes : me / per_block;
    const Index result = blockIdx.x * Index(per_block) + (lanes_first ? me / lanes : me % per_block);
    const Cursor<Index, Program::COUNT, KEPT> kept(kept_walk, result);
    const auto element = [&](Index position) {
        using Reduced = Cursor<Index, Program::COUNT, REDUCED>;
        return widen(Program::run<1>(operands, Both<decltype(kept), Reduced>{kept, {reduced_walk, position}}).at[0]);
    };
    using T = typename Accumulator<How, decltype(element(0))>::Type;
    T total = How::template identity<T>();
    if (result < results) {
        #pragma unroll 4
        for (Index position = blockIdx.y * lanes + lane; position < count; position += gridDim.y * lanes) {
            total = How::of(total, T(element(position)));
        }
    }
    __shared__ T totals[256];
    for (u32 half = lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half) totals[me] = total;
        __syncthreads();
        if (lane < half) total = How::of(total, totals[me + half * (lanes_first ? 1 : per_block)]);
    }
    if (lane == 0 && result < results) {
        T* rows = reinterpret_cast<T*>(operands.words[Program::FIRST_OUTPUT]);
        rows[blockIdx.y * u64(results) + kept.offset(Program::FIRST_OUTPUT)] = total;
    }
}
