//! What a workload is, and how one is timed.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use sinew_autodiff::{Tree, vjp};
use sinew_ops_core::{DType, Device, Key, Result, Tensor};

const ROUNDS: usize = 11;
const ROUND_SECONDS: f64 = 0.05;

/// One call of a workload.
pub(super) type Step = Box<dyn FnMut() -> Result<()>>;

pub(super) struct Workload {
    pub(super) name: &'static str,
    /// Does what happens before the clock starts.
    prepare: fn(&Inputs) -> Result<Step>,
    pub(super) batch: Batch,
    /// The speed-up over the fastest Python library that a CPU should reach.
    pub(super) target: Option<f64>,
    pub(super) cost: Cost,
}

/// When a workload's batch grows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Batch {
    /// On CUDA, and when asked.
    Grows,
    /// Only when asked.
    SameOnCuda,
    /// It has none.
    None,
}

/// What one call must do at the least, with the batch as it is on a CPU.
#[derive(Clone, Copy)]
pub(super) enum Cost {
    /// Neither arithmetic nor memory bounds it.
    Unstated,
    /// Multiplications and additions in `f32`.
    Flops(usize),
    /// The same by the usual count, of which the kernels avoid some.
    NominalFlops(usize),
    /// Multiplications and additions in int8, by the usual count.
    Int8Ops(usize),
    /// The bytes of the inputs and the results.
    Bytes(usize),
}

impl Workload {
    pub(super) const fn new(name: &'static str, prepare: fn(&Inputs) -> Result<Step>) -> Self {
        Self { name, prepare, batch: Batch::Grows, target: None, cost: Cost::Unstated }
    }

    pub(super) const fn batch(self, batch: Batch) -> Self {
        Self { batch, ..self }
    }

    pub(super) const fn target(self, speed_up: f64) -> Self {
        Self { target: Some(speed_up), ..self }
    }

    pub(super) const fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// The time of one call, with a batch that is `scale` times the usual one.
    pub(super) fn seconds(&self, device: Device, scale: usize) -> Result<f64> {
        let step = (self.prepare)(&Inputs { device, scale, drawn: Cell::new(0) });
        step.and_then(|step| median_seconds(step, device)).map_err(|error| error.within(self.name))
    }
}

pub(super) fn median_seconds(mut step: Step, device: Device) -> Result<f64> {
    let mut timed = |calls: usize| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| step())?;
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    timed(3)?;
    let calls = (ROUND_SECONDS / timed(3)?).round().max(1.0) as usize;
    let mut rounds = (0..ROUNDS).map(|_| timed(calls)).collect::<Result<Vec<f64>>>()?;
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[ROUNDS / 2])
}

/// Seeded random inputs.
pub(super) struct Inputs {
    pub(super) device: Device,
    /// What the batch is multiplied by.
    pub(super) scale: usize,
    pub(super) drawn: Cell<u64>,
}

impl Inputs {
    pub(super) fn key(&self) -> Result<Key> {
        Key::new(self.drawn.replace(self.drawn.get() + 1), self.device)
    }

    pub(super) fn normal(&self, shape: &[usize]) -> Result<Tensor> {
        self.key()?.normal(shape, DType::F32)
    }

    /// Like [`normal`](Self::normal), with the first axis scaled.
    pub(super) fn batch(&self, shape: &[usize]) -> Result<Tensor> {
        self.normal(&[&[shape[0] * self.scale], &shape[1..]].concat())
    }

    /// The step that computes the value of `function` and its vjp for all of `argument`.
    pub(super) fn with_gradient<A: Tree + 'static>(
        &self,
        function: impl Fn(&A) -> Result<Tensor> + 'static,
        argument: A,
    ) -> Result<Step> {
        let cotangent = self.normal(function(&argument)?.shape())?;
        step(move || value_and_vjp(&function, &argument, &cotangent))
    }
}

pub(super) fn value_and_vjp<A: Tree>(
    function: impl Fn(&A) -> Result<Tensor>,
    argument: &A,
    cotangent: &Tensor,
) -> Result<(Tensor, A)> {
    let (value, pullback) = vjp(function, argument)?;
    Ok((value, pullback.call_once(cotangent)?))
}

pub(super) fn step<R>(mut work: impl FnMut() -> Result<R> + 'static) -> Result<Step> {
    Ok(Box::new(move || work().map(|result| drop(black_box(result)))))
}
