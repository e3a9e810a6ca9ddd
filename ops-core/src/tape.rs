//! Reverse mode over flat lists of tensors. `sinew-autodiff` offers it over closures and trees.

use std::borrow::Borrow;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;

use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply};
use crate::internal::{Scope, Trace, Tracer};
use crate::wide_vjp::{cotangent_meta, widen_f16};
use crate::{DType, Error, Result, Tensor};

/// A tensor with no more elements is kept without asking, which would cost more than it frees. Debug builds ask about
/// all but scalars, so that small tests find a rule that reads more than it says.
const SMALL: usize = if cfg!(debug_assertions) { 1 } else { 4096 };

/// Records the ops on the tensors that it watches, until it is finished or dropped.
pub struct Recorder {
    trace: Arc<Reverse>,
    inputs: Vec<Option<(usize, DType)>>,
}

/// Recorded ops, ready to pull cotangents back through. It is flat, so neither use nor drop recurses.
///
/// The cotangents of `f16` values travel as `f32`. Those of a mean over many elements would round to zero.
pub struct Tape {
    nodes: Vec<Node>,
    ends: Ends,
}

/// Values are numbered in the order made. `None` is a value that no derivative passes through.
struct Ends {
    values: usize,
    inputs: Vec<Option<(usize, DType)>>,
    outputs: Vec<(Option<usize>, Meta)>,
    /// Whether the caller keeps the cotangents within the range of `f16`, so that they can stay in it.
    is_scaled: bool,
}

struct Node {
    op: Arc<dyn Primitive>,
    /// The inputs, then the outputs. Those that the op's vjp doesn't read have no elements.
    tensors: SmallVec<[Tensor; 4]>,
    input_ids: SmallVec<[Option<usize>; 2]>,
    first_output_id: usize,
}

struct Reverse {
    scope: Scope,
    this: Weak<Self>,
    recording: Mutex<Recording>,
}

#[derive(Default)]
struct Recording {
    nodes: Vec<Node>,
    values: usize,
}

impl Reverse {
    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wrap(&self, id: usize, value: Tensor) -> Tensor {
        match self.this.upgrade().filter(|_| value.dtype().is_float()) {
            Some(trace) => {
                Tensor::traced(value.meta().clone(), Tracer { trace, id, value: Some(value), tangent: None })
            }
            None => value,
        }
    }

    fn id(&self, tensor: &Tensor) -> Option<usize> {
        self.scope.tracer(tensor).map(|tracer| tracer.id)
    }
}

impl Trace for Reverse {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], _: Vec<Meta>) -> Result<Vec<Tensor>> {
        let values: SmallVec<[&Tensor; 4]> = inputs.iter().map(|input| self.scope.lower(input)).collect();
        let outputs = apply(op, &values)?;
        if !op.is_differentiable() || !outputs.iter().any(|output| output.dtype().is_float()) {
            return Ok(outputs);
        }
        let input_ids: SmallVec<[_; 2]> = inputs.iter().map(|input| self.id(input)).collect();
        let wanted: SmallVec<[bool; 8]> = input_ids.iter().map(Option::is_some).collect();
        let record = |tensor: &Tensor, which: Recorded| {
            let is_spare = tensor.len() > SMALL && !op.vjp_reads(which, &wanted);
            if is_spare { without_elements(tensor.meta().clone()) } else { tensor.clone() }
        };
        let mut tensors = SmallVec::new();
        tensors.extend(values.iter().enumerate().map(|(position, value)| record(value, Recorded::Input(position))));
        tensors.extend(outputs.iter().enumerate().map(|(position, value)| record(value, Recorded::Output(position))));
        let mut recording = self.recording();
        let first_output_id = recording.values;
        recording.values += outputs.len();
        recording.nodes.push(Node { op: op.to_shared(), tensors, input_ids, first_output_id });
        Ok(outputs.into_iter().zip(first_output_id..).map(|(output, id)| self.wrap(id, output)).collect())
    }
}

/// Stands in for a tensor that a vjp said it doesn't read. It is a tracer, so that any op on it comes to [`Unread`].
fn without_elements(meta: Meta) -> Tensor {
    Tensor::traced(meta, Tracer { trace: UNREAD.clone(), id: 0, value: None, tangent: None })
}

