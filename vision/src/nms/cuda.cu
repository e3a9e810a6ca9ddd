#include "sinew.cuh"

// Boxes are known by their rank, and go through in bands. Within a band, a bit for each pair says whether they overlap.

// The threads of `compare` and `strike`, and the boxes that they hold in shared memory.
constexpr int TILE = 128;

// These are never fused with a sum, so that a box that is exactly at the threshold fares as it does on the CPU.
inline f32 times(f32 a, f32 b) { return __fmul_rn(a, b); }
inline f64 times(f64 a, f64 b) { return __dmul_rn(a, b); }

template <typename T> struct Box {
    Pack<T, 4> corners;
    i64 group;
    T area;

    static Box of(const Pack<T, 4>* boxes, const i64* classes, i64 index) {
        const Pack<T, 4> box = boxes[index];
        return {box, classes ? classes[index] : 0, times(box.at[2] - box.at[0], box.at[3] - box.at[1])};
    }

    bool overlaps(const Box& other, T threshold) const {
        const T width = min(corners.at[2], other.corners.at[2]) - max(corners.at[0], other.corners.at[0]);
        const T height = min(corners.at[3], other.corners.at[3]) - max(corners.at[1], other.corners.at[1]);
        if (!(width > 0 && height > 0) || group != other.group) return false;
        const T shared = times(width, height), both = area + other.area - shared;
        if (same<T, f64> || (shared > T(1e-30) && both < T(1e30))) return shared / both > threshold;
        // The areas may have left the range of f32.
        const f64 wide = f64(width) * height;
        return wide / (wide_area() + other.wide_area() - wide) > threshold;
    }

    f64 wide_area() const { return (f64(corners.at[2]) - corners.at[0]) * (f64(corners.at[3]) - corners.at[1]); }
};

// Negates the scores, so that a stable sort ranks them, and clears the state.
template <typename S>
__global__ void prepare(Wide<S>* keys, bool* struck, i64* total, const S* scores, i64 count, Faults faults) {
    FOR_EACH(i, count) {
        const Wide<S> score = widen(scores[i]);
        if (score != score) faults.report(i);
        keys[i] = -score, struck[i] = false;
        if (i == 0) *total = 0;
    }
}

// Strikes out the boxes of a band that overlap one that earlier bands kept. The blocks along y share those out.
template <typename T>
__global__ void strike(bool* struck, const Pack<T, 4>* boxes, const i64* classes, const i64* order, int count,
                       const i64* kept, const i64* total, i64 limit, T threshold) {
    __shared__ Box<T> earlier[TILE];
    const int rank = blockIdx.x * TILE + threadIdx.x;
    const i64 end = *total < limit ? *total : 0;
    const Box<T> own = Box<T>::of(boxes, classes, order[min(rank, count - 1)]);
    bool found = false;
    for (i64 first = blockIdx.y * TILE; first < end; first += gridDim.y * TILE) {
        __syncthreads();
        earlier[threadIdx.x] = Box<T>::of(boxes, classes, kept[min(first + threadIdx.x, end - 1)]);
        __syncthreads();
        for (int at = 0; at < TILE && !found; ++at) found = own.overlaps(earlier[at], threshold);
    }
    if (found && rank < count) struck[rank] = true;
}

// Bit `b` of `mask[word][rank]` is set if box `32 * word + b` is earlier than box `rank` and overlaps it.
// Tiles above the diagonal stay unwritten.
template <typename T>
__global__ void compare(u32* mask, const Pack<T, 4>* boxes, const i64* classes, const i64* order, int count,
                        const i64* total, i64 limit, T threshold) {
    __shared__ Box<T> earlier[TILE];
    if (blockIdx.y > blockIdx.x || *total >= limit) return;
    const int rank = blockIdx.x * TILE + threadIdx.x, first = blockIdx.y * TILE;
    earlier[threadIdx.x] = Box<T>::of(boxes, classes, order[min(first + int(threadIdx.x), count - 1)]);
    __syncthreads();
    if (rank >= count) return;
    const Box<T> own = Box<T>::of(boxes, classes, order[rank]);
    for (int start = 0; start < TILE && first + start <= rank; start += 32) {
        u32 bits = 0;
        #pragma unroll 8
        for (int bit = 0; bit < 32; ++bit) bits |= u32(own.overlaps(earlier[start + bit], threshold)) << bit;
        const int before = rank - first - start;
        mask[(first + start) / 32 * count + rank] = before < 32 ? bits & ((1u << before) - 1) : bits;
    }
}

// One block settles a band, a thread to a box, and appends its survivors to `kept`. Boxes that are settled together
// revise their verdicts until none changes, which takes as many passes as their longest chain of overlaps.
template <int BAND>
__global__ void __launch_bounds__(1024)
    settle(i64* kept, i64* total, const u32* mask, const bool* struck, const i64* order, int count, i64 limit) {
    __shared__ u32 alive[BAND / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    i64 so_far = *total;
    __syncthreads();
    for (int first = 0; first < count && so_far < limit; first += blockDim.x) {
        const int rank = first + threadIdx.x, settled = first / 32;
        const u32* own = mask + min(rank, count - 1);
        u32 beaten = rank >= count || struck[rank], rivals[32];
        #pragma unroll 16
        for (int word = 0; word < settled; ++word) beaten |= own[word * count] & alive[word];
        #pragma unroll
        for (int word = 0; word < 32; ++word)
            rivals[word] = word <= warp && !beaten ? own[(settled + word) * count] : 0;

        bool stays = !beaten, before;
        do {
            const u32 votes = __ballot_sync(~0u, stays);
            if (lane == 0) alive[settled + warp] = votes;
            __syncthreads();
            u32 winners = beaten;
            #pragma unroll
            for (int word = 0; word < 32; ++word) winners |= rivals[word] ? rivals[word] & alive[settled + word] : 0;
            before = stays, stays = !winners;
        } while (__syncthreads_or(stays != before));

        const int survivors = lane < warps ? __popc(alive[settled + lane]) : 0;
        const i64 place = so_far + __reduce_add_sync(~0u, lane < warp ? survivors : 0)
                          + __popc(alive[settled + warp] & ((1u << lane) - 1));
        if (stays && place < limit) kept[place] = order[rank];
        so_far += __reduce_add_sync(~0u, survivors);
    }
    if (threadIdx.x == 0) *total = min(so_far, limit);
}

// compiles: prepare<f32>; prepare<f16>; strike<f32>; strike<f64>; compare<f32>; compare<f64>; settle<8192>
