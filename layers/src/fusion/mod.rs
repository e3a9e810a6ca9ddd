//! Running chains and sums of layers as one list of steps, so that the steps that fuse run together.

mod tail;

use std::borrow::Cow;

use sinew_ops_core::Lengths;
use smallvec::SmallVec;

pub use self::tail::Tail;
use crate::kinds::{Add, Chain, Residual};
use crate::layers::containers::List2Array;
use crate::value::lengths_of;
use crate::{Model, Pass, Result, Role, Value};

#[derive(Clone, Copy)]
enum Step<'a> {
    Layer(Pass<'a>),
    Add { residual: &'a Value, adder: Pass<'a> },
}

type Steps<'a> = SmallVec<[Step<'a>; 12]>;

/// No pattern reaches further past a sum. Looking at all the steps would make a long chain of sums quadratic.
const LOOKAHEAD: usize = 2;

impl Step<'_> {
    fn role(&self) -> Role {
        match self {
            Self::Add { .. } => Role::Residual,
            Self::Layer(pass) if pass.wants_logits() || pass.recomputes() => Role::Other,
            Self::Layer(pass) => match pass.model().role() {
                Role::BatchNorm { .. } => Role::BatchNorm { training: pass.is_training() },
                role => role,
            },
        }
    }
}

impl Model {
    /// The part that this layer can play in a fused kernel. See [`Layer::role`](crate::Layer::role).
    pub fn role(&self) -> Role {
        self.layer.role(self)
    }

    /// The layer that runs first, seen through nested chains.
    pub(crate) fn first_step(&self) -> &Self {
        let first_child = self.downcast::<Chain>().and_then(|_| self.children().first());
        first_child.map_or(self, Self::first_step)
    }
}

impl<'a> Pass<'a> {
    /// The `forward` of a chain or a sum.
    pub(crate) fn run_steps(&self, x: &Value) -> Result<Value> {
        let mut steps = Steps::new();
        self.list_steps(&mut steps);
        Ok(run(Cow::Borrowed(x), steps, &[])?.value)
    }

    /// The pass of [`Model::first_step`].
    pub(crate) fn first_step(&self) -> Self {
        let first_child = self.children().next().filter(|_| self.is_open_chain());
        first_child.map_or(*self, |child| child.first_step())
    }

    /// Runs all but the [first step](Self::first_step), which gave `y`.
    pub(crate) fn forward_after_first(&self, y: Value) -> Result<Value> {
        let mut steps = Steps::new();
        self.list_steps(&mut steps);
        run(Cow::Owned(y), steps.into_iter().skip(1).collect(), &[])?.value.dequantized()
    }

    /// Whether the layer's children can run as steps of their own.
    fn is_open_chain(&self) -> bool {
        self.model().downcast::<Chain>().is_some() && !self.recomputes()
    }

    fn list_steps<'s>(&self, steps: &mut Steps<'s>)
    where
        'a: 's,
    {
        if self.is_open_chain() {
            self.children().for_each(|child| child.list_steps(steps));
        } else {
            steps.push(Step::Layer(*self));
        }
    }
}

/// The result of some steps.
struct Done {
    value: Value,
    /// How many of the steps after them were fused with them.
    fused: usize,
}

/// Runs `steps`, the last of which may fuse with the first of those that come `later`.
fn run<'s>(mut value: Cow<Value>, mut steps: Steps<'s>, later: &[Step<'s>]) -> Result<Done> {
    let count = steps.len();
    steps.extend_from_slice(&later[..later.len().min(LOOKAHEAD)]);
    // The sequences that an earlier step has joined into one array.
    let mut joined: Option<Lengths> = None;
    let mut position = 0;
    while position < count {
        let done = match steps[position] {
            Step::Layer(pass) => {
                let pass = pass.over(joined.as_ref().or(pass.lengths()));
                let done = pass.blame(run_layer(&value, &pass, &steps[position + 1..]))?;
                if pass.model().downcast::<List2Array>().is_some() {
                    joined = Some(lengths_of(value.list()?)?);
                }
                done
            }
            Step::Add { residual, adder } => Done { value: adder.blame(sum(residual, &value))?, fused: 0 },
        };
        value = Cow::Owned(done.value);
        position += 1 + done.fused;
    }
    Ok(Done { value: value.into_owned(), fused: position - count })
}

fn run_layer<'s>(x: &Value, pass: &Pass<'s>, later: &[Step<'s>]) -> Result<Done> {
    if pass.recomputes() {
        return Ok(Done { value: pass.forward(&*floats(x)?)?, fused: 0 });
    }
    let model = pass.model();
    if model.downcast::<Residual>().is_some() {
        return run_adding(x, &pass.child(0)?, Some(Step::Add { residual: x, adder: *pass }), later);
    }
    if model.downcast::<Add>().is_some() {
        // The first child runs last, so that it can fuse with the sum and what follows.
        let mut others = None;
        for child in pass.children().skip(1) {
            let add = others.as_ref().map(|residual| Step::Add { residual, adder: *pass });
            others = Some(run_adding(x, &child, add, &[])?.value);
        }
        let add = others.as_ref().map(|residual| Step::Add { residual, adder: *pass });
        return run_adding(x, &pass.child(0)?, add, later);
    }
    let x = if model.layer.takes_quantized() { Cow::Borrowed(x) } else { floats(x)? };
    let (mut tail, fused) = tail(Step::Layer(*pass).role(), later);
    tail.layer = tail.layer.map(|layer| layer.over(pass.lengths()));
    let value = if fused == 0 { model.layer.forward(&x, pass) } else { model.layer.forward_with(&x, pass, tail) }?;
    Ok(Done { value, fused })
}

fn run_adding<'s>(x: &Value, branch: &Pass<'s>, add: Option<Step<'s>>, later: &[Step<'s>]) -> Result<Done> {
    let mut steps = Steps::new();
    branch.list_steps(&mut steps);
    steps.extend(add);
    run(Cow::Borrowed(x), steps, later)
}

/// The first of `steps` that fuse with a layer of this `role`, and how many they are.
fn tail<'s>(mut role: Role, steps: &[Step<'s>]) -> (Tail<'s>, usize) {
    let mut tail = Tail::default();
    for (count, step) in steps.iter().enumerate() {
        let next = step.role();
        let Some(longer) = role.fuse(next) else { return (tail, count) };
        match (*step, next) {
            (Step::Add { residual, adder }, _) => tail = Tail { residual: Some(residual), adder: Some(adder), ..tail },
            (_, Role::Activation(activation)) => tail.activation = activation,
            (Step::Layer(layer), _) if count == 0 => tail.layer = Some(layer),
            _ => return (tail, count),
        }
        role = longer;
    }
    (tail, steps.len())
}

fn sum(residual: &Value, y: &Value) -> Result<Value> {
    floats(residual)?.add(&*floats(y)?).map_err(|error| error.within("cannot add"))
}

fn floats(x: &Value) -> Result<Cow<'_, Value>> {
    Ok(if let Value::Quantized(x) = x { Cow::Owned(x.dequantize()?.into()) } else { Cow::Borrowed(x) })
}
