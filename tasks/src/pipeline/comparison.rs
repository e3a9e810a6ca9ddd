//! An f32 model beside its int8 form.

use std::fmt::{self, Display};
use std::time::Instant;

use serde::Serialize;
use sinew_data::Example;
use sinew_registry::prelude::*;
use sinew_registry::quant::float_layers;

use super::Network;
use crate::output::as_matrix;

/// The first batch is timed this often, and the best counts: the first runs pack weights, and other programs interfere.
const TIMINGS: usize = 7;

/// The size and speed of a model and its int8 form, and how well they agree. It prints as `sinew quantize` does, and
/// serializes as `sinew quantize --json` does.
#[derive(Debug, Serialize)]
pub struct Comparison {
    f32: Cost,
    int8: Cost,
    examples: usize,
    /// Whether calibration saw none of the examples.
    held_out: bool,
    #[serde(flatten)]
    agreement: Agreement,
    float_layers: Vec<FloatLayer>,
}

#[derive(Debug, Serialize)]
struct Cost {
    bytes: usize,
    seconds_per_example: f64,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Agreement {
    /// Logits of unrelated inputs are alike in their mean, so it is taken out before the cosine.
    Classes { same_top_class: usize, count: usize, mean_centred_cosine: f64, worst_centred_cosine: f64 },
    /// The root mean square of the difference, over that of the f32 outputs.
    Numbers { relative_error: f64 },
}

#[derive(Debug, Serialize)]
struct FloatLayer {
    path: String,
    name: String,
}

impl Comparison {
    pub(super) fn measure([float, int8]: [&Network; 2], examples: &[&Example], held_out: bool) -> Result<Self> {
        let want = scores(float, examples)?;
        let got = scores(int8, examples)?;
        let float_layer = |(path, layer): (String, &Model)| FloatLayer { path, name: layer.name().into() };
        Ok(Self {
            f32: cost(float, examples)?,
            int8: cost(int8, examples)?,
            examples: examples.len(),
            held_out,
            agreement: if float.classes.len() > 1 { classes(&got, &want)? } else { numbers(&got, &want)? },
            float_layers: float_layers(&int8.saved.model).map(float_layer).collect(),
        })
    }
}

/// The model's scores for each row, word or image.
fn scores(network: &Network, examples: &[&Example]) -> Result<Tensor> {
    let of_batch = |batch| as_matrix(&network.run(network.inputs(batch)?)?.value)?.to_device(cpu());
    let scores = examples.chunks(network.task.batch_size()).map(of_batch).collect::<Result<Vec<_>>>()?;
    Tensor::concat(&scores, 0)?.cast(DType::F64)
}

fn cost(network: &Network, examples: &[&Example]) -> Result<Cost> {
    let batch = &examples[..examples.len().min(network.task.batch_size())];
    let x = network.inputs(batch)?;
    let mut seconds = f64::INFINITY;
    for _ in 0..TIMINGS {
        let start = Instant::now();
        network.run(x.clone())?;
        network.saved.model.device().synchronize()?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    Ok(Cost { bytes: network.saved.model.to_bytes()?.len(), seconds_per_example: seconds / batch.len() as f64 })
}

fn classes(got: &Tensor, want: &Tensor) -> Result<Agreement> {
    let same = got.argmax(1)?.eq(&want.argmax(1)?)?.to_vec::<bool>()?;
    let (got, want) = (got.sub(&got.mean(Keep(1))?)?, want.sub(&want.mean(Keep(1))?)?);
    let lengths = got.square()?.sum(1)?.mul(&want.square()?.sum(1)?)?.sqrt()?;
    let cosines = got.mul(&want)?.sum(1)?.div(&lengths.maximum(f64::MIN_POSITIVE)?)?;
    Ok(Agreement::Classes {
        same_top_class: same.iter().filter(|&&same| same).count(),
        count: same.len(),
        mean_centred_cosine: cosines.mean(..)?.item()?,
        worst_centred_cosine: cosines.min(..)?.item()?,
    })
}

fn numbers(got: &Tensor, want: &Tensor) -> Result<Agreement> {
    let size = |x: &Tensor| x.square()?.sum(..)?.sqrt()?.item::<f64>();
    Ok(Agreement::Numbers { relative_error: size(&got.sub(want)?)? / size(want)?.max(f64::MIN_POSITIVE) })
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = [self.f32.bytes, self.int8.bytes].map(|bytes| bytes as f64);
        let seconds = [self.f32.seconds_per_example, self.int8.seconds_per_example];
        let [size, int8_size] = bytes.map(|bytes| in_units(bytes, ["B", "kB", "MB", "GB"]));
        let [time, int8_time] = seconds.map(|seconds| in_units(seconds * 1e9, ["ns", "µs", "ms", "s"]));
        writeln!(f, "{:16} {:>9} {:>9}", "", "f32", "int8")?;
        writeln!(f, "{:16} {size:>9} {int8_size:>9}   {:.0}% of the size", "size", 100.0 * bytes[1] / bytes[0])?;
        writeln!(
            f,
            "{:16} {time:>9} {int8_time:>9}   {:.1} times the speed",
            "time per example",
            seconds[0] / seconds[1]
        )?;

        let which = if self.held_out { "that calibration did not see" } else { "that it was calibrated on" };
        writeln!(f, "\nagreement on {} examples {which}:", self.examples)?;
        match self.agreement {
            Agreement::Classes { same_top_class: same, count, mean_centred_cosine, worst_centred_cosine } => {
                writeln!(f, "  same top class  {:.2}% ({same} of {count})", 100.0 * same as f64 / count as f64)?;
                writeln!(
                    f,
                    "  centred cosine  {mean_centred_cosine:.4} on average, {worst_centred_cosine:.4} at worst"
                )?;
            }
            Agreement::Numbers { relative_error } => writeln!(f, "  outputs differ by {:.2}%", 100.0 * relative_error)?,
        }
        if self.float_layers.is_empty() {
            return writeln!(f, "\nall layers with weights are int8");
        }
        writeln!(f, "\nlayers whose weights stay f32:")?;
        self.float_layers.iter().try_for_each(|FloatLayer { path, name }| writeln!(f, "  {name} at {path}"))
    }
}

/// `value` in the largest of `units`, each a thousand of the one before, that it reaches.
fn in_units(value: f64, units: [&str; 4]) -> String {
    let step = (1..4).take_while(|&step| value >= 1000f64.powi(step)).last().unwrap_or(0);
    format!("{:.1} {}", value / 1000f64.powi(step), units[step as usize])
}
