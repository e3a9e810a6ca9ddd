//! Reading a shape, and seeing the same elements in another.

use sinew_layers::cpu;
use sinew_ops_core::extend::broadcast_shapes;
use sinew_ops_core::{Error, Result, Tensor};

use super::{Op, axes_in, axis_in, one, product, sizes, vector};
use crate::attributes::{Attributes, missing};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("Shape", 1, shape),
    ("Size", 1, |_| one(|inputs| Tensor::new(inputs.get(0)?.len() as i64, cpu()))),
    ("Reshape", 2, reshape),
    ("Flatten", 1, flatten),
    ("Squeeze", 2, squeeze),
    ("Unsqueeze", 2, unsqueeze),
    ("Transpose", 1, transpose),
    ("Expand", 2, |_| one(expand)),
];

fn shape(attributes: &Attributes) -> Result<Kernel> {
    let start = attributes.int_or("start", 0)?;
    let end = attributes.int_or("end", i64::MAX)?;
    one(move |inputs| {
        let shape = inputs.item(0)?.tensor()?.shape();
        let rank = shape.len() as i64;
        let locate = |bound: i64| (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize;
        let part = shape.get(locate(start)..locate(end)).unwrap_or(&[]);
        vector(part.iter().map(|&size| size as i64).collect(), cpu())
    })
}

fn reshape(attributes: &Attributes) -> Result<Kernel> {
    let zero_copies = !attributes.flag("allowzero", false)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let resolve = |(axis, size): (usize, i64)| match size {
            0 if zero_copies => x.size(axis).map(|size| size as isize),
            _ => Ok(isize::try_from(size).unwrap_or(isize::MAX)),
        };
        x.reshape(inputs.ints(1)?.into_iter().enumerate().map(resolve).collect::<Result<Vec<_>>>()?)
    })
}

/// The axes before `axis` as rows, and the others as columns.
pub(super) fn as_matrix(x: &Tensor, axis: usize) -> Result<Tensor> {
    let (rows, columns) = x.shape().split_at(axis);
    x.reshape([product(rows), product(columns)])
}

fn flatten(attributes: &Attributes) -> Result<Kernel> {
    let axis = attributes.int_or("axis", 1)?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        as_matrix(&x, axis_in(axis, x.rank() + usize::from(axis >= 0))?)
    })
}

fn squeeze(attributes: &Attributes) -> Result<Kernel> {
    let axes = attributes.ints("axes")?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        match inputs.ints_or(1, &axes)? {
            Some(axes) if !axes.is_empty() => x.squeeze(axes_in(&axes, x.rank())?),
            _ => x.squeeze(..),
        }
    })
}

fn unsqueeze(attributes: &Attributes) -> Result<Kernel> {
    let axes = attributes.ints("axes")?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let given = inputs.ints_or(1, &axes)?.ok_or_else(|| missing("axes"))?;
        let mut axes = axes_in(&given, x.rank() + given.len())?;
        axes.sort_unstable();
        if axes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid(format!("the axes {given:?} repeat")));
        }
        let mut shape = x.shape().to_vec();
        axes.into_iter().for_each(|axis| shape.insert(axis, 1));
        x.reshape(shape)
    })
}

fn transpose(attributes: &Attributes) -> Result<Kernel> {
    let order = attributes.ints("perm")?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        match &order {
            Some(order) => x.permute(axes_in(order, x.rank())?),
            None => x.permute((0..x.rank()).rev().collect::<Vec<_>>()),
        }
    })
}

fn expand(inputs: &Inputs) -> Result<Tensor> {
    let x = inputs.get(0)?;
    let wanted = sizes("shape", &inputs.ints(1)?)?;
    let shape = broadcast_shapes(x.shape(), &wanted);
    x.broadcast_to(shape.ok_or_else(|| Error::invalid(format!("{:?} does not broadcast with {wanted:?}", x.shape())))?)
}
