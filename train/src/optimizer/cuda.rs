//! Updating many parameters on a GPU in one launch, or two with clipping. Formulas would take up to five for each.
//!
//! A parameter's result doesn't depend on which others share its launch.

#![allow(unsafe_code)]

use sinew_layers::{Model, UpdateRule};
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};

use super::settings::Settings;
use super::state::zeros_beside;
use super::{Method, Optimizer, State};

static SOURCE: Source = Source::new("optimizer/cuda.cu", include_str!("cuda.cu"));

const PER_LAUNCH: usize = 32;
const THREADS: usize = 256;
/// About this many blocks fill a large GPU.
const MOST_BLOCKS: usize = 1024;

pub(super) struct Job<'a> {
    pub(super) state: &'a mut State,
    pub(super) weights: &'a mut Tensor,
    pub(super) gradient: Tensor,
}

/// The GPU that can update `weights`, unless a transform has to see that, or the kernel lacks the arithmetic.
pub(super) fn gpu_for(settings: &Settings, weights: &Tensor, gradient: &Tensor) -> Option<&'static Cuda> {
    let has_kernel = settings.method != Method::Momentum && gradient.dtype() == weights.dtype();
    Cuda::of(weights.device()).filter(|_| has_kernel && weights.tracer().is_none() && gradient.tracer().is_none())
}

/// Updates the parameters that are on the model's GPU, and takes their gradients. A launch has one set of settings and
/// no global norm, so an optimizer with more than that is left to update them one by one.
pub(super) fn step(optimizer: &mut Optimizer, model: &mut Model) -> Result<()> {
    let Some(gpu) = Cuda::of(model.device()).filter(|_| !optimizer.needs_model()) else { return Ok(()) };
    optimizer.attach(model)?;
    let (settings, mut taken) = (optimizer.settings(&[])?, Vec::new());
    for (id, weights, gradient) in model.parameters_mut() {
        let is_ours =
            |gradient: &mut Tensor| gpu_for(&settings, weights, gradient).is_some_and(|own| std::ptr::eq(own, gpu));
        if let Some(gradient) = gradient.take_if(is_ours) {
            optimizer.state_for(id, weights, &gradient)?;
            taken.push((id, weights, gradient));
        }
    }
    // Both are in the order of the ids.
    let mut taken = taken.into_iter().peekable();
    let jobs = optimizer.memory.states.iter_mut().filter_map(|(id, state)| {
        taken.next_if(|(own, ..)| own == id).map(|(_, weights, gradient)| Job { state, weights, gradient })
    });
    let mut jobs: Vec<_> = jobs.collect();
    jobs.chunk_by_mut(|a, b| a.weights.dtype() == b.weights.dtype())
        .flat_map(|alike| alike.chunks_mut(PER_LAUNCH))
        .try_for_each(|jobs| update(gpu, &settings, jobs))
}

/// There are 1 to [`PER_LAUNCH`] jobs, of one dtype, and [`Optimizer::state_for`] has checked each.
pub(super) fn update(gpu: &'static Cuda, settings: &Settings, jobs: &mut [Job<'_>]) -> Result<()> {
    let shared = [settings.l2_penalty, settings.grad_clip, settings.keep(), settings.beta1, settings.beta2];
    let (mut table, mut blocks) = ([[0; 13]; PER_LAUNCH], 0);
    for (row, job) in table.iter_mut().zip(&mut *jobs) {
        let (count, (addresses, numbers)) = (job.weights.len(), job.prepare(gpu, settings)?);
        let own_blocks = count.div_ceil(4 * THREADS).min(MOST_BLOCKS);
        let sizes = [count, blocks, own_blocks].map(|size| size as u64);
        row.copy_from_slice(&[&addresses[..], &sizes, &numbers.map(f64::to_bits)].concat());
        blocks += own_blocks;
    }
    let (step, dtype) = ([&shared.map(f64::to_bits), table.as_flattened()].concat(), jobs[0].weights.dtype());
    let kernel = |name| gpu.kernel(&SOURCE, format_args!("{name}<{dtype}>"));
    let squares = Meta::new([blocks, 3], dtype.computed_in(), gpu.device());
    let squares = (settings.grad_clip != 0.0).then(|| gpu.empty(&squares)).transpose()?;
    let grid = Grid::new([blocks, 1, 1], [THREADS, 1, 1]);
    // SAFETY: the jobs hold their tensors, which are contiguous and of one length, and nothing shares those that are
    // written. `squares` is new, and has three elements for each block.
    unsafe {
        if let Some(squares) = &squares {
            launch!(kernel("measure")?, grid, squares, &step[..])?;
        }
        launch!(kernel("update")?, grid, squares.as_ref(), &step[..])?;
    }
    jobs.iter_mut().for_each(|job| job.state.updates += 1);
    Ok(())
}

impl Job<'_> {
    /// The addresses and the numbers of the kernel's `Parameter`.
    fn prepare(&mut self, gpu: &Cuda, settings: &Settings) -> Result<([u64; 6], [f64; 4])> {
        let Self { state, weights, gradient } = self;
        state.keep_average(settings.use_averages, weights)?;
        if weights.dtype().is_half() && state.master.is_none() {
            state.master = Some(weights.widen()?);
        }
        if settings.method != Method::Sgd && state.moments.is_none() {
            state.moments = Some([zeros_beside(weights)?, zeros_beside(weights)?]);
        }
        *gradient = gradient.contiguous()?;
        let mut addresses = [writable(gpu, weights)?, gpu.address(gradient)?, 0, 0, 0, 0];
        if let Some([m, v]) = state.moments.as_mut().filter(|_| settings.method != Method::Sgd) {
            (addresses[2], addresses[3]) = (writable(gpu, m)?, writable(gpu, v)?);
        }
        addresses[4] = state.average.as_mut().map_or(Ok(0), |average| writable(gpu, average))?;
        addresses[5] = state.master.as_mut().map_or(Ok(0), |master| writable(gpu, master))?;
        Ok((addresses, settings.numbers(state)))
    }
}

/// The address of `x`, which is first replaced by a copy if it is shared or has gaps.
fn writable(gpu: &Cuda, x: &mut Tensor) -> Result<u64> {
    *x = x.contiguous()?;
    if !gpu.claim(x) {
        *x = x.mul(1.0)?;
        if !gpu.claim(x) {
            return Err(Error::invalid("an optimizer cannot run while a graph is recorded"));
        }
    }
    gpu.address(x)
}
