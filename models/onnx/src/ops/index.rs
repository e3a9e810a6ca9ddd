//! Reading and writing at given positions. A negative one counts from the end.

use std::collections::HashMap;

use sinew_layers::cpu;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::shape::as_matrix;
use super::{Op, along, axis_in, many, one, product, size, unary, vector};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("Gather", 2, gather),
    ("GatherElements", 2, gather_elements),
    ("GatherND", 2, gather_nd),
    ("Scatter", 3, scatter_elements),
    ("ScatterElements", 3, scatter_elements),
    ("ScatterND", 3, scatter_nd),
    ("NonZero", 1, |_| unary(non_zero)),
    ("Compress", 2, compress),
    ("OneHot", 3, one_hot),
    ("TopK", 2, top_k),
];

/// Positions as they count from the start. One that is out of range stays so.
fn from_start(index: &Tensor, size: usize) -> Result<Tensor> {
    formula!(|at, size| (at.lt(0.0) & at.ge(-size)).select(at + size, at); &index.cast(DType::I64)?, size)
}

fn gather(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 0)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        let index = inputs.item(1)?.tensor()?;
        if index.rank() == 0 && index.tracer().is_none() && index.device() == cpu() {
            return x.at(axis, isize::try_from(inputs.int(1)?).unwrap_or(isize::MAX));
        }
        x.take(&from_start(&inputs.get(1)?, x.shape()[axis])?, axis)
    })
}

fn gather_elements(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 0)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        x.gather(&from_start(&inputs.get(1)?, x.shape()[axis])?, axis)
    })
}

/// The row-major position in `shape` of the coordinates along the last axis of `index`. It is negative for those that
/// are out of range.
fn flat_positions(index: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let mut flat = Tensor::zeros(&index.shape()[..index.rank() - 1], DType::I64, index.device())?;
    for (nth, &size) in shape.iter().enumerate() {
        let at = from_start(&index.at(-1, nth)?, size)?;
        flat = formula!(|flat, at, size| (at.lt(0.0) | at.ge(size)).select(-1.0, flat * size + at); &flat, &at, size)?;
    }
    Ok(flat)
}

/// The sizes of the axes of `x` that the coordinates in `index` are about, after the first `skipped`.
fn indexed_sizes<'a>(x: &'a Tensor, index: &Tensor, skipped: usize) -> Result<&'a [usize]> {
    let count = index.size(-1)?;
    let sizes = x.shape().get(skipped..).and_then(|rest| rest.get(..count));
    let sizes = sizes.filter(|_| skipped < index.rank() && x.shape()[..skipped] == index.shape()[..skipped]);
    sizes.ok_or_else(|| Error::invalid(format!("indices {:?} do not fit data {:?}", index.shape(), x.shape())))
}

fn gather_nd(attributes: &Attributes) -> Result<Kernel> {
    let batch_axes = size("batch_dims", attributes.int_or("batch_dims", 0)?)?;
    one(move |inputs| {
        let (x, index) = (inputs.get(0)?, inputs.get(1)?);
        let indexed = indexed_sizes(&x, &index, batch_axes)?;
        let within = flat_positions(&index, indexed)?;
        let batches = Tensor::iota(product(&x.shape()[..batch_axes]), x.device())?;
        let starts = batches.mul(product(indexed))?.unsqueeze(1)?;
        let rows = formula!(|at, start| at.lt(0.0).select(at, at + start); &as_matrix(&within, batch_axes)?, &starts)?;
        let end = batch_axes + indexed.len();
        as_matrix(&x, end)?.take(&rows, 0)?.reshape([within.shape(), &x.shape()[end..]].concat())
    })
}

/// How an update meets the value that is there.
#[derive(Clone, Copy)]
enum Reduction {
    Replace,
    Add,
    Other(fn(&Tensor, &Tensor) -> Result<Tensor>),
}

const REDUCTIONS: &[(&str, Reduction)] = &[
    ("none", Reduction::Replace),
    ("add", Reduction::Add),
    ("mul", Reduction::Other(|x, y| x.mul(y))),
    ("max", Reduction::Other(|x, y| x.maximum(y))),
    ("min", Reduction::Other(|x, y| x.minimum(y))),
];

