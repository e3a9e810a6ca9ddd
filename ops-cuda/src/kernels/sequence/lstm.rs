//! One level of an LSTM: a product for the inputs of all steps, then one kernel for the recurrence of both directions.
//!
//! Sequences never meet, so a block that has all the units of its few sequences runs all their steps in one launch.
//! Where that would leave the card idle, the units are spread over blocks, and each step is a launch.

use std::ops::Range;

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::Lstm;
use sinew_ops_core::{Result, Tensor};

use crate::kernels::{Gpu, Outputs};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("lstm.cu", include_str!("lstm.cu"));

/// How many sequences a block takes.
const LANES: usize = 8;
/// How many columns of the recurrent product it takes at a time.
const TILE: usize = 32;
/// Up to this many units, a step in one block takes about as long as a launch.
const FEW_UNITS: usize = 128;

/// One use of the op.
struct Level<'a> {
    op: &'a Lstm,
    gpu: Gpu,
    /// Each direction's input weight, recurrent weight, bias, first hidden state and first cell.
    directions: Vec<[Tensor; Lstm::WEIGHTS]>,
    /// The hidden states, cells and gates.
    outputs: Vec<Tensor>,
    units: usize,
}

impl<'a> Level<'a> {
    fn new(op: &'a Lstm, gpu: Gpu, weights: &[&Tensor], outputs: Vec<Tensor>) -> Result<Self> {
        let direction = |&[input, recurrent, bias, hidden, cell]: &[&Tensor; Lstm::WEIGHTS]| {
            Ok([input.clone(), recurrent.contiguous()?, bias.clone(), hidden.contiguous()?, cell.contiguous()?])
        };
        let directions = weights.as_chunks().0.iter().map(direction).collect::<Result<_>>()?;
        Ok(Self { op, gpu, directions, units: outputs[1].size(2)?, outputs })
    }

    /// One of the weights, for each direction.
    fn each(&self, position: usize) -> impl Iterator<Item = &Tensor> {
        self.directions.iter().map(move |weights| &weights[position])
    }

    /// The kernels' `Level`. The lengths keep their two tables alive.
    fn words(&self) -> Result<Vec<u64>> {
        let (gpu, lengths) = (self.gpu, &self.op.lengths);
        let mut words = addresses::<2>(gpu, &[lengths.offsets(gpu.device())?, lengths.order(gpu.device())?])?.to_vec();
        let gates = self.op.order.blocks().map(|block| block * self.units);
        words.extend([lengths.len(), lengths.total(), self.units].iter().chain(&gates).map(|&size| size as u64));
        words.extend(addresses::<2>(gpu, self.each(3))?);
        words.extend(addresses::<2>(gpu, self.each(4))?);
        words.extend(addresses::<3>(gpu, &self.outputs)?);
        Ok(words)
    }

    /// Runs all the steps, or for the `gradient` runs them backwards.
    ///
    /// # Safety
    /// `last` is the kernel's last parameter, and what the kernel writes may be written.
    unsafe fn recur(&self, gradient: bool, last: &[u64]) -> Result<()> {
        let (gpu, units, count, level) = (self.gpu, self.units, self.directions.len(), self.words()?);
        let (name, columns, depth) =
            if gradient { ("roll_back", units.div_ceil(4), 4 * units) } else { ("unroll", units, units) };
        let packed = gpu.empty(&self.outputs[0].meta().with_shape([count, columns, depth, 4]))?;
        let kernel = |name| gpu.kernel(&SOURCE, format_args!("{name}<{}>", packed.dtype()));
        let (recurrent, grid) = (addresses::<2>(gpu, self.each(1))?, Grid::for_each(columns * depth).repeated(count));
        // SAFETY: the recurrent weights are contiguous, and `packed` is new and has those sizes.
        unsafe { launch!(kernel("pack")?, grid, &packed, &recurrent, &level[..], columns, depth, gradient)? };

        let (kernel, groups) = (kernel(name)?, self.op.lengths.len().div_ceil(LANES));
        let launch = |tiles: usize, steps: Range<isize>| {
            // Shuffles need whole warps.
            let grid = Grid::new([groups, tiles, count], [LANES, columns.min(TILE).next_multiple_of(32 / LANES), 1]);
            // SAFETY: `level` describes contiguous tensors. A step reads only what the step before it has written,
            // in the same block or in an earlier launch. The caller vouches for the rest.
            unsafe { launch!(kernel, grid, &level[..], &packed, steps.start, steps.end, last) }
        };
        let steps = -isize::from(gradient)..self.op.lengths.longest() as isize;
        if units <= FEW_UNITS || groups * count >= gpu.multiprocessors {
            return launch(1, steps);
        }
        let alone = |step| launch(columns.div_ceil(TILE), step..step + 1);
        if gradient { steps.rev().try_for_each(alone) } else { steps.into_iter().try_for_each(alone) }
    }
}

