//! The kind `program`: a nested function under every transform.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value as Json;
use sinew_autodiff::{grad, jit, jvp, vjp, vmap_axes};
use sinew_ops_core::{DType, Device, Error, Keep, Result, Tensor};

use super::case::{Case, Outcome, parse};
use super::data::Data;

#[derive(Deserialize)]
struct Function {
    params: Vec<u64>,
    body: Vec<Step>,
    results: Vec<u64>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(rename = "in")]
    inputs: Vec<u64>,
    out: Vec<u64>,
    #[serde(flatten)]
    op: Op,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Op {
    Const { value: f64 },
    Neg,
    Sin,
    Cos,
    Tanh,
    Exp,
    Add,
    Sub,
    Mul,
    Matmul,
    Where { above: f64 },
    Sum { axis: Option<isize>, keepdims: bool },
    Call { function: Function },
    Jit { function: Function, closed: Vec<usize> },
    Grad { function: Function },
    Jvp { function: Function },
    Vmap { function: Function, in_axes: Vec<Option<isize>> },
}

#[derive(Clone)]
struct Scope {
    device: Device,
    values: HashMap<u64, Tensor>,
}

impl Scope {
    fn read(&self, ids: &[u64]) -> Result<Vec<Tensor>> {
        ids.iter()
            .map(|id| self.values.get(id).cloned().ok_or_else(|| Error::invalid(format_args!("{id} is not bound"))))
            .collect()
    }

    fn closure<'a>(&'a self, function: &'a Function) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Copy + 'a {
        move |arguments| {
            let mut inner = self.clone();
            inner.values.extend(function.params.iter().copied().zip(arguments.iter().cloned()));
            for step in &function.body {
                let outputs = inner.apply(&step.op, inner.read(&step.inputs)?)?;
                inner.values.extend(step.out.iter().copied().zip(outputs));
            }
            inner.read(&function.results)
        }
    }

    fn apply(&self, op: &Op, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let number = |value: f64| Tensor::full([], value, DType::F32, self.device);
        let output = match (op, &inputs[..]) {
            (Op::Const { value }, []) => number(*value),
            (Op::Neg, [x]) => -x,
            (Op::Sin, [x]) => x.sin(),
            (Op::Cos, [x]) => x.cos(),
            (Op::Tanh, [x]) => x.tanh(),
            (Op::Exp, [x]) => x.exp(),
            (Op::Add, [x, y]) => x + y,
            (Op::Sub, [x, y]) => x - y,
            (Op::Mul, [x, y]) => x * y,
            (Op::Matmul, [x, y]) => x.matmul(y),
            (Op::Where { above }, [test, x, y]) => test.gt(*above)?.select(x, y),
            (Op::Sum { axis, keepdims }, [x]) => {
                let axes = axis.map_or_else(|| (0..x.rank() as isize).collect(), |axis| vec![axis]);
                if *keepdims { x.sum(Keep(axes)) } else { x.sum(axes) }
            }
            (Op::Call { function }, _) => return self.closure(function)(&inputs),
            (Op::Jit { function, closed }, _) => {
                let open = others(closed, inputs.len());
                return jit(partial(self.closure(function), &inputs, &open))(&pick(&inputs, &open));
            }
            (Op::Grad { function }, _) => {
                let total =
                    |x: &_| self.closure(function)(x)?.iter().try_fold(number(0.0)?, |total, y| total + y.sum(..));
                return grad(total)(&inputs);
            }
            (Op::Jvp { function }, _) => {
                let (primals, tangents) = inputs.split_at(inputs.len() / 2);
                return Ok(jvp(self.closure(function), &primals.to_vec(), &tangents.to_vec())?.1);
            }
            (Op::Vmap { function, in_axes }, _) => {
                return vmap_axes(self.closure(function), in_axes.clone(), 0)(&inputs);
            }
            _ => Err(Error::invalid("a step has the wrong number of inputs")),
        };
        Ok(vec![output?])
    }
}

fn others(positions: &[usize], count: usize) -> Vec<usize> {
    (0..count).filter(|position| !positions.contains(position)).collect()
}

fn pick(inputs: &[Tensor], positions: &[usize]) -> Vec<Tensor> {
    positions.iter().map(|&position| inputs[position].clone()).collect()
}

/// `function` of the inputs at `positions`. It captures the others.
fn partial<'a>(
    function: impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Copy + 'a,
    inputs: &'a [Tensor],
    positions: &'a [usize],
) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> + Copy + 'a {
    move |some| {
        let mut all = inputs.to_vec();
        positions.iter().zip(some).for_each(|(&position, value)| all[position] = value.clone());
        function(&all)
    }
}

pub(super) fn check(case: &Case<'_>) -> Outcome {
    let (json, function, wrt) = (case.json, case.get("function")?, case.get::<Vec<usize>>("wrt")?);
    let expect = |what: &str, got: Result<Vec<Tensor>>, want: &Json| {
        let got: Vec<Data> = got.map_err(|error| error.within(what))?.into_iter().map(Data::from).collect();
        case.compare_lists(what, &got, &case.list(want)?)
    };
    let scope = Scope { device: case.device, values: HashMap::new() };
    let (f, inputs) = (scope.closure(&function), case.tensors(&json["inputs"])?);
    expect("outputs", f(&inputs), &json["outputs"])?;

    let open = others(&parse::<Vec<usize>>(&json["jit"]["closed"], "closed")?, inputs.len());
    let jitted = jit(partial(f, &inputs, &open));
    expect("jit", jitted(&pick(&inputs, &open)), &json["outputs"])?;
    expect("jit again", jitted(&pick(&case.tensors(&json["jit"]["inputs"])?, &open)), &json["jit"]["outputs"])?;

    let (g, x) = (partial(f, &inputs, &wrt), pick(&inputs, &wrt));
    let (t, c) = (case.tensors(&json["tangents"])?, case.tensors(&json["cotangents"])?);
    let pull = |x: &Vec<Tensor>, c: &Vec<Tensor>| vjp(g, x)?.1.call_once(c);
    expect("jvp", jvp(g, &x, &t).map(|(_, tangents)| tangents), &json["jvp"])?;
    expect("grads", pull(&x, &c), &json["grads"])?;
    expect("jvp_of_vjp", jvp(|x| pull(x, &c), &x, &t).map(|(_, tangents)| tangents), &json["jvp_of_vjp"])?;
    let twice = vjp(|(x, c)| pull(x, c), &(x, c)).and_then(|(_, pullback)| pullback.call_once(&t));
    expect("vjp_of_vjp", twice.map(|(d_x, d_c)| [d_x, d_c].concat()), &json["vjp_of_vjp"])?;

    let mapped = &json["vmap"];
    if mapped.is_null() {
        return Ok(());
    }
    let in_axes: Vec<Option<isize>> = parse(&mapped["in_axes"], "in_axes")?;
    expect("vmap", vmap_axes(f, in_axes, 0)(&case.tensors(&mapped["inputs"])?), &mapped["outputs"])
}
