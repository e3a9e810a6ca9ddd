//! From a file's messages to nodes that can run. Whatever is not supported is noted, so that all is reported at once.

mod parameters;
mod scope;
pub(crate) mod tensor;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;
use sinew_layers::{Model, cpu};
use sinew_ops_core::{Device, Error, Result, Tensor};

use self::scope::Scope;
use crate::attributes::{Attributes, missing};
use crate::passes::{self, Meaning, Values};
use crate::plan::{Block, Id, Node};
use crate::{Graph, Port, Summary, ops, port, proto};

/// The newest version of the standard whose ops are known.
const LAST_OPSET: i64 = 29;
/// How deep subgraphs and calls of functions may nest.
const MAX_DEPTH: usize = 32;
/// How many nodes and values calls of functions may add. Each level of calls can multiply them.
const MAX_EXPANSION: usize = 1 << 20;
const MAX_PARAMETERS: usize = 1 << 14;

/// A file that has been read, and may or may not be supported.
pub(crate) struct Imported {
    pub(crate) summary: Summary,
    main: Block,
    values: Values,
    parameters: Vec<(Id, String)>,
    metadata: Vec<(String, String)>,
}

impl Imported {
    pub(crate) fn new(bytes: Bytes, path: Option<&Path>) -> Result<Self> {
        let size = bytes.len();
        let file = proto::Model::decode(bytes).map_err(decoding_error)?;
        let graph = file.graph.as_ref().ok_or_else(|| Error::invalid("this is no ONNX file: it has no graph"))?;
        let mut importer = Importer::new(&file, path, size);
        let opset = importer.opset(&file.opset_import).ok_or_else(|| Error::invalid("the file names no opset"))?;
        let main = importer.block(graph, Scope::new(opset, 0))?;
        let inputs = importer.ports(graph);
        let parameters = importer.parameters()?;
        Ok(Self {
            summary: Summary { opset, inputs, outputs: main.ports.clone(), ..importer.summary },
            main,
            values: importer.values,
            parameters,
            metadata: file.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect(),
        })
    }

    pub(crate) fn into_model(self, device: Device) -> Result<Model> {
        if !self.summary.unsupported.is_empty() {
            return Err(Error::invalid(Vec::from_iter(self.summary.unsupported).join("; ")));
        }
        let weights = self.parameters.iter().filter_map(|(id, _)| self.values.known(*id)).cloned().collect();
        let plan = passes::plan(self.main, self.values, self.parameters)?;
        Graph::new(plan, self.summary.inputs, self.metadata).into_model(weights, device)
    }
}

fn decoding_error(error: prost::DecodeError) -> Error {
    let message = error.to_string();
    // The message lists every field on the way there, before the cause.
    let cause = message.rsplit(": ").next().unwrap_or(&message);
    Error::invalid(format!("this is no ONNX file, or one that is cut short or nested too deeply ({cause})"))
}