/// A recorded tensor in the dtype of its cotangent.
pub(crate) fn like_cotangent(recorded: &Tensor) -> Result<Tensor> {
    match recorded.dtype() {
        DType::F16 if UNREAD.0.tracer(recorded).is_some() => Ok(without_elements(cotangent_meta(recorded.meta()))),
        _ => widen_f16(recorded),
    }
}

static UNREAD: LazyLock<Arc<Unread>> = LazyLock::new(|| Arc::new(Unread(Scope::innermost("vjp"))));

struct Unread(Scope);

impl Trace for Unread {
    fn scope(&self) -> &Scope {
        &self.0
    }

    fn process(&self, op: &dyn Primitive, _: &[&Tensor], _: Vec<Meta>) -> Result<Vec<Tensor>> {
        Err(self.0.error(format!("a rule gave `{}` a tensor that its `vjp_reads` said it doesn't read", op.name())))
    }
}

impl Recorder {
    /// Starts recording. Errors name `transform`.
    pub fn new(transform: &'static str) -> Self {
        let scope = Scope::new(transform);
        let trace = Arc::new_cyclic(|this| Reverse { scope, this: this.clone(), recording: Mutex::default() });
        Self { trace, inputs: Vec::new() }
    }

    /// Makes `input` the next value to differentiate with respect to. Compute with the result in its place.
    pub fn watch(&mut self, input: &Tensor) -> Tensor {
        let mut recording = self.trace.recording();
        let watched = self.trace.wrap(recording.values, input.clone());
        recording.values += 1;
        self.inputs.push(self.trace.id(&watched).map(|id| (id, input.dtype())));
        watched
    }

    /// The value of `tensor` outside this recording, for a result that is not differentiated.
    pub fn release(&self, tensor: &Tensor) -> Tensor {
        self.trace.scope.lower(tensor).clone()
    }

    /// Stops recording. Returns the values of `outputs`, and the tape that leads to them.
    pub fn finish(mut self, outputs: &[Tensor]) -> (Vec<Tensor>, Tape) {
        let Recording { nodes, values } = std::mem::take(&mut *self.trace.recording());
        let ids = outputs.iter().map(|output| (self.trace.id(output), output.meta().clone())).collect();
        let ends = Ends { values, inputs: std::mem::take(&mut self.inputs), outputs: ids, is_scaled: false };
        (outputs.iter().map(|output| self.release(output)).collect(), Tape { nodes, ends })
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.trace.scope.end();
        self.trace.recording().nodes = Vec::new();
    }
}

impl Tape {
    /// The gradient of each watched input, given a cotangent for each output. `None` is zero, in both.
    pub fn pull(&self, cotangents: &[Option<Tensor>]) -> Result<Derivatives> {
        self.check(cotangents)?;
        self.ends.round(self.ends.sweep(self.nodes.iter().rev(), cotangents)?)
    }

    /// Like [`pull`](Self::pull), but frees each recorded value as soon as it has served.
    pub fn pull_once(self, cotangents: &[Option<Tensor>]) -> Result<Derivatives> {
        self.check(cotangents)?;
        self.ends.round(self.ends.sweep(self.nodes.into_iter().rev(), cotangents)?)
    }

    /// Like [`pull_once`](Self::pull_once), for cotangents that are known to fit. Those of `f16` values may be `f32`,
    /// and their gradients are.
    pub fn pull_wide(self, cotangents: &[Option<Tensor>]) -> Result<Derivatives> {
        self.ends.sweep(self.nodes.into_iter().rev(), cotangents)
    }

    /// Like [`pull_once`](Self::pull_once), but computes in `f16`, for cotangents that are scaled to suit it.
    pub fn pull_scaled(mut self, cotangents: &[Option<Tensor>]) -> Result<Derivatives> {
        self.ends.is_scaled = true;
        self.pull_once(cotangents)
    }

