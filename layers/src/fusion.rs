//! Running layers in sequence, so that each can absorb the ones after it.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::kinds::Chain;
use crate::{Layer, Pass, Result, Value};

#[derive(Clone, Copy)]
enum Step<'a> {
    Layer(Pass<'a>),
    Add(&'a Value),
}

type Steps<'a> = SmallVec<[Step<'a>; 12]>;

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
    pub fn forward_adding(&self, x: &Value, addend: Option<&Value>, following: &mut Following) -> Result<Value> {
        let mut steps = Steps::new();
        self.list_steps(&mut steps);
        steps.extend(addend.map(Step::Add));
        steps.extend_from_slice(following.steps);

        let (mut value, mut rest) = (Cow::Borrowed(x), Following { steps: &steps });
        while rest.steps.len() > following.steps.len() {
            let step = rest.steps[0];
            rest.steps = &rest.steps[1..];
            value = Cow::Owned(match step {
                Step::Layer(pass) => pass.blame(pass.model().layer.forward_fused(&value, &pass, &mut rest))?,
                Step::Add(addend) => addend.zip_with(&value, |a, b| a.add(b))?,
            });
        }
        following.steps = &following.steps[following.steps.len() - rest.steps.len()..];
        Ok(value.into_owned())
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
