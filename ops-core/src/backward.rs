//! The vjp of a fused op, as an op of its own: one kernel when it runs, the decomposition's vjp when it is transformed.

use std::fmt::{self, Debug};
use std::sync::Arc;

use crate::extend::{Call, Derivatives, Meta, Primitive, apply};
use crate::internal::{Recorder, ValidatedVjp, decompose};
use crate::{Error, Result, Tensor};

/// Takes the inputs of `op`, its outputs, and the cotangents that are `seeded`. Gives the `wanted` gradients.
#[derive(Clone)]
struct Backward {
    op: Arc<dyn Primitive>,
    seeded: Vec<bool>,
    wanted: Vec<bool>,
}

pub(crate) fn fused_vjp(
    op: Arc<dyn Primitive>,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Derivatives> {
    if (wanted.len(), cotangents.len()) != (call.inputs.len(), call.outputs.len()) {
        let expected = "one for each output, and a `wanted` flag for each input";
        return Err(Error::argument(op.name(), "cotangents", expected, (cotangents.len(), wanted.len())));
    }
    let backward = Backward { op, seeded: cotangents.iter().map(Option::is_some).collect(), wanted: wanted.to_vec() };
    let inputs: Vec<_> = call.inputs.iter().chain(call.outputs).chain(cotangents.iter().flatten()).collect();
    Ok(spread(apply(&backward, &inputs)?, wanted))
}

pub(crate) fn is(op: &dyn Primitive) -> bool {
    op.downcast::<Backward>().is_some()
}

/// Puts `values` at the places that are `present`.
fn spread(values: impl IntoIterator<Item = Tensor>, present: &[bool]) -> Derivatives {
    let mut values = values.into_iter();
    present.iter().map(|&present| if present { values.next() } else { None }).collect()
}

impl Backward {
    fn cotangents(&self, inputs: &[&Tensor]) -> Derivatives {
        spread(inputs[self.wanted.len() + self.seeded.len()..].iter().copied().cloned(), &self.seeded)
    }

    fn wanted<T>(&self, values: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        values.into_iter().zip(&self.wanted).filter_map(|(value, &wanted)| wanted.then_some(value))
    }
}

fn or_zeros((gradient, input): (Option<Tensor>, &&Tensor)) -> Result<Tensor> {
    gradient.map_or_else(|| input.zeros_like(), Ok)
}

impl Primitive for Backward {
    fn name(&self) -> &'static str {
        self.op.name()
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        // Anyone may call a vjp rule with any tensors, and backward kernels rely on the op's checks.
        let (arguments, rest) = inputs.split_at(self.wanted.len());
        let outputs = self.op.infer(arguments)?;
        let seeded = outputs.iter().zip(&self.seeded).filter_map(|(output, &seeded)| seeded.then_some(output));
        if outputs.len() != self.seeded.len() || !outputs.iter().chain(seeded).eq(rest.iter().copied()) {
            let expected = format_args!("the outputs {outputs:?}, and cotangents like them");
            return Err(Error::argument(self.name(), "cotangents", expected, rest));
        }
        Ok(self.wanted(inputs).map(|&meta| meta.clone()).collect())
    }

    fn may_widen(&self) -> bool {
        self.op.may_widen()
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let (cotangents, count) = (self.cotangents(inputs), self.wanted.len());
        if cotangents.iter().flatten().all(Tensor::is_empty) {
            return self.wanted(inputs).map(|input| input.zeros_like()).collect::<Result<_>>().map(Some);
        }
        let tensors: Vec<Tensor> = inputs[..count + self.seeded.len()].iter().copied().cloned().collect();
        let call = Call { inputs: &tensors[..count], outputs: &tensors[count..] };
        let vjp = ValidatedVjp { op: &*self.op, call, cotangents: &cotangents, wanted: &self.wanted };
        let gradients = match inputs[0].device().backend().run_backward(&vjp)? {
            None => self.op.run_backward_kernel(&vjp)?,
            found => found,
        };
        gradients.map(|gradients| self.wanted(gradients.into_iter().zip(inputs)).map(or_zeros).collect()).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut recorder = Recorder::new("vjp");
        let watch = |(&input, &wanted): (&&Tensor, _)| if wanted { recorder.watch(input) } else { input.clone() };
        let watched: Vec<Tensor> = inputs.iter().zip(&self.wanted).map(watch).collect();
        let outputs = decompose(&*self.op, &watched.iter().collect::<Vec<_>>()).map_err(|error| {
            if error.is_unsupported(self) { Error::unsupported(self.name(), "vjp rule") } else { error }
        })?;
        let gradients = recorder.finish(&outputs).1.pull_once(&self.cotangents(inputs))?;
        gradients.into_iter().zip(self.wanted(inputs)).map(or_zeros).collect()
    }
}

impl PartialEq for Backward {
    fn eq(&self, other: &Self) -> bool {
        self.op.equals(&*other.op) && self.seeded == other.seeded && self.wanted == other.wanted
    }
}

impl Debug for Backward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward({:?})", self.op)
    }
}
