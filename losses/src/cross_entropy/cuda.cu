#include "sinew.cuh"

// The labels are `ids` or `distributions`. The target of a class is `kept * label + shared`.
template <typename T> struct Rows {
    const T* logits;
    const i64* ids;
    const T* distributions;
    i64 count, classes;
    // How many rows each index along the labels' first axis has.
    i64 per_index;
    i64 ignores, ignored;
    f64 kept, shared;

    bool is_ignored(i64 row) const { return ids && ignores && ids[row] == ignored; }
    bool is_bad(i64 row) const { return ids && u64(ids[row]) >= classes && !is_ignored(row); }

    void check(i64 row, const Faults& faults) const {
        if (row < count && is_bad(row)) faults.report(row / per_index, ids[first_bad(row)], classes);
    }

    // Reports for one index must be equal.
    i64 first_bad(i64 row) const {
        i64 first = row - row % per_index;
        while (!is_bad(first)) ++first;
        return first;
    }
};

// A team's row. One that is ignored, has a bad id or is past the last has no classes.
template <typename T> struct Row {
    const T *logits, *distribution;
    i64 classes = 0, id = -1;
    T kept, shared, largest = lowest<T>();

    explicit Row(const Rows<T>& rows) : kept(rows.kept), shared(rows.shared) {
        const i64 row = team_row();
        logits = rows.logits + row * rows.classes;
        distribution = rows.ids ? nullptr : rows.distributions + row * rows.classes;
        if (row < rows.count && !rows.is_ignored(row) && !rows.is_bad(row)) classes = rows.classes;
        if (classes > 0 && rows.ids) id = rows.ids[row];
        FOR_SHARE(column, classes) largest = fmax(largest, logits[column]);
        largest = team_reduce<Max>(largest);
    }

    T target(i64 column) const { return (distribution ? distribution[column] : T(column == id)) * kept + shared; }
};

template <typename T> __global__ void check_ids(Rows<T> rows, Faults faults) {
    FOR_EACH(row, rows.count) rows.check(row, faults);
}

template <typename T> __global__ void loss(T* losses, Rows<T> rows, Faults faults) {
    const Row<T> row(rows);
    Exponentials<T> powers;
    Total<T> own_mass, own_gaps;
    FOR_SHARE(column, row.classes) {
        const T gap = row.largest - row.logits[column], target = row.target(column);
        powers.add(-gap), own_mass.add(target);
        // A class that is impossible in both distributions costs nothing.
        if (target != 0) own_gaps.add(target * gap);
    }
    const T log_total = powers.log_total(), mass = team_reduce<Sum>(own_mass.sum), gaps = team_reduce<Sum>(own_gaps.sum);
    if (team_row() >= rows.count || threadIdx.x > 0) return;
    rows.check(team_row(), faults);
    losses[team_row()] = row.classes > 0 ? gaps + mass * log_total : 0;
}

// The cotangents of the losses lie `step` apart.
template <typename T> __global__ void gradient(T* d_logits, Rows<T> rows, const T* d_losses, i64 step) {
    const Row<T> row(rows);
    Total<T> own_total, own_mass, own_others;
    FOR_SHARE(column, row.classes) own_total.add(exp(row.logits[column] - row.largest)), own_mass.add(row.target(column));
    const T total = team_reduce<Sum>(own_total.sum), mass = team_reduce<Sum>(own_mass.sum);
    const bool exists = team_row() < rows.count;
    const T pull = exists ? d_losses[team_row() * step] : 0, share = (rows.ids ? 1 : mass) / total;
    T* to = d_logits + team_row() * rows.classes;
    i64 leader = -1;
    FOR_SHARE(column, exists ? rows.classes : 0) {
        const T power = row.classes > 0 ? exp(row.logits[column] - row.largest) : 0;
        const T gradient = row.classes > 0 ? pull * (power * share - row.target(column)) : 0;
        if (power > CONFIDENT * total) leader = column;
        else to[column] = gradient, own_others.add(gradient);
    }
    const T others = team_reduce<Sum>(own_others.sum);
    if (leader >= 0) to[leader] = 0 - others;
}

// compiles: check_ids<f32>; loss<f32>; loss<f64>; gradient<f32>; gradient<f64>
