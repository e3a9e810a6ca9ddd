//! The benchmark. The scripts in `xtask/bench` define the same workloads for other libraries.

mod dense;
mod int8;
mod sequences;
mod spatial;
mod training;
mod transforms;
mod vision;

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use sinew_autodiff::{Tree, vjp};
use sinew_ops_core::{DType, Device, Error, Key, Result, Tensor};

const ROUNDS: usize = 11;
const ROUND_SECONDS: f64 = 0.05;

/// One call of a workload.
type Step = Box<dyn FnMut() -> Result<()>>;

/// A name, and what prepares the workload before the clock starts.
type Workload = (&'static str, fn(&Inputs) -> Result<Step>);

const WORKLOADS: &[&[Workload]] = &[
    // One file a line.
    dense::WORKLOADS,
    spatial::WORKLOADS,
    sequences::WORKLOADS,
    training::WORKLOADS,
    int8::WORKLOADS,
    transforms::WORKLOADS,
    vision::WORKLOADS,
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The device to run on
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Times only the workloads whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Prints one JSON object a line, for compare.py
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let inputs = Inputs { device: crate::device(&options.device)?, drawn: Cell::new(0) };
    let chosen: Vec<_> = WORKLOADS.iter().copied().flatten().filter(|(name, _)| name.contains(&options.only)).collect();
    if chosen.is_empty() {
        return Err(Error::invalid(format_args!("no workload's name contains {:?}", options.only)));
    }
    if !options.json {
        println!("{}, threads: {}", sinew_ops_cpu::instruction_set(), sinew_ops_cpu::threads());
    }
    for (name, prepare) in chosen {
        let seconds = prepare(&inputs)
            .and_then(|step| median_seconds(step, inputs.device))
            .map_err(|error| error.within(name))?;
        match options.json {
            true => println!("{}", serde_json::json!({"name": name, "by": "sinew", "seconds": seconds})),
            false => println!("{name:18}{:12.5} ms", seconds * 1e3),
        }
    }
    Ok(())
}

fn median_seconds(mut step: Step, device: Device) -> Result<f64> {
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
struct Inputs {
    device: Device,
    drawn: Cell<u64>,
}

impl Inputs {
    fn key(&self) -> Result<Key> {
        Key::new(self.drawn.replace(self.drawn.get() + 1), self.device)
    }

    fn normal(&self, shape: &[usize]) -> Result<Tensor> {
        self.key()?.normal(shape, DType::F32)
    }

    /// The step that computes the value of `function` and its vjp for all of `argument`.
    fn with_gradient<A: Tree + 'static>(
        &self,
        function: impl Fn(&A) -> Result<Tensor> + 'static,
        argument: A,
    ) -> Result<Step> {
        let cotangent = self.normal(function(&argument)?.shape())?;
        step(move || value_and_vjp(&function, &argument, &cotangent))
    }
}

fn value_and_vjp<A: Tree>(
    function: impl Fn(&A) -> Result<Tensor>,
    argument: &A,
    cotangent: &Tensor,
) -> Result<(Tensor, A)> {
    let (value, pullback) = vjp(function, argument)?;
    Ok((value, pullback.call_once(cotangent)?))
}

fn step<R>(mut work: impl FnMut() -> Result<R> + 'static) -> Result<Step> {
    Ok(Box::new(move || work().map(|result| drop(black_box(result)))))
}