struct Importer<'a> {
    path: Option<&'a Path>,
    /// The file's functions by domain, name and overload.
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    /// How much more may be read. Only calls of functions can use this up.
    allowance: usize,
    values: Values,
    initializers: Vec<(Id, &'a str)>,
    constants: Vec<(Id, &'a str)>,
    /// Tensors by the address of their message, so that one in a function is read once for all calls.
    tensors: HashMap<*const proto::Tensor, Tensor>,
    settings: HashSet<Id>,
    summary: Summary,
}

impl<'a> Importer<'a> {
    fn new(file: &'a proto::Model, path: Option<&'a Path>, size: usize) -> Self {
        Self {
            path,
            functions: file.functions.iter().map(|it| ([&*it.domain, &it.name, &it.overload], it)).collect(),
            allowance: size.saturating_add(MAX_EXPANSION),
            values: Values::default(),
            initializers: Vec::new(),
            constants: Vec::new(),
            tensors: HashMap::new(),
            settings: HashSet::new(),
            summary: Summary::default(),
        }
    }

    fn refuse(&mut self, problem: impl ToString) {
        self.summary.unsupported.insert(problem.to_string());
    }

    fn spend(&mut self, amount: usize) -> Result<()> {
        let left = self.allowance.checked_sub(amount);
        self.allowance = left.ok_or_else(|| Error::invalid("the file's functions expand to too many nodes"))?;
        Ok(())
    }

    /// The version of the standard among `imports`. A graph of other ops alone needs none.
    fn opset(&mut self, imports: &[proto::OperatorSet]) -> Option<i64> {
        let standard = imports.iter().find(|import| is_standard(&import.domain));
        let version = standard.map(|import| import.version).or(imports.first().map(|_| LAST_OPSET))?;
        if !(1..=LAST_OPSET).contains(&version) {
            self.refuse(format!("opset {version} is not supported: the last is {LAST_OPSET}"));
        }
        Some(version)
    }

    /// The inputs of the main graph. It also checks their types and those of the outputs.
    fn ports(&mut self, graph: &proto::Graph) -> Vec<Port> {
        for info in graph.input.iter().chain(&graph.output) {
            if let Err(error) = port::expect_tensor(info) {
                self.refuse(error.within("an input or output"));
            }
        }
        let stored: HashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
        graph.input.iter().filter(|info| !stored.contains(&*info.name)).map(Port::new).collect()
    }

    fn parameters(&mut self) -> Result<Vec<(Id, String)>> {
        // Paddle's exporter stores all weights as constants.
        let uses_constants = self.initializers.is_empty();
        let mut chosen = Vec::new();
        for &(id, name) in if uses_constants { &self.constants } else { &self.initializers } {
            let Some(tensor) = self.values.known(id).filter(|_| !self.settings.contains(&id)) else { continue };
            if (tensor.len() > 1 || !uses_constants) && parameters::could_be_trained(tensor)? {
                chosen.push((id, name));
            }
        }
        if chosen.len() > MAX_PARAMETERS {
            self.refuse(format!("more than {MAX_PARAMETERS} tensors of weights are not supported"));
        }
        Ok(parameters::names(chosen))
    }

    fn block(&mut self, graph: &'a proto::Graph, mut scope: Scope<'a, '_>) -> Result<Block> {
        self.spend(graph.initializer.len() + graph.input.len() + graph.output.len() + scope.arguments.len())?;
        if !graph.sparse_initializer.is_empty() {
            self.refuse("sparse initializers are not supported");
        }
        for stored in &graph.initializer {
            let id = self.stored(stored).map_err(|error| error.within(format!("initializer {:?}", stored.name)))?;
            self.initializers.push((id, &stored.name));
            scope.define(&stored.name, Some(id))?;
        }
        // Older files list their initializers among the inputs.
        let inputs: Vec<&str> =
            graph.input.iter().map(|info| &*info.name).filter(|name| !scope.has_own(name)).collect();
        let mut block = Block { inputs: self.define_new(&inputs, &mut scope)?, ..Block::default() };
        self.nodes(&graph.node, &mut scope, &mut block.nodes)?;
        block.outputs = graph.output.iter().map(|info| scope.output(&info.name)).collect::<Result<_>>()?;
        block.ports = graph.output.iter().map(Port::new).collect();
        Ok(block)
    }

    fn define_new(&mut self, names: &[&'a str], scope: &mut Scope<'a, '_>) -> Result<Vec<Id>> {
        let define = |name: &&'a str| {
            let id = self.values.add(None);
            scope.define(name, Some(id)).map(|()| id)
        };
        names.iter().map(define).collect()
    }

    fn stored(&mut self, stored: &proto::Tensor) -> Result<Id> {
        if let Err(error) = crate::dtype::from_code(stored.data_type.into()) {
            self.refuse(error.within("a stored tensor"));
            return Ok(self.values.add(None));
        }
        let address = std::ptr::from_ref(stored);
        if !self.tensors.contains_key(&address) {
            let tensor = tensor::read(stored, self.path)?;
            self.summary.weights += tensor.len();
            self.tensors.insert(address, tensor);
        }
        Ok(self.values.add(self.tensors.get(&address).cloned()))
    }

    fn nodes(&mut self, nodes: &'a [proto::Node], scope: &mut Scope<'a, '_>, into: &mut Vec<Node>) -> Result<()> {
        if scope.depth > MAX_DEPTH {
            return Err(Error::invalid(format!("subgraphs or functions are recursive, or nest over {MAX_DEPTH} deep")));
        }
        for node in nodes {
            self.spend(1 + node.input.len() + node.output.len() + node.attribute.len())?;
            let inputs = node.input.iter().map(|name| scope.input(name)).collect::<Result<Vec<_>>>()?;
            match self.functions.get(&[&*node.domain, &node.op_type, &node.overload]) {
                Some(&function) => self.call(function, node, inputs, scope, into)?,
                None => into.extend(self.node(node, inputs, scope)?),
            }
        }
        Ok(())
    }

    /// Puts the body of `function` in the place of `call`.
    fn call(
        &mut self,
        function: &'a proto::Function,
        call: &'a proto::Node,
        inputs: Vec<Option<Id>>,
        scope: &mut Scope<'a, '_>,
        into: &mut Vec<Node>,
    ) -> Result<()> {
        self.spend(function.input.len() + function.attribute_proto.len() + function.opset_import.len())?;
        if inputs.len() > function.input.len() || call.output.len() > function.output.len() {
            return Err(Error::invalid(format!("a call of {:?} has too many inputs or outputs", function.name)));
        }
        let mut inner = Scope::new(self.opset(&function.opset_import).unwrap_or(scope.opset), scope.depth + 1);
        inner.arguments = scope.attributes(call);
        inner.arguments.extend(function.attribute_proto.iter().map(|default| (&*default.name, default)));
        for (position, name) in function.input.iter().enumerate() {
            inner.define(name, inputs.get(position).copied().flatten())?;
        }
        self.nodes(&function.node, &mut inner, into)?;
        for (outer, name) in call.output.iter().zip(&function.output) {
            scope.define(outer, inner.input(name)?)?;
        }
        Ok(())
    }

    /// The node, unless it only names a value or is not supported.
    fn node(
        &mut self,
        node: &'a proto::Node,
        inputs: Vec<Option<Id>>,
        scope: &mut Scope<'a, '_>,
    ) -> Result<Option<Node>> {
        let op = qualified_name(node);
        *self.summary.ops.entry(op.clone()).or_default() += 1;
        let count = node.output.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let outputs: Vec<&str> = node.output[..count].iter().map(String::as_str).collect();
        let attributes = Attributes::new(scope.attributes(node), scope.opset, count);
        match (&*op, &inputs[..], &outputs[..]) {
            ("Identity", &[input], [output]) => return scope.define(output, input).map(|()| None),
            ("Constant", [], [output]) => {
                let id = self.constant(&attributes).map_err(|error| error.within(format!("Constant {output:?}")))?;
                self.constants.push((id, output));
                return scope.define(output, Some(id)).map(|()| None);
            }
            _ => {}
        }
        let settings = inputs.iter().enumerate().filter(|&(position, _)| parameters::is_setting(&op, position));
        self.settings.extend(settings.filter_map(|(_, id)| *id));
        let mut blocks = Vec::new();
        for name in ops::control::subgraphs(&op) {
            let graph = attributes.graph(name).map_err(|error| error.within(&op))?;
            blocks.push(self.block(graph, Scope::inside(scope))?);
        }
        let ids = self.define_new(&outputs, scope)?;
        let built =
            ops::build(&op, &attributes, &inputs).and_then(|kernel| Ok((kernel, Meaning::of(&op, &attributes)?)));
        let Ok((kernel, meaning)) = built.map_err(|error| self.refuse(error)) else { return Ok(None) };
        let name = if node.name.is_empty() { outputs.first().copied().unwrap_or("") } else { &node.name };
        let name: String = name.chars().take(200).collect();
        Ok(Some(Node { meaning, blocks, ..Node::new(format!("{op} {name:?}"), kernel, inputs, ids) }))
    }

    fn constant(&mut self, attributes: &Attributes<'a>) -> Result<Id> {
        if let Some(stored) = attributes.tensor("value")? {
            return self.stored(stored);
        }
        let value = if let Some(int) = attributes.int("value_int")? {
            Tensor::new(int, cpu())?
        } else if let Some(float) = attributes.float("value_float")? {
            Tensor::new(float as f32, cpu())?
        } else if let Some(ints) = attributes.ints("value_ints")? {
            ops::vector(ints, cpu())?
        } else if let Some(floats) = attributes.floats("value_floats")? {
            ops::vector(floats, cpu())?.cast(sinew_ops_core::DType::F32)?
        } else {
            self.refuse(attributes.expect_all_read().err().ok_or_else(|| missing("value"))?.within("Constant"));
            return Ok(self.values.add(None));
        };
        self.spend(value.len())?;
        Ok(self.values.add(Some(value)))
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The op's name, after its domain unless that is the standard's. It is safe to print.
fn qualified_name(node: &proto::Node) -> String {
    match is_standard(&node.domain) {
        true => node.op_type.escape_debug().to_string(),
        false => format!("{}.{}", node.domain.escape_debug(), node.op_type.escape_debug()),
    }
}
