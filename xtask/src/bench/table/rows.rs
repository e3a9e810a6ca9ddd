//! The best time of each library on each workload.

use std::path::Path;

use serde::Deserialize;
use sinew_ops_core::{Error, Result};

use crate::bench::{Workload, workloads};

#[derive(Deserialize)]
struct Line {
    name: String,
    by: String,
    seconds: f64,
}

struct Lines(Vec<Line>);

impl Lines {
    fn read(path: &Path) -> Result<Self> {
        let line = |(index, text): (usize, &str)| {
            let place = format!("{}, line {}", path.display(), index + 1);
            match serde_json::from_str::<Line>(text) {
                Ok(line) if line.seconds > 0.0 => Ok(line),
                Ok(line) => {
                    Err(Error::invalid(format_args!("{place}: expected a positive time, got {}", line.seconds)))
                }
                Err(error) => Err(Error::invalid(format_args!("{place}: {error}"))),
            }
        };
        let text = super::read(path)?;
        text.lines().enumerate().filter(|(_, text)| !text.trim().is_empty()).map(line).collect::<Result<_>>().map(Self)
    }

    /// The fastest line of a workload: `by` one library, or by any.
    fn best(&self, name: &str, by: Option<&str>) -> Option<&Line> {
        let lines = self.0.iter().filter(|line| line.name == name && by.is_none_or(|by| line.by == by));
        lines.min_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    fn seconds(&self, name: &str, by: &str) -> Option<f64> {
        self.best(name, Some(by)).map(|line| line.seconds)
    }

    fn ours(&self, name: &str) -> Option<Ours> {
        Some(Ours { seconds: self.seconds(name, "sinew")?, least: self.seconds(name, "limit") })
    }
}

/// sinew's time with one instruction set.
#[derive(Clone, Copy)]
pub(super) struct Ours {
    pub(super) seconds: f64,
    /// What the workload's cost would take at the processor's peak.
    pub(super) least: Option<f64>,
}

pub(super) struct Row {
    pub(super) workload: &'static Workload,
    pub(super) target: f64,
    pub(super) widest: Ours,
    pub(super) avx2: Option<Ours>,
    /// The fastest Python library, and its time.
    pub(super) peer: (String, f64),
    pub(super) candle: Option<f64>,
    pub(super) burn: Option<f64>,
}

impl Row {
    pub(super) fn speed_up(&self) -> f64 {
        self.peer.1 / self.widest.seconds
    }

    /// Over the faster of candle and burn.
    pub(super) fn rust_speed_up(&self) -> Option<f64> {
        self.candle.into_iter().chain(self.burn).reduce(f64::min).map(|seconds| seconds / self.widest.seconds)
    }
}

/// The rows of the workloads that have a target, and the names of those that lack the times for one.
pub(super) fn read(folder: &Path) -> Result<(Vec<Row>, Vec<&'static str>)> {
    let file = |name: &str| Lines::read(&folder.join(format!("{name}.jsonl")));
    let (python, rust, widest, avx2) = (file("python")?, file("rust")?, file("sinew")?, file("sinew-avx2")?);
    let (mut rows, mut missing) = (Vec::new(), Vec::new());
    for workload in workloads() {
        let (name, Some(target)) = (workload.name, workload.target) else { continue };
        match widest.ours(name).zip(python.best(name, None)) {
            Some((widest, peer)) => rows.push(Row {
                workload,
                target,
                widest,
                avx2: avx2.ours(name),
                peer: (title(&peer.by).into(), peer.seconds),
                candle: rust.seconds(name, "candle"),
                burn: rust.seconds(name, "burn"),
            }),
            None => missing.push(name),
        }
    }
    Ok((rows, missing))
}

fn title(library: &str) -> &str {
    match library {
        "numpy" => "NumPy",
        "torch" => "PyTorch",
        "onnxruntime" => "ONNX Runtime",
        "thinc" => "Thinc",
        "jax" => "JAX",
        other => other,
    }
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);
    let middle = |at: usize| sorted.get(at).copied().unwrap_or(f64::NAN);
    (middle(sorted.len().saturating_sub(1) / 2) + middle(sorted.len() / 2)) / 2.0
}

pub(super) fn geometric_mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value.ln(), count + 1.0));
    (sum / count).exp()
}
