//! The built-in layers as nodes.

use sinew_layers::{Model, kinds};
use sinew_ops_core::{Error, Result, Tensor};

use super::writer::{Writer, float, int, sizes};

/// A value of the graph, with a sample that shows its shape.
#[derive(Clone)]
pub(super) struct Wire {
    pub(super) name: String,
    pub(super) sample: Tensor,
}

/// A layer, and what the names of its weights start with.
#[derive(Clone, Copy)]
struct Part<'a> {
    model: &'a Model,
    prefix: &'a str,
}

impl Writer {
    /// Writes the nodes of `model`, whose path is `prefix`.
    pub(super) fn layer(&mut self, model: &Model, prefix: &str, x: &Wire) -> Result<Wire> {
        let mut child = |(nth, child): (usize, &Model), x: &Wire| self.layer(child, &format!("{prefix}{nth}."), x);
        let mut children = model.children().iter().enumerate();
        let name = match model.name() {
            _ if model.downcast::<kinds::Chain>().is_some() => {
                return children.try_fold(x.clone(), |x, next| child(next, &x));
            }
            "recompute" => return children.try_fold(x.clone(), |x, next| child(next, &x)),
            "residual" | "add" | "concatenate" => {
                let branches = children.map(|next| child(next, x)).collect::<Result<Vec<_>>>()?;
                return self.join(model, x, branches);
            }
            _ => self.leaf(Part { model, prefix }, x),
        };
        let place = || format!("layer {}{}", prefix, model.name());
        Ok(Wire { name: name.map_err(|error| error.within(place()))?, sample: model.predict(&x.sample)? })
    }

    fn join(&mut self, model: &Model, x: &Wire, mut branches: Vec<Wire>) -> Result<Wire> {
        if model.name() == "concatenate" {
            let names: Vec<&str> = branches.iter().map(|branch| &*branch.name).collect();
            let sample: Tensor = model.predict(&x.sample)?;
            let grown = (1..sample.rank()).find(|&axis| sample.shape()[axis] != branches[0].sample.shape()[axis]);
            return Ok(Wire {
                name: self.node("Concat", &names, vec![int("axis", grown.unwrap_or(1) as i64)]),
                sample,
            });
        }
        if model.name() == "residual" {
            branches.push(x.clone());
        }
        let add = |sum: Wire, next: Wire| Wire { name: self.op("Add", &[&sum.name, &next.name]), ..sum };
        branches.into_iter().reduce(add).ok_or_else(|| Error::invalid("there is nothing to add"))
    }

    fn leaf(&mut self, part: Part, x: &Wire) -> Result<String> {
        let model = part.model;
        if let Some(dense) = model.downcast::<kinds::Dense>() {
            let sums = self.affine(part, x)?;
            return self.activation(&sums, dense.activation(model)?);
        }
        if let Some(activate) = model.downcast::<kinds::Activate>() {
            return self.activation(&x.name, activate.function());
        }
        if let Some(conv) = model.downcast::<kinds::Conv>() {
            return self.conv(part, *conv, x);
        }
        if let Some(pool) = model.downcast::<kinds::Pool>() {
            return self.pool(model, *pool, x);
        }
        match model.name() {
            "noop" | "dropout" => Ok(x.name.clone()),
            "flatten" | "reshape" => self.reshape(&x.name, &model.predict::<Tensor>(&x.sample)?.shape()[1..]),
            "softmax_activation" => Ok(self.op("Softmax", &[&x.name])),
            "softmax" if model.downcast::<kinds::Softmax>().is_some() => self.softmax(part, x),
            "maxout" => self.maxout(part, x),
            "layer_norm" => self.norm("LayerNormalization", part, &["G", "b"], x),
            "batch_norm" => self.norm("BatchNormalization", part, &["G", "b", "mean", "variance"], x),
            _ => Err(Error::invalid("this layer cannot be exported to ONNX")),
        }
    }

    /// The input, and then those of the layer's parameters among `names` that it has.
    fn operands(&mut self, part: Part, names: &[&str], x: &Wire) -> Result<Vec<String>> {
        let mut operands = vec![x.name.clone()];
        for name in part.model.param_names().filter(|name| names.contains(name)) {
            operands.push(self.weight(format!("{}{name}", part.prefix), part.model.param(name)?)?);
        }
        Ok(operands)
    }

