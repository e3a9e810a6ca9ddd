//! One input times several narrow weights, as one op.

use std::fmt::Arguments;

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;
use sinew_ops_cpu::toolkit::activation::is_fused;
use smallvec::SmallVec;

use super::product::MAX_TERMS;
use super::{blocks, dynamic, half};
use crate::BlockWeight;
use crate::kernels::{self, Projection};

/// A weight of `[outputs, inputs]` that stays in fewer bits than its input has.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum NarrowWeight<'a> {
    /// As [`half_linear`](crate::half_linear) takes it.
    Half(&'a Tensor),
    /// As [`bf16_linear`](crate::bf16_linear) takes it.
    Bf16(&'a Tensor),
    /// As [`dynamic_linear`](crate::dynamic_linear) takes it.
    Rows(&'a Tensor),
    /// As [`block_linear`](crate::block_linear) takes it.
    Blocks(&'a BlockWeight),
}

/// `x · weightᵀ` and its epilogue, for each of several weights.
///
/// The results have the same bits as one at a time. But for neighbours of one variant `x` is rounded once, and with a few
/// rows the threads meet once. That counts when a language model projects a token to queries, keys and values.
pub fn narrow_linears(x: &Tensor, maps: &[(NarrowWeight<'_>, Epilogue<'_>)]) -> Result<Vec<Tensor>> {
    let mut runs = maps.chunk_by(|(a, _), (b, _)| a.format() == b.format());
    let mut results = runs.next().map_or(Ok(Vec::new()), |run| apply_alike(x, run))?;
    for run in runs {
        results.extend(apply_alike(x, run)?);
    }
    Ok(results)
}

/// The `maps` have one format, and there is at least one.
fn apply_alike(x: &Tensor, maps: &[(NarrowWeight<'_>, Epilogue<'_>)]) -> Result<Vec<Tensor>> {
    let mut op = NarrowLinears { format: maps[0].0.format(), maps: SmallVec::new() };
    let mut inputs = SmallVec::<[&Tensor; 8]>::from_slice(&[x]);
    for (weight, epilogue) in maps {
        let shape = match weight {
            NarrowWeight::Half(weight) | NarrowWeight::Bf16(weight) | NarrowWeight::Rows(weight) => {
                inputs.push(weight);
                None
            }
            NarrowWeight::Blocks(weight) => {
                inputs.extend([weight.values(), weight.scales()]);
                Some(weight.shape())
            }
        };
        inputs.extend(epilogue.terms());
        op.maps.push(Map { shape, steps: epilogue.steps() });
    }
    apply(&op, &inputs)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Half(DType),
    Bf16,
    Rows,
    Blocks,
}

impl NarrowWeight<'_> {
    fn format(self) -> Format {
        match self {
            Self::Half(weight) => Format::Half(weight.dtype()),
            Self::Bf16(_) => Format::Bf16,
            Self::Rows(_) => Format::Rows,
            Self::Blocks(_) => Format::Blocks,
        }
    }
}

/// Takes `x`, and then for each map the tensors of its weight and the terms of its epilogue.
#[derive(Clone, Debug, PartialEq)]
struct NarrowLinears {
    format: Format,
    maps: SmallVec<[Map; 3]>,
}

#[derive(Clone, Debug, PartialEq)]
struct Map {
    /// That of a weight in blocks, whose tensors are padded.
    shape: Option<[usize; 2]>,
    steps: Epilogue<'static, ()>,
}

/// What one map takes of the op's inputs.
struct Operands<'a, T> {
    shape: Option<[usize; 2]>,
    weight: &'a [&'a T],
    epilogue: Epilogue<'a, T>,
}

