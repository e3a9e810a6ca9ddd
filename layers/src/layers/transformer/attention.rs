//! Multi-head attention.

use sinew_ops_core::{AttentionOptions, Lengths, Tensor, rotary_frequencies};

use super::{infer_width, init_projections, map_steps, run};
use crate::layers::{DROPOUT_RATE, dropout_rate, expect_input_width};
use crate::setting::Setting;
use crate::{Error, Init, Layer, Model, Pass, Result, Value};

pub(super) const SETTINGS: &[Setting] = &[
    Setting::of::<usize>("heads"),
    Setting::of::<Option<usize>>("key_heads"),
    Setting::of::<Option<usize>>("head_width"),
    Setting::of::<bool>("causal"),
    Setting::of::<Option<usize>>("window"),
    Setting::of::<Option<f64>>("rotary_base"),
    Setting::of::<bool>("cross"),
    DROPOUT_RATE,
];

pub(crate) struct MultiHeadAttention;

impl Layer for MultiHeadAttention {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        map_steps(x, pass, |x, pass| {
            if expect_input_width(x, pass)?.rank() < 2 {
                return Err(Error::invalid(format!("expected shape […, time, width], got {:?}", x.shape())));
            }
            let heads = if pass.attr("cross")? { attend_to_memory(x, pass)? } else { attend_to_self(x, pass)? };
            run(pass, ["output"], &heads.flatten(-2, -1)?)
        })
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let width = infer_width(model, init)?;
        self.check(model)?;
        let source = if model.attr("cross")? { init.memory_width().or(model.maybe_dim("nM")) } else { None };
        let source = source.unwrap_or(width);
        model.infer_dim("nM", Some(source))?;
        let head_width = head_width(model)?;
        let queries = head_width.saturating_mul(model.attr("heads")?);
        let keys = head_width.saturating_mul(key_heads(model)?);
        init_projections(model, init, [[width, queries], [source, keys], [source, keys], [queries, width]])
    }

    fn check(&self, model: &Model) -> Result<()> {
        let refuse =
            |name, expected: &str, got: &dyn std::fmt::Debug| Err(Error::argument(model.name(), name, expected, got));
        let (heads, key_heads) = (model.attr::<usize>("heads")?, key_heads(model)?);
        if heads == 0 {
            return refuse("heads", "at least 1", &heads);
        }
        if heads.checked_rem(key_heads) != Some(0) {
            return refuse("key_heads", &format!("a divisor of the {heads} heads"), &key_heads);
        }
        let base = model.attr::<Option<f64>>("rotary_base")?;
        if let Some(base) = base.filter(|base| !(base.is_finite() && *base > 0.0)) {
            return refuse("rotary_base", "a positive number", &base);
        }
        let has_order = base.is_some() || model.attr("causal")? || model.attr::<Option<usize>>("window")?.is_some();
        if has_order && model.attr("cross")? {
            return refuse("cross", "false, since `causal`, `window` and `rotary_base` order one sequence", &true);
        }
        if model.maybe_dim("nI").is_some() {
            let width = head_width(model)?;
            if width == 0 || (base.is_some() && width % 2 == 1) {
                return refuse("head_width", "at least 1, and even for rotary positions", &width);
            }
        }
        dropout_rate(model).map(drop)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        true
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

fn key_heads(model: &Model) -> Result<usize> {
    model.attr::<Option<usize>>("key_heads")?.map_or_else(|| model.attr("heads"), Ok)
}

fn head_width(model: &Model) -> Result<usize> {
    if let Some(width) = model.attr("head_width")? {
        return Ok(width);
    }
    let (width, heads) = (model.dim("nI")?, model.attr::<usize>("heads")?);
    match width.checked_rem(heads) {
        Some(0) => Ok(width / heads),
        _ => Err(Error::argument(model.name(), "heads", format_args!("a divisor of the width, {width}"), heads)),
    }
}

/// The projection `name` of `x`, cut into heads.
fn project(pass: &Pass, name: &str, x: &Tensor) -> Result<Tensor> {
    let model = pass.model();
    let heads = if name == "query" { pass.attr("heads")? } else { key_heads(model)? };
    let y = run(pass, [name], x)?;
    y.reshape([&y.shape()[..y.rank().saturating_sub(1)], &[heads, head_width(model)?]].concat())
}

/// Options that hold the layer's dropout, if it is being trained.
fn with_dropout(pass: &Pass) -> Result<AttentionOptions> {
    let (options, rate) = (AttentionOptions::new(), dropout_rate(pass.model())?);
    Ok(if rate > 0.0 && pass.is_training() { options.dropout(rate, &pass.key()?) } else { options })
}

/// The sequences that the rows of `x` form, if it has been joined from any.
fn lengths(x: &Tensor, pass: &Pass) -> Result<Option<Lengths>> {
    let Some(batch) = pass.sequences(x)? else { return Ok(None) };
    if x.rank() != 2 {
        return Err(Error::invalid(format!("expected sequences of rows, [steps, width], got {:?}", x.shape())));
    }
    Ok(Some(batch.into_parts().1))
}

fn attend_to_self(x: &Tensor, pass: &Pass) -> Result<Tensor> {
    let lengths = lengths(x, pass)?.filter(|lengths| lengths.len() > 1);
    let mut options = with_dropout(pass)?.causal(pass.attr("causal")?).window(pass.attr::<Option<usize>>("window")?);
    if let Some(mask) = &pass.context().mask {
        if lengths.is_some() {
            return Err(Error::invalid("a mask needs one sequence or a dense batch, not a ragged one"));
        }
        options = options.mask(&for_all_heads(mask, x)?);
    }

    let (mut queries, mut keys) = (project(pass, "query", x)?, project(pass, "key", x)?);
    if let Some(base) = pass.attr("rotary_base")? {
        let positions = match &lengths {
            Some(lengths) => pass.positions(lengths)?,
            None => pass.positions(&Lengths::new([x.size(-2)?])?)?,
        };
        let frequencies = rotary_frequencies(queries.size(-1)?, base);
        queries = queries.rotary(&positions, &frequencies)?;
        keys = keys.rotary(&positions, &frequencies)?;
    }
    pass.attend([&queries, &keys, &project(pass, "value", x)?], lengths.as_ref(), options)
}

/// The context's mask as `[…, 1, queries or 1, keys]`. Its rank tells whether it has an axis of queries.
fn for_all_heads(mask: &Tensor, x: &Tensor) -> Result<Tensor> {
    match x.rank().checked_sub(mask.rank()) {
        Some(0) => mask.unsqueeze(-3),
        Some(1) => mask.unsqueeze(-2)?.unsqueeze(-3),
        _ => {
            let leading = &x.shape()[..x.rank() - 2];
            let expected = format!("[keys] or [queries, keys] after the input's leading axes {leading:?}");
            Err(Error::argument("attention", "mask", expected, mask.shape()))
        }
    }
}

fn attend_to_memory(x: &Tensor, pass: &Pass) -> Result<Tensor> {
    let Some(memory) = &pass.context().memory else {
        return Err(Error::invalid("cross attention needs a memory: give one with `Context::with_memory`"));
    };
    let (memory, memory_lengths) = match memory {
        Value::Array(memory) => (memory.clone(), None),
        _ => memory.to_ragged().map(|memory| (memory.data().clone(), Some(memory.lengths().clone())))?,
    };
    let of_memory =
        |name| pass.cached(name, &memory, |memory| project(&pass.over(memory_lengths.as_ref()), name, memory));
    let (queries, keys, values) = (project(pass, "query", x)?, of_memory("key")?, of_memory("value")?);
    let (options, lengths) = (with_dropout(pass)?, lengths(x, pass)?);
    if lengths.is_none() && memory_lengths.is_none() {
        return queries.attention(&keys, &values, &options);
    }
    // Beside a ragged batch, a dense one is a ragged one of equal lengths.
    let lengths = lengths.map_or_else(|| equal_lengths(&queries), Ok)?;
    let memory_lengths = memory_lengths.map_or_else(|| equal_lengths(&keys), Ok)?;
    let options = options.lengths(&lengths).key_lengths(&memory_lengths);
    let y = queries.flatten(0, -3)?.attention(&keys.flatten(0, -3)?, &values.flatten(0, -3)?, &options)?;
    y.reshape(queries.shape())
}

/// The lengths of the sequences in `[…, time, heads, width]`.
fn equal_lengths(x: &Tensor) -> Result<Lengths> {
    let time = x.size(-3)?;
    Lengths::new(vec![time; x.shape()[..x.rank() - 3].iter().product()])
}
