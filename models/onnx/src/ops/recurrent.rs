//! Recurrent layers: RNN, GRU and LSTM.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Op, activation, dims, many};
use crate::attributes::{Attributes, unsupported};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("RNN", 6, |attributes| recurrent(attributes, Cell::Plain, &["Tanh"])),
    ("GRU", 6, |attributes| {
        let resets_last = attributes.flag("linear_before_reset", false)?;
        recurrent(attributes, Cell::Gru { resets_last }, &["Sigmoid", "Tanh"])
    }),
    ("LSTM", 8, |attributes| match attributes.flag("input_forget", false)? {
        true => Err(unsupported("input_forget", 1)),
        false => recurrent(attributes, Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"]),
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru { resets_last: bool },
    Lstm,
}

type Function = Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

struct Direction {
    is_reversed: bool,
    functions: Vec<Function>,
}

struct Recurrent {
    cell: Cell,
    directions: Vec<Direction>,
    clip: Option<f64>,
    is_batch_first: bool,
}

/// What one direction applies to its last state.
struct Weights {
    recurrent: Tensor,
    bias: Option<Tensor>,
    peepholes: Option<Vec<Tensor>>,
}

fn recurrent(attributes: &Attributes, cell: Cell, defaults: &[&str]) -> Result<Kernel> {
    attributes.ignore(&["hidden_size"]);
    let choices = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let reversals = attributes.choice("direction", &choices)?;
    let names = attributes.texts("activations")?;
    let names = names.unwrap_or_else(|| defaults.repeat(2).into_iter().map(String::from).collect());
    if names.len() < defaults.len() * reversals.len() {
        return Err(unsupported("activations", format!("{names:?}")));
    }
    let mut alphas = attributes.floats("activation_alpha")?.unwrap_or_default().into_iter();
    let mut betas = attributes.floats("activation_beta")?.unwrap_or_default().into_iter();
    let mut directions = Vec::new();
    for (&is_reversed, names) in reversals.iter().zip(names.chunks(defaults.len())) {
        let functions = names.iter().map(|name| function(name, &mut alphas, &mut betas)).collect::<Result<_>>()?;
        directions.push(Direction { is_reversed, functions });
    }
    let clip = attributes.float("clip")?;
    let layer = Recurrent { cell, directions, clip, is_batch_first: attributes.flag("layout", false)? };
    many(move |inputs| layer.run(inputs))
}

/// A function takes as many of the `alphas` and `betas` as it needs.
fn function(
    name: &str,
    alphas: &mut dyn Iterator<Item = f64>,
    betas: &mut dyn Iterator<Item = f64>,
) -> Result<Function> {
    let mut with_alpha = |default: f64, function: fn(&Tensor, f64) -> Result<Tensor>| -> Function {
        let alpha = alphas.next().unwrap_or(default);
        Box::new(move |x| function(x, alpha))
    };
    Ok(match &*name.to_ascii_lowercase() {
        "sigmoid" => Box::new(Tensor::sigmoid),
        "tanh" => Box::new(Tensor::tanh),
        "relu" => Box::new(Tensor::relu),
        "softplus" => Box::new(Tensor::softplus),
        "softsign" => Box::new(activation::softsign),
        "leakyrelu" => with_alpha(0.01, activation::leaky_relu),
        "thresholdedrelu" => with_alpha(1.0, activation::thresholded_relu),
        "elu" => with_alpha(1.0, activation::elu),
        "hardsigmoid" => {
            let (alpha, beta) = (alphas.next().unwrap_or(0.2), betas.next().unwrap_or(0.5));
            Box::new(move |x| x.clipped_linear(alpha, beta, 0.0, 1.0))
        }
        _ => return Err(unsupported("activations", name.escape_debug())),
    })
}

impl Recurrent {
    /// The hidden states of all steps, the last one, and for an LSTM the last cell.
    fn run(&self, inputs: &Inputs) -> Result<Vec<Tensor>> {
        let each = (0..self.directions.len()).map(|nth| self.run_direction(inputs, nth)).collect::<Result<Vec<_>>>()?;
        let output = |position: usize| {
            let parts: Vec<&Tensor> = each.iter().map(|outputs| &outputs[position]).collect();
            let joined = Tensor::stack(&parts, -3)?;
            if self.is_batch_first { joined.move_axis(-2, 0) } else { Ok(joined) }
        };
        (0..each[0].len()).map(output).collect()
    }

    fn run_direction(&self, inputs: &Inputs, nth: usize) -> Result<Vec<Tensor>> {
        let time_first = |x: Tensor| if self.is_batch_first { x.transpose(0, 1) } else { Ok(x) };
        let own = |position: usize| inputs.maybe(position)?.map(|all| all.at(0, nth)).transpose();
        let x = time_first(inputs.get(0)?)?;
        let [steps, batch, _] = dims(&x)?;
        let biases = own(3)?.map(|both| both.split_evenly(2, 0)).transpose()?;
        let weights = Weights {
            recurrent: inputs.get(2)?.at(0, nth)?,
            bias: biases.as_ref().map(|both| both[1].clone()),
            peepholes: own(7)?.map(|all| all.split_evenly(3, 0)).transpose()?,
        };
        let projected = x.linear(&inputs.get(1)?.at(0, nth)?, biases.as_ref().map(|both| &both[0]))?.unstack(0)?;
        let [_, units] = dims(&weights.recurrent)?;
        let initial = |position: usize| match inputs.maybe(position)? {
            Some(all) => time_first(all)?.at(0, nth),
            None => Tensor::zeros([batch, units], x.dtype(), x.device()),
        };
        let mut state = if self.cell == Cell::Lstm { vec![initial(5)?, initial(6)?] } else { vec![initial(5)?] };
        let lengths = inputs.maybe(4)?.map(|lengths| lengths.cast(DType::I64)?.unsqueeze(1)).transpose()?;
        let direction = &self.directions[nth];
        let mut hidden = Vec::new();
        for count in 0..steps {
            let step = if direction.is_reversed { steps - 1 - count } else { count };
            let next = self.step(&direction.functions, &weights, &projected[step], &state)?;
            let Some(lengths) = &lengths else {
                hidden.push(next[0].clone());
                state = next;
                continue;
            };
            let is_inside = lengths.gt(step)?;
            hidden.push(is_inside.select(&next[0], 0.0)?);
            state = next.iter().zip(&state).map(|(new, old)| is_inside.select(new, old)).collect::<Result<_>>()?;
        }
        if direction.is_reversed {
            hidden.reverse();
        }
        let all = match steps {
            0 => Tensor::zeros([0, batch, units], x.dtype(), x.device())?,
            _ => Tensor::stack(&hidden, 0)?,
        };
        Ok([vec![all], state].concat())
    }

    /// The next state. `x` is the step's input times the input weights.
    fn step(&self, functions: &[Function], weights: &Weights, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        let activate = |nth: usize, sum: &Tensor| match self.clip {
            Some(limit) => functions[nth](&sum.clamp(-limit, limit)?),
            None => functions[nth](sum),
        };
        let hidden = &state[0];
        let all_sums =
            || hidden.linear_with(&weights.recurrent, Epilogue::new().bias(weights.bias.as_ref()).residual(x));
        match self.cell {
            Cell::Plain => Ok(vec![activate(0, &all_sums()?)?]),
            Cell::Gru { resets_last } => Ok(vec![gru_step(&activate, weights, x, hidden, resets_last)?]),
            Cell::Lstm => {
                let Ok([input, output, forget, candidate]) = <[Tensor; 4]>::try_from(all_sums()?.split_evenly(4, 1)?)
                else {
                    return Err(Error::invalid("an LSTM has four gates"));
                };
                let gate = |sum: &Tensor, nth: usize, cell: &Tensor| match &weights.peepholes {
                    Some(peepholes) => activate(0, &sum.add(&peepholes[nth].mul(cell)?)?),
                    None => activate(0, sum),
                };
                let (input, forget) = (gate(&input, 0, &state[1])?, gate(&forget, 2, &state[1])?);
                let candidate = activate(1, &candidate)?;
                let cell = formula!(|f, old, i, new| f * old + i * new; &forget, &state[1], &input, &candidate)?;
                Ok(vec![gate(&output, 1, &cell)?.mul(&functions[2](&cell)?)?, cell])
            }
        }
    }
}

fn gru_step(
    activate: &dyn Fn(usize, &Tensor) -> Result<Tensor>,
    weights: &Weights,
    x: &Tensor,
    hidden: &Tensor,
    resets_last: bool,
) -> Result<Tensor> {
    let units = hidden.size(-1)?;
    let project = |state: &Tensor, first: usize, len: usize| {
        let bias = weights.bias.as_ref().map(|bias| bias.narrow(0, first, len)).transpose()?;
        state.linear(&weights.recurrent.narrow(0, first, len)?, bias.as_ref())
    };
    let gates = activate(0, &project(hidden, 0, 2 * units)?.add(&x.narrow(1, 0, 2 * units)?)?)?;
    let (update, reset) = (gates.narrow(1, 0, units)?, gates.narrow(1, units, units)?);
    let remembered = match resets_last {
        true => project(hidden, 2 * units, units)?.mul(&reset)?,
        false => project(&hidden.mul(&reset)?, 2 * units, units)?,
    };
    let candidate = activate(1, &remembered.add(&x.narrow(1, 2 * units, units)?)?)?;
    formula!(|update, old, new| (1.0 - update) * new + update * old; &update, hidden, &candidate)
}