/// Puts row `i` of `updates` into row `rows[i]` of the matrix `x`.
fn update_rows(x: &Tensor, rows: &Tensor, updates: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let replace =
        |x: &Tensor, rows: &Tensor, new: &Tensor| x.scatter(&rows.unsqueeze(1)?.broadcast_to(new.shape())?, new, 0);
    let join = match reduction {
        Reduction::Replace => return replace(x, rows, updates),
        Reduction::Add => return x.index_add(rows, updates, 0),
        Reduction::Other(join) => join,
    };
    let mut x = x.clone();
    for round in rounds(&rows.concrete("scatter")?.to_vec()?) {
        let round = vector(round, x.device())?;
        let rows = rows.take(&round, 0)?;
        x = replace(&x, &rows, &join(&x.take(&rows, 0)?, &updates.take(&round, 0)?)?)?;
    }
    Ok(x)
}

/// The numbers of the updates, in groups in each of which no row repeats.
fn rounds(rows: &[i64]) -> Vec<Vec<i64>> {
    let mut seen = HashMap::new();
    let mut rounds: Vec<Vec<i64>> = Vec::new();
    for (number, row) in (0..).zip(rows) {
        let round = *seen.entry(row).and_modify(|times| *times += 1).or_insert(0);
        rounds.resize(rounds.len().max(round + 1), Vec::new());
        rounds[round].push(number);
    }
    rounds
}

fn scatter_elements(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 0)?;
    let reduction = attributes.choice("reduction", REDUCTIONS)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        let index = from_start(&inputs.get(1)?, x.shape()[axis])?;
        let positions = Tensor::iota(x.len(), x.device())?.reshape(x.shape())?.gather(&index, axis)?;
        let updates = inputs.get(2)?.reshape([index.len(), 1])?;
        update_rows(&x.reshape([x.len(), 1])?, &positions.flatten(0, -1)?, &updates, reduction)?.reshape(x.shape())
    })
}

fn scatter_nd(attributes: &Attributes) -> Result<Kernel> {
    let reduction = attributes.choice("reduction", REDUCTIONS)?;
    one(move |inputs| {
        let (x, index) = (inputs.get(0)?, inputs.get(1)?);
        let indexed = indexed_sizes(&x, &index, 0)?;
        let rows = flat_positions(&index, indexed)?.flatten(0, -1)?;
        let matrix = as_matrix(&x, indexed.len())?;
        let updates = inputs.get(2)?.reshape([rows.len(), matrix.shape()[1]])?;
        update_rows(&matrix, &rows, &updates, reduction)?.reshape(x.shape())
    })
}

/// The row-major positions of the elements that are not zero.
fn true_positions(x: &Tensor) -> Result<Tensor> {
    let mask = x.cast(DType::Bool)?;
    Ok(mask.cond_take(&mask)?.1)
}

fn non_zero(x: &Tensor) -> Result<Tensor> {
    let positions = true_positions(x)?;
    if x.rank() == 0 {
        return Tensor::zeros([0, positions.len()], DType::I64, x.device());
    }
    let coordinate = |axis: usize| positions.floor_div(product(&x.shape()[axis + 1..]))?.remainder(x.shape()[axis]);
    Tensor::stack(&(0..x.rank()).map(coordinate).collect::<Result<Vec<_>>>()?, 0)
}

fn compress(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int("axis")?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let positions = true_positions(&inputs.get(1)?)?;
        match axis {
            Some(axis) => x.take(&positions, axis_in(axis, x.rank())?),
            None => x.flatten(0, -1)?.take(&positions, 0),
        }
    })
}

fn one_hot(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", -1)?;
    one(move |inputs| {
        let depth = size("depth", inputs.int(1)?)?;
        let index = from_start(&inputs.get(0)?, depth)?;
        let axis = axis_in(axis, index.rank() + 1)?;
        let classes = along(&Tensor::iota(depth, index.device())?, axis, index.rank() + 1)?;
        let values = inputs.get(2)?;
        index.unsqueeze(axis)?.eq(&classes)?.select(&values.at(0, 1)?, &values.at(0, 0)?)
    })
}

fn top_k(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(&["sorted"]);
    let axis = attributes.int_or("axis", -1)?;
    let wants_largest = attributes.flag("largest", true)?;
    let count = attributes.int("k")?;
    many(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(axis, x.rank())?;
        let count = size("k", count.map_or_else(|| inputs.int(1), Ok)?)?;
        let positions =
            if wants_largest { x.top_k(count, axis)?.1 } else { x.argsort(axis)?.narrow(axis, 0, count)? };
        Ok(vec![x.gather(&positions, axis)?, positions])
    })
}
