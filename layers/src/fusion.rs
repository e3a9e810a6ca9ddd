//! Running layers in sequence, so that each can absorb the ones after it.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::kinds::Chain;
use crate::layers::containers::List2Array;
use crate::value::lengths_of;
use crate::{Layer, Pass, Result, Value};

#[derive(Clone, Copy)]
enum Step<'a> {
    Layer(Pass<'a>),
    Add(&'a Value),
}

type Steps<'a> = SmallVec<[Step<'a>; 12]>;

/// The most steps that a layer is offered from outside a sum. All of them would make a long chain of sums quadratic.
const LOOKAHEAD: usize = 6;

/// What will be done next to a layer's output, seen through nested chains and out of `residual` and `add`. A step
/// that [`forward_fused`](Layer::forward_fused) takes is not run again.
#[derive(Default)]
pub struct Following<'a> {
    steps: &'a [Step<'a>],
}

impl<'a> Following<'a> {
    /// Takes the next step if it is a layer of type `L` that `accept` agrees to.
    pub fn take_layer<L: Layer>(&mut self, accept: impl FnOnce(&L, &Pass) -> bool) -> Option<(&'a L, Pass<'a>)> {
        let (Step::Layer(pass), rest) = self.steps.split_first()? else { return None };
        let layer = pass.model().downcast::<L>().filter(|layer| accept(layer, pass))?;
        self.steps = rest;
        Some((layer, *pass))
    }

    /// Takes the next step if it adds a value that `accept` agrees to. Nobody has checked that value's shape yet.
    pub fn take_addend(&mut self, accept: impl FnOnce(&Value) -> bool) -> Option<&'a Value> {
        let (Step::Add(addend), rest) = self.steps.split_first()? else { return None };
        accept(addend).then(|| {
            self.steps = rest;
            *addend
        })
    }
}

impl<'a> Pass<'a> {
    /// Runs the layer and adds `addend` to its output. The layers inside are offered that sum, and then `following`.
    pub(crate) fn forward_adding(&self, x: &Value, addend: Option<&Value>, following: &mut Following) -> Result<Value> {
        let mut steps = Steps::new();
        self.list_steps(&mut steps);
        steps.extend(addend.map(Step::Add));
        run(Cow::Borrowed(x), steps, following)
    }

    /// The layer that runs first, seen through nested chains.
    pub(crate) fn first_step(&self) -> Self {
        let first_child = self.model().downcast::<Chain>().and_then(|_| self.children().next());
        first_child.map_or(*self, |child| child.first_step())
    }

    /// Runs all but the [first step](Self::first_step), which gave `y`.
    pub(crate) fn forward_after_first(&self, y: Value) -> Result<Value> {
        let mut steps = Steps::new();
        self.list_steps(&mut steps);
        run(Cow::Owned(y), steps.into_iter().skip(1).collect(), &mut Following::default())?.dequantized()
    }

    fn list_steps<'s>(&self, steps: &mut Steps<'s>)
    where
        'a: 's,
    {
        if self.model().downcast::<Chain>().is_some() {
            self.children().for_each(|child| child.list_steps(steps));
        } else {
            steps.push(Step::Layer(*self));
        }
    }
}

/// Runs `steps`, and leaves in `following` what they didn't take from it.
fn run<'s, 'f: 's>(mut value: Cow<Value>, mut steps: Steps<'s>, following: &mut Following<'f>) -> Result<Value> {
    let offered = following.steps.len().min(LOOKAHEAD);
    steps.extend_from_slice(&following.steps[..offered]);
    let mut rest = Following { steps: &steps };
    // The sequences that an earlier step has joined into one array.
    let mut joined = None;
    while rest.steps.len() > offered {
        let step = rest.steps[0];
        rest.steps = &rest.steps[1..];
        value = Cow::Owned(match step {
            Step::Layer(pass) => {
                let y = pass.blame(run_layer(&value, &pass.over(joined.as_ref().or(pass.lengths())), &mut rest))?;
                if pass.model().downcast::<List2Array>().is_some() {
                    joined = Some(lengths_of(value.list()?)?);
                }
                y
            }
            Step::Add(addend) => {
                let sum = floats(addend)?.zip_with(&*floats(&value)?, |a, b| a.add(b));
                sum.map_err(|error| error.within("cannot add"))?
            }
        });
    }
    following.steps = &following.steps[offered - rest.steps.len()..];
    Ok(value.into_owned())
}

fn run_layer(x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
    let layer = &pass.model().layer;
    let x = if layer.takes_quantized() { Cow::Borrowed(x) } else { floats(x)? };
    layer.forward_fused(&x, pass, following)
}

fn floats(x: &Value) -> Result<Cow<'_, Value>> {
    Ok(if let Value::Quantized(x) = x { Cow::Owned(x.dequantize()?.into()) } else { Cow::Borrowed(x) })
}
