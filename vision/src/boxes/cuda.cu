#include "sinew.cuh"

// Copies boxes, and reports any that isn't finite. Under `vmap` they are several lists of `rows`.
template <typename T>
__global__ void check_boxes(Pack<T, 4>* checked, const T* boxes, i64 count, i64 rows, Faults faults) {
    FOR_EACH(i, count) {
        Pack<T, 4> box;
        bool finite = true;
        for (int corner = 0; corner < 4; ++corner) {
            box.at[corner] = boxes[4 * i + corner];
            finite &= isfinite(widen(box.at[corner]));
        }
        if (!finite) faults.template report_row<4>(box.at, i, i % rows);
        checked[i] = box;
    }
}

// compiles: check_boxes<f32>; check_boxes<f64>; check_boxes<f16>