impl NarrowLinears {
    fn operands<'a, T>(&'a self, inputs: &'a [&'a T]) -> impl Iterator<Item = Operands<'a, T>> {
        let mut rest = &inputs[1..];
        self.maps.iter().map(move |Map { shape, steps }| {
            let (weight, later) = rest.split_at(if shape.is_some() { 2 } else { 1 });
            rest = &later[steps.terms().count()..];
            Operands { shape: *shape, weight, epilogue: steps.with_terms(later.iter().copied()) }
        })
    }

    /// The outputs of a map, if it takes rows like those of `x`.
    fn outputs(&self, x: &Meta, map: &Operands<'_, Meta>) -> Result<usize> {
        let (weight, width) = (map.weight[0], x.shape.last().copied().unwrap_or(0));
        let wrong_x = |expected: Arguments<'_>| Err(Error::argument(self.name(), "x", expected, x));
        let wrong_weight = |expected: Arguments<'_>| Err(Error::argument(self.name(), "weight", expected, weight));
        let is_like = weight.rank() == 2 && weight.shape[1] == width;
        match (self.format, map.shape) {
            (_, Some([_, inputs])) if inputs != width => wrong_x(format_args!("rows of {inputs} numbers")),
            (_, Some([outputs, _])) => Ok(outputs),
            (Format::Rows, _) if !(1..=MAX_TERMS).contains(&width) => {
                wrong_x(format_args!("rows of 1 to {MAX_TERMS} numbers"))
            }
            (Format::Rows, _) if !is_like || weight.dtype != DType::I8 => {
                wrong_weight(format_args!("i8[outputs, {width}]"))
            }
            (Format::Half(_) | Format::Bf16, _) if width == 0 => wrong_x(format_args!("rows of at least one number")),
            (Format::Half(_), _) if !is_like || !weight.dtype.is_half() => {
                wrong_weight(format_args!("bf16 or f16 of [outputs, {width}]"))
            }
            (Format::Bf16, _) if !is_like || weight.dtype != DType::BF16 => {
                wrong_weight(format_args!("bf16[outputs, {width}]"))
            }
            _ => Ok(weight.shape[0]),
        }
    }

    /// The result of a map, if its weight and the terms of its epilogue suit `x`.
    fn result(&self, x: &Meta, map: &Operands<'_, Meta>) -> Result<Meta> {
        let outputs = self.outputs(x, map)?;
        let result = x.with_shape(x.shape.with(x.rank() - 1, outputs));
        let vector = x.with_shape([outputs]);
        let Epilogue { scale, bias, residual, .. } = map.epilogue;
        for (argument, term, like) in
            [("scale", scale, &vector), ("bias", bias, &vector), ("residual", residual, &result)]
        {
            term.map_or(Ok(()), |term| term.expect_like(self.name(), argument, like))?;
        }
        Ok(result)
    }
}

impl Primitive for NarrowLinears {
    fn name(&self) -> &'static str {
        match self.format {
            Format::Half(_) => "half_linear",
            Format::Bf16 => "bf16_linear",
            Format::Rows => "dynamic_linear",
            Format::Blocks => "block_linear",
        }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let x = inputs[0];
        x.expect_float(self.name(), "x")?;
        self.operands(inputs).map(|map| self.result(x, &map)).collect()
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let x = inputs[0];
        if !x.device().is::<Cpu>() || x.dtype() != DType::F32 || outputs.iter().any(Meta::is_empty) {
            return Ok(None);
        }
        let mut projections = SmallVec::<[_; 3]>::new();
        for (Operands { weight, epilogue, .. }, output) in self.operands(inputs).zip(outputs) {
            // An activation that kernels don't compute follows them.
            let epilogue = if is_fused(epilogue.activation) { epilogue } else { epilogue.relu(false) };
            projections.push(Projection::new(
                if self.format == Format::Rows { &[] } else { weight },
                epilogue,
                output,
            )?);
        }
        let mut results = match self.format {
            Format::Half(dtype) => kernels::half_linears(x, dtype, &projections)?,
            Format::Bf16 => kernels::bf16_linears(x, &projections)?,
            Format::Blocks => kernels::block_linears(x, &projections)?,
            Format::Rows => {
                let weights: SmallVec<[_; 3]> = self.operands(inputs).map(|map| map.weight[0]).collect();
                kernels::dynamic_linears(x, &weights, &projections)?
            }
        };
        for (y, map) in results.iter_mut().zip(&self.maps).filter(|(_, map)| !is_fused(map.steps.activation)) {
            *y = map.steps.activation.apply(y)?;
        }
        Ok(Some(results))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = match self.format {
            Format::Half(_) => inputs[0].clone(),
            Format::Bf16 => half::rounded(inputs[0])?,
            Format::Rows => dynamic::rounded(inputs[0])?,
            Format::Blocks => blocks::rounded(inputs[0])?,
        };
        let project = |map: Operands<'_, Tensor>| {
            let mut weight = map.weight[0].clone();
            if let Some(shape) = map.shape {
                // A decomposition is given its half-precision inputs in `f32`.
                weight = BlockWeight::from_parts(weight, map.weight[1].cast(DType::BF16)?, shape)?.dequantize()?;
            }
            x.linear_with(&weight.cast(x.dtype())?, map.epilogue)
        };
        self.operands(inputs).map(project).collect()
    }

    /// A mapped `x` is only more rows. Anything else is left to the decomposition.
    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        if mapped[1..].contains(&true) || self.maps.iter().any(|map| map.steps.residual.is_some()) {
            return Err(Error::unsupported(self.name(), "batching rule"));
        }
        apply(self, inputs)
    }
}
