//! Graphs that are written here. `xtask/onnx_cases.py` runs the standard's own cases for each op.

mod bad_input;
mod build;
mod export;
mod fusion;
mod graphs;
#[allow(dead_code)]
#[path = "../../src/proto.rs"]
mod proto;
mod training;
