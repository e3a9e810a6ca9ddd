// What `plan.cu` works out about the rois, and `pool.cu` follows. The geometry is that of bins.rs.
#include "sinew.cuh"

// One bin along one side. Its samples are points at equal steps, of which the first `skipped` lie far outside.
struct Points { f64 start, step, skipped; };

struct alignas(16) Bin {
    // It reads no pixel outside `first..end`.
    int first, end;
    // To average, the weight of pixel `p` is at `slot + p` among the roi's weights.
    int slot;
    int samples;
};

// A sample reads `pixel` and the next. Neither counts if its weight is zero.
template <typename W> struct Sample {
    int pixel;
    W near, far;
};

// The bins that read one row or column of the image, as `first..end`.
struct alignas(4) Cover { u16 first, end; };

struct Side { i64 pixels, bins, points; };

struct Plan {
    i64 rois, images;
    // The rows, then the columns.
    Side sides[2];
    // The image of each roi, or -1 if it is bad.
    i64* image_of;
    // Each roi has those of its rows, then those of its columns.
    Bin* bins;
    Points* points;
    void* weights;

    i64 bins_per_roi() const { return sides[0].bins + sides[1].bins; }
    i64 lines() const { return sides[0].pixels + sides[1].pixels; }
    i64 first_bin(i64 roi, int side) const { return roi * bins_per_roi() + (side ? sides[0].bins : 0); }
    // Neighbouring bins share two pixels at most.
    template <typename W> W* weights_of(i64 roi) const {
        return static_cast<W*>(weights) + roi * (lines() + 2 * bins_per_roi());
    }
};

// These are never fused with a sum, so that the same sample is the largest as on the CPU.
inline f32 times(f32 a, f32 b) { return __fmul_rn(a, b); }
inline f64 times(f64 a, f64 b) { return __dmul_rn(a, b); }

template <typename W> inline Sample<W> sample(const Points& points, int number, int pixels) {
    const f64 position = points.start + times(points.skipped + number + 0.5, points.step);
    if (!(position >= -1 && position <= pixels)) return {0, 0, 0};
    const f64 inside = fmin(fmax(position, 0.0), pixels - 1.0), whole = floor(inside);
    return {int(whole), W(1 - (inside - whole)), W(inside - whole)};
}