    /// Fails unless each output has a cotangent like it, or none.
    pub fn check(&self, cotangents: &[Option<Tensor>]) -> Result<()> {
        let outputs = &self.ends.outputs;
        if cotangents.len() != outputs.len() {
            let expected = format!("{} tensors, one for each result", outputs.len());
            return Err(Error::argument("vjp", "cotangents", expected, cotangents.len()));
        }
        for (position, ((_, meta), cotangent)) in outputs.iter().zip(cotangents).enumerate() {
            if let Some(cotangent) = cotangent.as_ref().filter(|given| meta.dtype.is_float() && given.meta() != meta) {
                cotangent.meta().expect_like("vjp", &format!("cotangents[{position}]"), meta)?;
            }
        }
        Ok(())
    }
}

impl Ends {
    fn sweep(&self, nodes: impl Iterator<Item: Borrow<Node>>, cotangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let mut totals = vec![None; self.values];
        for ((id, _), cotangent) in self.outputs.iter().zip(cotangents) {
            if let (Some(id), Some(cotangent)) = (*id, cotangent) {
                accumulate(&mut totals[id], if self.is_scaled { cotangent.clone() } else { widen_f16(cotangent)? })?;
            }
        }
        for node in nodes {
            node.borrow().pull(&mut totals, self.is_scaled)?;
        }
        self.inputs.iter().map(|input| input.map_or(Ok(None), |(id, _)| take(&mut totals[id]))).collect()
    }

    fn round(&self, mut gradients: Derivatives) -> Result<Derivatives> {
        for (gradient, input) in gradients.iter_mut().zip(&self.inputs) {
            if let (Some(gradient), Some((_, DType::F16))) = (gradient, input) {
                *gradient = gradient.cast(DType::F16)?;
            }
        }
        Ok(gradients)
    }
}

impl Node {
    fn pull(&self, totals: &mut [Option<Total>], is_scaled: bool) -> Result<()> {
        let (inputs, outputs) = self.tensors.split_at(self.input_ids.len());
        let cotangents: SmallVec<[_; 2]> =
            totals[self.first_output_id..][..outputs.len()].iter_mut().map(take).collect::<Result<_>>()?;
        if cotangents.iter().all(Option::is_none) {
            return Ok(());
        }
        let wanted: SmallVec<[bool; 8]> = self.input_ids.iter().map(Option::is_some).collect();
        let wanted_inputs = inputs.iter().zip(&wanted).filter_map(|(input, &wanted)| wanted.then_some(input));
        let is_wide = !is_scaled && wanted_inputs.chain(outputs).any(|x| x.dtype() == DType::F16);
        let call = Call { inputs, outputs };
        let gradients = match is_wide {
            true => self.op.wide_vjp(&call, &cotangents, &wanted)?,
            false => self.op.vjp(&call, &cotangents, &wanted)?,
        };
        // A rule may pass a cotangent on, which can then be added to in place.
        drop(cotangents);
        if gradients.len() != inputs.len() {
            let expected = format!("a vjp rule that gives {} gradients", inputs.len());
            return Err(Error::argument(self.op.name(), "gradients", expected, gradients.len()));
        }
        for ((gradient, id), input) in gradients.into_iter().zip(&self.input_ids).zip(inputs) {
            if let (Some(gradient), Some(id)) = (gradient, *id) {
                let wide = is_wide.then(|| cotangent_meta(input.meta()));
                gradient.meta().expect_like(self.op.name(), "gradient", wide.as_ref().unwrap_or(input.meta()))?;
                accumulate(&mut totals[id], gradient)?;
            }
        }
        Ok(())
    }
}

/// The gradient of one value so far. It is summed in `f32` if the value is in half precision, whose sums soon stall.
#[derive(Clone)]
struct Total {
    sum: Tensor,
    dtype: DType,
}

fn accumulate(total: &mut Option<Total>, term: Tensor) -> Result<()> {
    match total {
        Some(Total { sum, dtype }) if dtype.is_half() => *sum = sum.widen()?.add(&term.widen()?)?,
        Some(Total { sum, .. }) => sum.add_in_place(&term)?,
        None => *total = Some(Total { dtype: term.dtype(), sum: term }),
    }
    Ok(())
}

fn take(total: &mut Option<Total>) -> Result<Option<Tensor>> {
    total.take().map(|Total { sum, dtype }| if dtype.is_half() { sum.cast(dtype) } else { Ok(sum) }).transpose()
}
