#include "sinew.cuh"

// `x` is [outer, size, inner] and `y` is [outer, count, inner]. `positions` has one entry for each element of `y` if
// `EACH`, and else one for each of the `count` slices.
template <typename Unit, typename Index, bool EACH>
__global__ void gather(Unit* y, const Unit* x, const i64* positions, i64 total, Index size, Index count, Index inner) {
    FOR_EACH(i, total) {
        const Index slice = Index(i) / inner, slab = slice / count;
        const i64 position = positions[EACH ? i : slice - slab * count];
        y[i] = x[(i64(slab) * size + position) * inner + (Index(i) - slice * inner)];
    }
}

// compiles: gather<uint4, u32, false>; gather<u8, u64, true>