/// Null past the last tensor.
fn addresses<'a, const N: usize>(gpu: Gpu, tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<[u64; N]> {
    let mut words = [0; N];
    for (word, tensor) in words.iter_mut().zip(tensors) {
        *word = gpu.address(tensor)?;
    }
    Ok(words)
}

pub(crate) fn forward(op: &Lstm, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    // States that were rounded at each step would drift.
    if inputs[0].dtype().is_half() {
        return Ok(None);
    }
    let level = Level::new(op, gpu, &inputs[1..], outputs.iter().map(|meta| gpu.empty(meta)).collect::<Result<_>>()?)?;
    let project = |[input, _, bias, ..]: &[Tensor; Lstm::WEIGHTS]| inputs[0].linear(input, Some(bias))?.contiguous();
    let projected = level.directions.iter().map(project).collect::<Result<Vec<_>>>()?;
    // SAFETY: the outputs are new, and each projection has the shape of one direction's gates.
    unsafe { level.recur(false, &addresses::<2>(gpu, &projected)?)? };
    Ok(Some(level.outputs))
}

pub(crate) fn backward(
    op: &Lstm,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Option<Derivatives>> {
    let ([Some(dy), None, None], false) = (cotangents, call.inputs[0].dtype().is_half()) else { return Ok(None) };
    let (x, weights) = (&call.inputs[0], call.inputs[1..].iter().collect::<Vec<_>>());
    let level = Level::new(op, gpu, &weights, call.outputs.iter().map(Tensor::contiguous).collect::<Result<_>>()?)?;
    let (rows, count, units) = (op.lengths.total(), level.directions.len(), level.units);
    let empty = |shape: &[usize]| gpu.empty(&x.meta().with_shape(shape));
    let (d_sums, d_states) = (empty(&[rows, count * 4 * units])?, empty(&[op.lengths.len(), count, 2, units])?);
    let (dy, earlier) = (dy.contiguous()?, empty(&[count, rows, units])?);
    // SAFETY: these have the shapes of the kernel's `Gradients`, and the last three are new.
    unsafe { level.recur(true, &addresses::<4>(gpu, [&dy, &d_sums, &d_states, &earlier])?)? };

    // What can be had for both directions at once.
    let any = |position: usize| wanted[1 + position..].iter().step_by(Lstm::WEIGHTS).any(|&wanted| wanted);
    let d_inputs = any(0).then(|| d_sums.t()?.matmul(x)).transpose()?;
    let d_biases = any(2).then(|| d_sums.sum(0)).transpose()?;
    let d_states = (any(3) || any(4)).then(|| d_states.sum(0)).transpose()?;
    let mut gradients =
        vec![wanted[0].then(|| d_sums.matmul(&Tensor::concat(&level.each(0).collect::<Vec<_>>(), 0)?)).transpose()?];
    for (direction, wanted) in wanted[1..].chunks(Lstm::WEIGHTS).enumerate() {
        let own = |both: &Tensor| both.narrow(0, direction * 4 * units, 4 * units);
        let state = |which: usize| d_states.as_ref().map(|states| states.at(0, direction)?.at(0, which));
        let d_recurrent = wanted[1].then(|| own(&d_sums.t()?)?.matmul(&earlier.at(0, direction)?));
        for gradient in [d_inputs.as_ref().map(own), d_recurrent, d_biases.as_ref().map(own), state(0), state(1)] {
            gradients.push(gradient.transpose()?);
        }
    }
    Ok(Some(gradients))
}