    /// `x · Wᵀ + b`, where all but the last axis of `W` are outputs.
    fn affine(&mut self, Part { model, prefix }: Part, x: &Wire) -> Result<String> {
        let weight = self.weight(format!("{prefix}W"), &model.param("W")?.flatten(0, -2)?.t()?)?;
        let product = self.op("MatMul", &[&x.name, &weight]);
        let Ok(bias) = model.param("b") else { return Ok(product) };
        let bias = self.weight(format!("{prefix}b"), &bias.flatten(0, -1)?)?;
        Ok(self.op("Add", &[&product, &bias]))
    }

    fn softmax(&mut self, part: Part, x: &Wire) -> Result<String> {
        let mut scores = self.affine(part, x)?;
        if !part.model.attr::<bool>("softmax_normalize")? {
            return Ok(scores);
        }
        let temperature: f64 = part.model.attr("softmax_temperature")?;
        if temperature != 1.0 {
            scores = self.with_number("Div", &scores, temperature)?;
        }
        Ok(self.op("Softmax", &[&scores]))
    }

    fn maxout(&mut self, part: Part, x: &Wire) -> Result<String> {
        let sums = self.affine(part, x)?;
        let leading = &x.sample.shape()[1..x.sample.rank().max(2) - 1];
        let pieces = self.reshape(&sums, &[leading, &[part.model.dim("nO")?, part.model.dim("nP")?]].concat())?;
        Ok(self.node("ReduceMax", &[&pieces], vec![sizes("axes", &[x.sample.rank()]), int("keepdims", 0)]))
    }

    fn norm(&mut self, op: &str, part: Part, names: &[&str], x: &Wire) -> Result<String> {
        let operands = self.operands(part, names, x)?;
        let eps = if part.model.has_attr("eps") { part.model.attr("eps")? } else { 1e-8 };
        Ok(self.node(op, &Vec::from_iter(operands.iter().map(String::as_str)), vec![float("epsilon", eps)]))
    }

    fn conv(&mut self, part: Part, conv: kinds::Conv, x: &Wire) -> Result<String> {
        let operands = self.operands(part, &["W", "b"], x)?;
        let options = conv.options(part.model)?;
        let first = usize::from(conv == kinds::Conv::Sequence);
        let mut attributes = vec![
            sizes("kernel_shape", &part.model.param("W")?.shape()[2..]),
            sizes("strides", &options.stride[first..]),
            sizes("dilations", &options.dilation[first..]),
            sizes("pads", &options.padding[first..].repeat(2)),
            int("group", options.groups as i64),
        ];
        let is_transposed = conv == kinds::Conv::Transposed;
        attributes.extend(is_transposed.then(|| sizes("output_padding", &options.output_padding)));
        let op = if is_transposed { "ConvTranspose" } else { "Conv" };
        Ok(self.node(op, &Vec::from_iter(operands.iter().map(String::as_str)), attributes))
    }

    fn pool(&mut self, model: &Model, pool: kinds::Pool, x: &Wire) -> Result<String> {
        if pool == kinds::Pool::Adaptive {
            return self.adaptive_pool(&model.attr::<Vec<usize>>("output_shape")?, x);
        }
        let options = pool.options(model)?;
        let mut attributes = vec![
            sizes("kernel_shape", &options.kernel_size),
            sizes("strides", &options.stride),
            sizes("pads", &options.padding.repeat(2)),
            int("ceil_mode", options.ceil_mode.into()),
        ];
        let is_max = pool == kinds::Pool::Max;
        attributes.extend((!is_max).then(|| int("count_include_pad", options.count_include_pad.into())));
        Ok(self.node(if is_max { "MaxPool" } else { "AveragePool" }, &[&x.name], attributes))
    }

    fn adaptive_pool(&mut self, wanted: &[usize], x: &Wire) -> Result<String> {
        if wanted == [1, 1] {
            return Ok(self.op("GlobalAveragePool", &[&x.name]));
        }
        let sides = x.sample.shape().get(2..).unwrap_or(&[]);
        let window = |(side, &count): (&usize, &usize)| side.is_multiple_of(count).then(|| side / count);
        let Some(window) = sides.iter().zip(wanted).map(window).collect::<Option<Vec<_>>>() else {
            return Err(Error::invalid(format!("ONNX cannot pool {sides:?} to {wanted:?}, which does not divide it")));
        };
        Ok(self.node("AveragePool", &[&x.name], vec![sizes("kernel_shape", &window), sizes("strides", &window)]))
    }
}
