//! Graphs from a few lines of text.

use prost::Message;
use sinew_onnx::{DType, Model, Result, Tensor};
use sinew_testkit::device;

use crate::proto::{self, Attribute};

/// A graph whose nodes are written like `y = Softmax x axis=-1`. A list has commas. An input that is a number, such as
/// `0.5`, or a list, such as `0,-1`, is a constant, and `_` is one that is left out.
pub(crate) fn graph(inputs: &str, nodes: &[&str], outputs: &str) -> proto::Graph {
    let ports = |names: &str| {
        names.split_whitespace().map(|name| proto::ValueInfo { name: name.into(), kind: None }).collect::<Vec<_>>()
    };
    let mut graph = proto::Graph { input: ports(inputs), output: ports(outputs), ..Default::default() };
    graph.node = nodes.iter().map(|line| node(line)).collect();
    let mut literals: Vec<String> = graph.node.iter().flat_map(|node| node.input.clone()).collect();
    literals.retain(|name| name.starts_with(|first: char| first.is_ascii_digit() || first == '-'));
    literals.sort();
    literals.dedup();
    graph.node.splice(0..0, literals.iter().map(|literal| constant(literal)));
    graph
}

pub(crate) fn node(line: &str) -> proto::Node {
    let (outputs, call) = line.split_once(" = ").unwrap();
    let mut words = call.split_whitespace();
    let op = words.next().unwrap();
    let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
    let (attributes, inputs): (Vec<&str>, Vec<&str>) = words.partition(|word| word.contains('='));
    proto::Node {
        domain: domain.into(),
        op_type: op.into(),
        input: inputs.iter().map(|name| name.trim_matches('_').into()).collect(),
        output: outputs.split_whitespace().map(String::from).collect(),
        attribute: attributes.iter().flat_map(|word| word.split_once('=')).map(attribute).collect(),
        ..Default::default()
    }
}

/// A value that starts with `@` refers to an attribute of a function's call.
fn attribute((name, value): (&str, &str)) -> Attribute {
    let named = Attribute { name: name.into(), ..Default::default() };
    if let Some(outer) = value.strip_prefix('@') {
        Attribute { ref_attr_name: outer.into(), ..named }
    } else if value.contains(',') {
        Attribute { kind: Attribute::INTS, ints: value.split(',').flat_map(str::parse::<i64>).collect(), ..named }
    } else if let Ok(int) = value.parse() {
        Attribute { kind: Attribute::INT, i: Some(int), ..named }
    } else if let Ok(float) = value.parse() {
        Attribute { kind: Attribute::FLOAT, f: Some(float), ..named }
    } else {
        Attribute { kind: Attribute::STRING, s: Some(value.into()), ..named }
    }
}

fn constant(literal: &str) -> proto::Node {
    let kind = if literal.contains(',') {
        "ints"
    } else if literal.contains('.') {
        "float"
    } else {
        "int"
    };
    node(&format!("{literal} = Constant value_{kind}={literal}"))
}

pub(crate) fn stored(name: &str, tensor: &Tensor) -> proto::Tensor {
    assert_eq!(tensor.dtype(), DType::F32);
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    let raw_data = Some(tensor.to_le_bytes().unwrap().into());
    proto::Tensor { name: name.into(), dims, data_type: 1, raw_data, ..Default::default() }
}

impl proto::Graph {
    pub(crate) fn weights(mut self, weights: &[(&str, &Tensor)]) -> Self {
        self.initializer.extend(weights.iter().map(|(name, tensor)| stored(name, tensor)));
        self
    }

    /// Gives the last node a subgraph.
    pub(crate) fn subgraph(mut self, name: &str, inner: Self) -> Self {
        let attribute =
            Attribute { name: name.into(), kind: Attribute::GRAPH, g: Some(inner.into()), ..Default::default() };
        self.node.last_mut().unwrap().attribute.push(attribute);
        self
    }

    pub(crate) fn file(self, opset: i64) -> proto::Model {
        let opset_import = vec![proto::OperatorSet { domain: String::new(), version: opset }];
        proto::Model { graph: Some(self), opset_import, ..Default::default() }
    }

    pub(crate) fn load(self) -> Result<Model> {
        self.file(17).load()
    }
}

impl proto::Model {
    pub(crate) fn load(&self) -> Result<Model> {
        sinew_onnx::from_bytes(self.encode_to_vec(), device())
    }
}
