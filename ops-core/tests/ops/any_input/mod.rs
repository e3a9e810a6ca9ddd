//! Random shapes, strides, dtypes and arguments: every op gives what a plain loop gives, or an error.

mod creation;
mod elementwise;
mod indexing;
mod products;
mod random;
mod recurrent;
mod reductions;
mod regressions;
mod sequences;
mod spatial;
mod transformer;
mod views;

use sinew_testkit::property::assert_all_called;

#[test]
fn no_op_is_forgotten() {
    let sources =
        ["src/ops", "src/sequence", "src/spatial", "src/tensor/bytes.rs", "src/tensor/create.rs", "src/tensor/read.rs"];
    // These take and give no elements, or the shared generator calls them.
    let not_ops = [
        "activation",
        "apply",
        "blocks",
        "ceil_mode",
        "concrete",
        "count_include_pad",
        "finish",
        "from_parts",
        "groups",
        "indices",
        "longest",
        "longest_first",
        "name",
        "offsets",
        "output_size",
        "over_rows",
        "ranges",
        "size_at_t",
        "span",
        "spans",
        "sums",
        "with_data_unchecked",
        "within",
    ];
    assert_all_called(env!("CARGO_MANIFEST_DIR"), &sources, "tests/ops/any_input", &not_ops);
}

/// The position of the first NaN, or else of the first of the largest elements.
fn first_largest(line: &[f64]) -> usize {
    assert!(!line.is_empty(), "the op took the largest of nothing");
    let wins = |best: usize, at: usize| !line[best].is_nan() && (line[at].is_nan() || line[at] > line[best]);
    (0..line.len()).fold(0, |best, at| if wins(best, at) { at } else { best })
}

fn largest(line: &[f64]) -> f64 {
    line[first_largest(line)]
}

fn log_softmax(line: &[f64]) -> Vec<f64> {
    let top = line.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = line.iter().map(|x| (x - top).exp()).sum();
    line.iter().map(|x| x - top - total.ln()).collect()
}

fn softmax(line: &[f64]) -> Vec<f64> {
    log_softmax(line).into_iter().map(f64::exp).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn relu(x: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}
