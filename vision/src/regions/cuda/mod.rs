//! Region pooling on a GPU, with the channels last so that neighbouring threads read neighbouring memory.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};

use super::plan::bad_roi;
use super::{Pool, Pooling, Sampling, Step};

const HEADER: &str = include_str!("plan.cuh");
static PLAN: Source = Source::new("plan.cu", include_str!("plan.cu")).with_header("plan.cuh", HEADER);
static POOL: Source = Source::new("pool.cu", include_str!("pool.cu")).with_header("plan.cuh", HEADER);

pub(super) fn run(pool: &Pool, gpu: &'static Cuda, inputs: &[&Tensor], output: &Meta) -> Result<Vec<Tensor>> {
    let (dtype, channels) = (output.dtype, output.shape[1]);
    let plan = Plan::new(pool, gpu, inputs[1], dtype.computed_in())?;
    let channels_last = |x: &Tensor| x.permute([0, 2, 3, 1])?.contiguous();
    let (given, chosen) = (channels_last(inputs[0])?, inputs.get(2).map(|&x| channels_last(x)).transpose()?);
    let result = gpu.empty(&output.with_shape([0, 2, 3, 1].map(|axis| output.shape[axis])))?;
    let choices = (pool.step == Step::Choose).then(|| gpu.empty(&result.meta().with_dtype(DType::U32))).transpose()?;

    let is_aligned =
        |x: &Tensor| gpu.address(x).is_ok_and(|address| address.is_multiple_of(4 * x.dtype().size() as u64));
    let held = if channels.is_multiple_of(4) && chosen.iter().chain([&given]).all(is_aligned) { 4 } else { 1 };
    let (grid, packs) = (Grid::for_each(result.len() / held), channels / held);
    let kernel = |name: &str| gpu.kernel(&POOL, format_args!("{name}<{dtype}, {held}>"));
    // SAFETY: every tensor is contiguous, aligned for `held` elements, and has the sizes of the plan, whose bins stay in
    // the images. A bad roi has no bins. The results are new.
    unsafe {
        match (pool.step, &chosen) {
            (Step::Choose, _) => {
                launch!(kernel("choose")?, grid, &result, choices.as_ref(), &given, &plan.words, packs)?
            }
            (Step::Read, None) => launch!(kernel("average")?, grid, &result, &given, &plan.words, packs)?,
            (Step::Read, Some(chosen)) => {
                let kernel = gpu.kernel(&POOL, format_args!("read_chosen<{dtype}>"))?;
                launch!(kernel, Grid::for_each(result.len()), &result, chosen, &given, &plan.words, channels)?;
            }
            (Step::Spread, chosen) => {
                let (masks, covers, words) = plan.index(pool, gpu)?;
                let kernel = gpu.kernel(&POOL, format_args!("spread<{dtype}, {held}, {}>", chosen.is_some()))?;
                launch!(kernel, grid, &result, chosen.as_ref(), &given, &plan.words, packs, &masks, &covers, words)?;
            }
        }
    }
    [result].into_iter().chain(choices).map(|y| y.permute([0, 3, 1, 2])).collect()
}

/// The kernels' `Plan`, and the memory that it points to.
struct Plan {
    words: [u64; 12],
    rois: usize,
    _memory: Tensor,
}

impl Plan {
    /// A bad roi is the error of the next read.
    fn new(pool: &Pool, gpu: &'static Cuda, rois: &Tensor, dtype: DType) -> Result<Self> {
        let (grid, [images, height, width], count) = (pool.grid, pool.images, rois.shape()[0]);
        let ([rows, columns], average) = (grid.output_shape, grid.mode == Pooling::Average);
        let ([down, across], aligned) = match grid.sampling {
            Sampling::Bilinear { sample_points, aligned } => (sample_points, aligned),
            Sampling::Pixels => ([0, 0], false),
        };
        // In words: a `Bin` takes two, and its `Points` three.
        let bins = count * (rows + columns);
        let weights = if average { (count * (height + width) + 2 * bins) * dtype.size() } else { 0 };
        let memory = gpu.empty(&Meta::new([5 * bins + count + weights.div_ceil(8)], DType::U64, gpu.device()))?;
        let start = gpu.address(&memory)? as usize;
        let [image_of, of_bins, points, weights] = [5 * bins, 0, 2 * bins, 5 * bins + count].map(|at| start + 8 * at);
        let words = [count, images, height, rows, down, width, columns, across, image_of, of_bins, points, weights];
        let words = words.map(|word| word as u64);

        let faults = gpu.faults(grid.op(), "rois", |fault| {
            bad_roi(fault.op, &fault.row, fault.numbers[0] as usize, fault.numbers[1] as usize)
        })?;
        let (rois, whole_pixels) = (rois.contiguous()?, grid.sampling == Sampling::Pixels);
        let (kernel, scale) =
            (gpu.kernel(&PLAN, format_args!("plan_bins<{}, {dtype}>", rois.dtype()))?, grid.spatial_scale);
        // SAFETY: the rois are `count` rows of five, and the new memory has room for each table of the plan.
        unsafe {
            launch!(kernel, Grid::for_each(bins), &words, &rois, scale, whole_pixels, aligned, average, &faults)?
        };
        Ok(Self { words, rois: count, _memory: memory })
    }

    /// Which rois read each line and image, which of their bins do, and how many 64-bit words a mask has.
    fn index(&self, pool: &Pool, gpu: &'static Cuda) -> Result<(Tensor, Tensor, usize)> {
        let ([images, height, width], words) = (pool.images, self.rois.div_ceil(64));
        let masks = gpu.empty(&Meta::new([height + width + images, words], DType::U64, gpu.device()))?;
        let covers = gpu.empty(&Meta::new([height + width, self.rois], DType::U32, gpu.device()))?;
        let (kernel, grid) = (gpu.kernel(&PLAN, "index_rois")?, Grid::for_each(64 * masks.len()));
        // SAFETY: both tensors are new, and have the sizes that the kernel takes from the plan.
        unsafe { launch!(kernel, grid, &masks, &covers, &self.words, 2 * words)? };
        Ok((masks, covers, words))
    }
}
