#include "plan.cuh"

// `first + extent * part / parts` for a box of whole pixels, rounded down or up, and cut to the image.
inline int edge(i64 first, i64 last, u64 part, u64 parts, bool up, i64 pixels) {
    // The extent is one more than this, which may not fit.
    const u64 span = last > first ? u64(last) - u64(first) : 0;
    const i64 most = min(i64(u64(first) + span / parts * part), pixels);
    return max(min(most + i64(((span % parts + 1) * part + (up ? parts - 1 : 0)) / parts), pixels), 0ll);
}

// A thread checks a roi, and lays out one of its bins along one side.
template <typename R, typename W>
__global__ void plan_bins(const __grid_constant__ Plan plan, const R* rois, R scale, bool whole_pixels, bool aligned,
                          bool average, Faults faults) {
    FOR_EACH(i, plan.rois * plan.bins_per_roi()) {
        const i64 roi = i / plan.bins_per_roi();
        const int along = i >= plan.first_bin(roi, 1), number = i - plan.first_bin(roi, along);
        const Side side = plan.sides[along];
        const R* given = rois + 5 * roi;
        const f64 image = given[0], x1 = times(given[1], scale), y1 = times(given[2], scale);
        const f64 x2 = times(given[3], scale), y2 = times(given[4], scale), first = along ? x1 : y1,
                  last = along ? x2 : y2;
        const bool good =
            image == floor(image) && image >= 0 && image < plan.images && isfinite(x2 - x1) && isfinite(y2 - y1);
        if (!along && number == 0) {
            plan.image_of[roi] = good ? i64(image) : -1;
            if (!good) faults.template report_row<5>(given, roi, plan.images);
        }

        Points points = {};
        Bin bin = {};
        f64 count = 0;
        if (good && whole_pixels) {
            const i64 from = cast<i64>(round(first)), to = cast<i64>(round(last));
            bin.first = edge(from, to, number, side.bins, false, side.pixels);
            bin.end = edge(from, to, number + 1, side.bins, true, side.pixels);
            points = {bin.first - 0.5, 1, 0}, count = bin.samples = bin.end - bin.first;
        } else if (good) {
            const f64 length = (aligned ? last - first : fmax(last - first, 1.0)) / side.bins;
            count = side.points ? side.points : ceil(length);
            points = {(aligned ? first - 0.5 : first) + times(f64(number), length), length / count, 0};
            if (!side.points) points.skipped = fmax(fmin(floor((-1 - points.start) / points.step - 2), count - 1), 0.0);
            bin.samples =
                side.points ? side.points : int(fmin(fmax(count - points.skipped, 0.0), 2.0 * side.pixels + 8));
            int low = side.pixels;
            for (int at = 0; at < bin.samples; ++at) {
                const Sample<W> taps = sample<W>(points, at, side.pixels);
                if (taps.near != 0 || taps.far != 0)
                    low = min(low, taps.pixel), bin.end = max(bin.end, taps.pixel + 1 + (taps.far != 0));
            }
            bin.first = min(low, bin.end);
        }

        if (average) {
            const bool inverted = !whole_pixels && points.step < 0;
            bin.slot = (along ? plan.sides[0].pixels + 2 * plan.sides[0].bins : 0)
                       + 2 * (inverted ? side.bins - 1 - number : number);
            W* weights = plan.weights_of<W>(roi) + bin.slot;
            for (int pixel = bin.first; pixel < bin.end; ++pixel) weights[pixel] = 0;
            for (int at = 0; at < bin.samples; ++at) {
                const Sample<W> taps = sample<W>(points, at, side.pixels);
                if (taps.near != 0) weights[taps.pixel] += W(taps.near / count);
                if (taps.far != 0) weights[taps.pixel + 1] += W(taps.far / count);
            }
        }
        plan.bins[i] = bin, plan.points[i] = points;
    }
}

// For the gradient. Each row, each column and each image gets `words` with a bit for every roi that reads it, and
// each row and column the bins that do. A warp makes one word.
__global__ void index_rois(u32* masks, Cover* covers, const __grid_constant__ Plan plan, i64 words) {
    FOR_EACH(i, (plan.lines() + plan.images) * words * 32) {
        const i64 line = i / (words * 32), roi = i % (words * 32);
        bool reads = false;
        if (roi < plan.rois && line >= plan.lines()) {
            reads = plan.image_of[roi] == line - plan.lines();
        } else if (roi < plan.rois) {
            const int along = line >= plan.sides[0].pixels, pixel = along ? line - plan.sides[0].pixels : line;
            Cover cover = {};
            for (int number = 0; number < plan.sides[along].bins; ++number) {
                const Bin bin = plan.bins[plan.first_bin(roi, along) + number];
                if (bin.first <= pixel && pixel < bin.end)
                    cover = {reads ? cover.first : u16(number), u16(number + 1)}, reads = true;
            }
            covers[line * plan.rois + roi] = cover;
        }
        const u32 word = __ballot_sync(~0u, reads);
        if (roi % 32 == 0) masks[i / 32] = word;
    }
}

// compiles: plan_bins<f32, f32>; plan_bins<f64, f32>; plan_bins<f32, f64>; index_rois
