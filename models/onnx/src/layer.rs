//! A graph as a layer.

use std::sync::{Arc, Mutex, PoisonError};

use sinew_layers::{Initializer, Layer, Model, Pass, ShapeRule, Value};
use sinew_ops_core::{Device, Error, Result, Tensor};

use crate::Port;
use crate::plan::{Item, Plan};
use crate::run::Frame;

/// Integer constants up to this length are likely shapes or axes, which the host reads.
const MAX_HOST_LEN: usize = 64;

/// The layer of a loaded model, which [`Model::downcast`] gives.
pub struct Graph {
    plan: Plan,
    inputs: Vec<Port>,
    metadata: Vec<(String, String)>,
    /// The result of the prelude for the parameters of the last prediction.
    last: Mutex<Option<Arc<Prepared>>>,
}

struct Prepared {
    device: Device,
    /// Holding them also keeps anyone from changing them in place.
    parameters: Vec<Tensor>,
    values: Vec<Option<Item>>,
}

impl Graph {
    pub(crate) fn new(plan: Plan, inputs: Vec<Port>, metadata: Vec<(String, String)>) -> Self {
        Self { plan, inputs, metadata, last: Mutex::new(None) }
    }

    /// `values` has one for each of the plan's parameters.
    pub(crate) fn into_model(self, values: Vec<Tensor>, device: Device) -> Result<Model> {
        let names: Vec<String> = self.plan.parameters.iter().map(|(_, name)| name.clone()).collect();
        let mut model = Model::new("onnx", self);
        for (name, value) in names.into_iter().zip(values) {
            let shape = value.shape().to_vec();
            let rule = ShapeRule::from_fn(move |_| Ok(shape.clone()));
            model = model.with_param(name.clone(), rule, Initializer::normal(0.02));
            model.set_param(&name, value)?;
        }
        model.to_device(device)?;
        Ok(model)
    }

    /// The inputs, in the graph's order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the graph's order.
    pub fn outputs(&self) -> &[Port] {
        &self.plan.main.ports
    }

    /// A text that the file carries under `key`, such as the names of the classes.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The tensors of `x`, in the order of the inputs.
    fn arguments(&self, x: &Value) -> Result<Vec<Item>> {
        let given: Vec<&Value> = match x {
            Value::Record(fields) => {
                if let Some(spare) = fields.keys().find(|name| self.inputs.iter().all(|port| port.name != **name)) {
                    return Err(self.wrong_inputs(format!("one named {spare:?}")));
                }
                let field = |port: &Port| {
                    fields.get(&port.name).ok_or_else(|| self.wrong_inputs(format!("none named {:?}", port.name)))
                };
                self.inputs.iter().map(field).collect::<Result<_>>()?
            }
            Value::Tuple(items) => items.iter().collect(),
            only => vec![only],
        };
        if given.len() != self.inputs.len() {
            return Err(self.wrong_inputs(x.to_string()));
        }
        let checked = |(port, value): (&Port, &Value)| {
            port.check(value.array()?)?;
            Ok(Item::Tensor(value.array()?.clone()))
        };
        self.inputs.iter().zip(given).map(checked).collect()
    }

    fn wrong_inputs(&self, got: String) -> Error {
        let names: Vec<&str> = self.inputs.iter().map(|port| &*port.name).collect();
        Error::invalid(format!("expected the inputs {names:?}, got {got}"))
    }

    /// The values that don't depend on the input. They are kept for as long as the parameters stay the same.
    fn prepared(&self, pass: &Pass) -> Result<Arc<Prepared>> {
        let parameters = self.plan.parameters.iter().map(|(_, name)| pass.param(name)).collect::<Result<Vec<_>>>()?;
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |prepared: &Arc<Prepared>| {
            let is_same = |(old, new): (&Tensor, &&Tensor)| old.identity() == new.identity();
            prepared.device == pass.device() && prepared.parameters.iter().zip(&parameters).all(is_same)
        };
        if let Some(prepared) = last().clone().filter(is_current) {
            return Ok(prepared);
        }
        let is_traced = parameters.iter().any(|parameter| parameter.tracer().is_some());
        let prepared = Arc::new(self.prepare(parameters.into_iter().cloned().collect(), pass.device())?);
        *last() = (!is_traced).then(|| prepared.clone());
        Ok(prepared)
    }

    fn prepare(&self, parameters: Vec<Tensor>, device: Device) -> Result<Prepared> {
        let mut frame = Frame::new(&[], self.plan.value_count, device);
        for (id, constant) in &self.plan.constants {
            let is_data = constant.dtype().is_float() || constant.len() > MAX_HOST_LEN;
            let placed = if is_data { constant.to_device(device)? } else { constant.clone() };
            frame.computed[*id] = Some(Item::Tensor(placed));
        }
        for ((id, _), parameter) in self.plan.parameters.iter().zip(&parameters) {
            frame.computed[*id] = Some(Item::Tensor(parameter.clone()));
        }
        frame.run(&self.plan.prelude, Vec::new())?;
        Ok(Prepared { device, parameters, values: frame.computed })
    }
}

impl Layer for Graph {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let arguments = self.arguments(x)?;
        let prepared = self.prepared(pass)?;
        let mut frame = Frame::new(&prepared.values, self.plan.value_count, pass.device());
        if pass.is_training() {
            frame.key = Some(pass.key()?);
        }
        let place = |item: &Item| item.tensor()?.to_device(pass.device()).map(Value::Array);
        let mut outputs = frame.run(&self.plan.main, arguments)?.iter().map(place).collect::<Result<Vec<_>>>()?;
        Ok(match x {
            Value::Record(_) => Value::record(self.outputs().iter().map(|port| &*port.name).zip(outputs)),
            _ if outputs.len() == 1 => outputs.remove(0),
            _ => Value::Tuple(outputs),
        })
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("inputs", &self.inputs).field("outputs", &self.outputs()).finish_non_exhaustive()
    }
}
