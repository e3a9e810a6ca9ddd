//! The standard ops, through the public API.

mod any_input;
mod edge_cases;
mod epilogue;
mod errors;
mod half;
mod megengine_meaning;
mod memory;
mod numbers;
mod numpy_meaning;
mod random;
mod sequence_edge_cases;
mod sequence_table;
mod sequence_values;
mod table;
mod thinc_meaning;
mod transformer;
