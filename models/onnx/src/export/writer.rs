//! Building a graph's messages.

use sinew_layers::cpu;
use sinew_ops_core::{DType, Result, Tensor};

use crate::proto::{self, Attribute};
use crate::{dtype, ops};

#[derive(Default)]
pub(super) struct Writer {
    pub(super) graph: proto::Graph,
}

impl Writer {
    /// Adds a node, and gives the name of its output.
    pub(super) fn node(&mut self, op: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let name = format!("{op}_{}", self.graph.node.len());
        let input = inputs.iter().map(|&input| input.into()).collect();
        let output = vec![name.clone()];
        self.graph.node.push(proto::Node { op_type: op.into(), input, output, attribute, ..Default::default() });
        name
    }

    /// A node without attributes.
    pub(super) fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.node(op, inputs, Vec::new())
    }

    /// Stores a tensor as an initializer, and gives its name.
    pub(super) fn weight(&mut self, name: String, tensor: &Tensor) -> Result<String> {
        self.graph.initializer.push(proto::Tensor { name: name.clone(), ..stored(tensor)? });
        Ok(name)
    }

    /// Stores a tensor that is never trained.
    pub(super) fn constant(&mut self, tensor: &Tensor) -> Result<String> {
        let value = Attribute { t: Some(stored(tensor)?.into()), ..attribute("value", Attribute::TENSOR) };
        Ok(self.node("Constant", &[], vec![value]))
    }

    /// An op on `x` and a number.
    pub(super) fn with_number(&mut self, op: &str, x: &str, number: f64) -> Result<String> {
        let number = self.constant(&Tensor::new(number as f32, cpu())?)?;
        Ok(self.op(op, &[x, &number]))
    }

    /// Gives each example of `x` this shape.
    pub(super) fn reshape(&mut self, x: &str, example: &[usize]) -> Result<String> {
        let sizes = std::iter::once(0).chain(example.iter().map(|&size| size as i64)).collect();
        let shape = self.constant(&ops::vector(sizes, cpu())?)?;
        Ok(self.op("Reshape", &[x, &shape]))
    }

    pub(super) fn cast(&mut self, x: &str, dtype: DType) -> Result<String> {
        Ok(self.node("Cast", &[x], vec![int("to", dtype::to_code(dtype)?.into())]))
    }
}

fn stored(tensor: &Tensor) -> Result<proto::Tensor> {
    Ok(proto::Tensor {
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: dtype::to_code(tensor.dtype())?,
        raw_data: Some(tensor.to_le_bytes()?.into()),
        ..Default::default()
    })
}

/// The declaration of a batch of examples of this shape.
pub(super) fn batch_of(name: &str, dtype: DType, example: &[usize]) -> Result<proto::ValueInfo> {
    let batch = proto::Dimension { dim_value: None, dim_param: "batch".into() };
    let sizes = example.iter().map(|&size| proto::Dimension { dim_value: Some(size as i64), ..Default::default() });
    let shape = proto::Shape { dim: std::iter::once(batch).chain(sizes).collect() };
    let tensor = proto::TensorType { elem_type: dtype::to_code(dtype)?, shape: Some(shape) };
    Ok(proto::ValueInfo { name: name.into(), kind: Some(proto::Type { tensor: Some(tensor), ..Default::default() }) })
}

fn attribute(name: &str, kind: i32) -> Attribute {
    Attribute { name: name.into(), kind, ..Default::default() }
}

pub(super) fn int(name: &str, value: i64) -> Attribute {
    Attribute { i: Some(value), ..attribute(name, Attribute::INT) }
}

pub(super) fn float(name: &str, value: f64) -> Attribute {
    Attribute { f: Some(value as f32), ..attribute(name, Attribute::FLOAT) }
}

pub(super) fn sizes(name: &str, values: &[usize]) -> Attribute {
    Attribute { ints: values.iter().map(|&value| value as i64).collect(), ..attribute(name, Attribute::INTS) }
}
