//! The frequencies of a decoder's rotary positions.

use std::f32::consts::TAU;

use sinew_registry::Result;
use sinew_registry::ops::rotary_frequencies;

use crate::folder::Settings;

/// For heads of this `width`, in a model with so many `positions`. The arithmetic is `f32`, as Python's is.
pub(super) fn frequencies(config: &Settings, width: usize, positions: usize) -> Result<Vec<f32>> {
    let rope = config.section(if config.has("rope_scaling") { "rope_scaling" } else { "rope_parameters" })?;
    for settings in [config, &rope] {
        if settings.get_or::<f64>("partial_rotary_factor", 1.0)? != 1.0 {
            return Err(settings.unimplemented("partial_rotary_factor", 1));
        }
    }
    for kind in ["full_attention", "sliding_attention"] {
        rope.expect(kind, ())?;
    }
    let holder = if rope.has("rope_theta") { &rope } else { config };
    let theta = if holder.has("rope_theta") { positive(holder, "rope_theta")? } else { 10_000.0 };
    let plain = rotary_frequencies(width, theta).into_iter();

    let key = if rope.has("rope_type") { "rope_type" } else { "type" };
    match &*rope.get_or::<String>(key, "default")? {
        "default" => Ok(plain.collect()),
        "linear" => {
            let factor = positive(&rope, "factor")? as f32;
            Ok(plain.map(|frequency| frequency / factor).collect())
        }
        "llama3" => {
            const TRAINED: &str = "original_max_position_embeddings";
            let trained = config.size(TRAINED, rope.size(TRAINED, positions)?)?;
            Ok(plain.map(llama3(&rope, trained as f32)?).collect())
        }
        _ => Err(rope.unimplemented(key, "default, linear or llama3")),
    }
}

/// Llama 3 slows the waves that are long beside the `trained` context, keeps the short ones, and blends those between.
fn llama3(rope: &Settings, trained: f32) -> Result<impl Fn(f32) -> f32> {
    let factor = positive(rope, "factor")? as f32;
    let low = positive(rope, "low_freq_factor")? as f32;
    let high = positive(rope, "high_freq_factor")? as f32;
    if high < low {
        return Err(rope.error("high_freq_factor", format_args!("expected at least `low_freq_factor`, {low}")));
    }
    Ok(move |frequency: f32| {
        let turns = trained / (TAU / frequency);
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / factor + kept * frequency
    })
}

fn positive(settings: &Settings, key: &str) -> Result<f64> {
    match settings.require::<f64>(key)? {
        number if number > 0.0 => Ok(number),
        number => Err(settings.error(key, format_args!("expected a positive number, got {number}"))),
    }
}
