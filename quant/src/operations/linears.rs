//! One input times several narrow weights, as one op.

use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Result, Tensor};
use smallvec::SmallVec;

use super::blocks::rounded;
use super::narrow;
use crate::{Bits, BlockWeight, kernels};

/// A weight of `[outputs, inputs]` that stays in fewer bits than its input has.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum NarrowWeight<'a> {
    /// As [`half_linear`](crate::half_linear) takes it.
    Half(&'a Tensor),
    /// As [`block_linear`](crate::block_linear) takes it.
    Blocks(&'a BlockWeight),
}

/// [`half_linear`](crate::half_linear) or [`block_linear`](crate::block_linear) of `x` with each weight and its epilogue.
///
/// The results have the same bits as one at a time. But `x` is rounded once, and for a few rows the threads meet once,
/// which counts when a language model projects one token to its queries, keys and values.
pub fn narrow_linears(x: &Tensor, maps: &[(NarrowWeight<'_>, Epilogue<'_>)]) -> Result<Vec<Tensor>> {
    let Some((first, _)) = maps.first() else { return Ok(Vec::new()) };
    if maps.iter().any(|(weight, _)| weight.format() != first.format()) {
        return maps.iter().map(|&map| Ok(narrow_linears(x, &[map])?.remove(0))).collect();
    }
    let mut op = NarrowLinears { format: first.format(), maps: SmallVec::new() };
    let mut inputs = SmallVec::<[&Tensor; 8]>::from_slice(&[x]);
    for (weight, epilogue) in maps {
        let shape = match weight {
            NarrowWeight::Half(weight) => {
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
    Blocks(Bits),
}

impl NarrowWeight<'_> {
    fn format(self) -> Format {
        match self {
            Self::Half(weight) => Format::Half(weight.dtype()),
            Self::Blocks(weight) => Format::Blocks(weight.bits()),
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
        let (name, weight) = (self.name(), map.weight[0]);
        match (map.shape, x.shape.last()) {
            (Some([outputs, inputs]), Some(&width)) if inputs == width => Ok(outputs),
            (Some([_, inputs]), _) => Err(Error::argument(name, "x", format_args!("rows of {inputs} numbers"), x)),
            (None, None | Some(0)) => Err(Error::argument(name, "x", "rows of at least one number", x)),
            (None, Some(&width)) => match weight.shape[..] {
                [outputs, inputs] if inputs == width && weight.dtype.is_half() => Ok(outputs),
                _ => Err(Error::argument(name, "weight", format_args!("bf16 or f16 of [outputs, {width}]"), weight)),
            },
        }
    }
}

impl Primitive for NarrowLinears {
    fn name(&self) -> &'static str {
        match self.format {
            Format::Half(_) => "half_linear",
            Format::Blocks(_) => "block_linear",
        }
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let x = inputs[0];
        x.expect_float(self.name(), "x")?;
        self.operands(inputs).map(|map| narrow::infer(self.name(), x, self.outputs(x, &map)?, map.epilogue)).collect()
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let x = inputs[0];
        if !narrow::has_kernel(x) || outputs.iter().any(Meta::is_empty) {
            return Ok(None);
        }
        let maps = self.operands(inputs).zip(outputs);
        let projections = maps.map(|(map, output)| narrow::projection(map.weight, map.epilogue, output));
        let projections = projections.collect::<Result<SmallVec<[_; 3]>>>()?;
        let mut results = match self.format {
            Format::Half(dtype) => kernels::half_linears(x, dtype, &projections)?,
            Format::Blocks(bits) => kernels::block_linears(x, bits, &projections)?,
        };
        for (y, map) in results.iter_mut().zip(&self.maps) {
            narrow::finish(y, map.steps.activation)?;
        }
        Ok(Some(results))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let x = if matches!(self.format, Format::Blocks(_)) { rounded(inputs[0])? } else { inputs[0].clone() };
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

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        narrow::batch(self, self.maps.iter().any(|map| map.steps.residual.is_some()), inputs, mapped)
    }
}
