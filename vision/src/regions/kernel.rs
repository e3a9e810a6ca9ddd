//! Region pooling on the CPU: a task for each `N` channels of each image. In the gradient one task thus adds up all
//! that reaches a pixel, in the order of the rois.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::threads;
use sinew_ops_cpu::toolkit::{Buffer, rows_per_task};

use super::block::Block;
use super::plan::Plan;
use super::{Pool, Step};
use crate::real::Real;
use crate::tasks::try_for_each;

pub(super) fn run<T: Real, const N: usize>(pool: &Pool, inputs: &[&Tensor], output: &Meta) -> Result<Vec<Tensor>> {
    let mut result = Buffer::<T>::new(output.len())?;
    let chosen = inputs.get(2).map(|choices| choices.contiguous()).transpose()?;
    let job = Job::<T, N> {
        plan: Plan::new(pool, inputs[1])?,
        images: pool.images,
        channels: output.shape[1],
        bins: pool.grid.output_shape.iter().product(),
        chosen: chosen.as_ref().map(Tensor::as_slice).transpose()?,
    };
    let mut choices = (pool.step == Step::Choose).then(|| Buffer::new(output.len())).transpose()?;
    match pool.step {
        Step::Spread => job.spread(inputs[0].contiguous()?.as_slice()?, &mut result)?,
        Step::Choose | Step::Read => job.gather(inputs[0], &mut result, choices.as_deref_mut())?,
    }
    let choices = choices.map(|choices| choices.into_tensor(&output.shape));
    [result.into_tensor(&output.shape)].into_iter().chain(choices).collect()
}

struct Job<'a, T, const N: usize> {
    plan: Plan<T>,
    images: [usize; 3],
    channels: usize,
    bins: usize,
    /// The choices of an earlier step.
    chosen: Option<&'a [u32]>,
}

/// Where one block's results for one roi go.
struct Destination<'a, T> {
    roi: usize,
    values: &'a mut [T],
    choices: Option<&'a mut [u32]>,
}

impl<T: Real, const N: usize> Job<'_, T, N> {
    fn blocks(&self) -> usize {
        self.channels.div_ceil(N)
    }

    /// Cuts `[items, channels, len]` into the part of each block of each item.
    fn parts<'a, E>(&self, all: &'a mut [E], len: usize) -> impl Iterator<Item = &'a mut [E]> {
        all.chunks_mut(self.channels * len).flat_map(move |item| item.chunks_mut(N * len))
    }

    /// One block's part of one roi in `[rois, channels, bins]`.
    fn part<'a, E>(&self, all: &'a [E], roi: usize, block: usize) -> &'a [E] {
        &all[(roi * self.channels + block * N) * self.bins..][..N.min(self.channels - block * N) * self.bins]
    }

    fn gather(&self, x: &Tensor, values: &mut [T], choices: Option<&mut [u32]>) -> Result<()> {
        let (pixels, strides) = x.as_strided::<T>()?;
        let mut choices = choices.map(|choices| self.parts(choices, self.bins));
        let mut work: Vec<_> = (self.parts(values, self.bins).enumerate())
            .map(|(part, values)| {
                let (roi, block) = (part / self.blocks(), part % self.blocks());
                let choices = choices.as_mut().and_then(Iterator::next);
                ((self.plan.images[roi], block), Destination { roi, values, choices })
            })
            .collect();
        work.sort_by_key(|&(source, _)| source);
        // With fewer blocks than threads, the rois are shared out too.
        let most = work.len().div_ceil(threads()).max(rows_per_task(N * self.bins));
        let tasks = work.chunk_by_mut(|a, b| a.0 == b.0).flat_map(|all| all.chunks_mut(most));
        try_for_each(tasks, |task| {
            let (image, number) = task[0].0;
            let channels = N.min(self.channels - number * N);
            let mut block = Block::<T, N>::zeros(&self.plan, self.plan.window(task.iter().map(|(_, to)| to.roi)))?;
            let first = image * strides[0] + number * N * strides[1];
            block.load(&pixels[first..], [strides[1], strides[2], strides[3]], channels);
            let mut turned = Buffer::new(self.bins * N)?;
            for (_, Destination { roi, values, choices }) in task {
                let bins = turned.as_chunks_mut().0;
                match (choices, self.chosen) {
                    (Some(choices), _) => block.choose(*roi, bins, choices),
                    (None, Some(chosen)) => block.read_chosen(*roi, bins, self.part(chosen, *roi, number)),
                    (None, None) => block.read(*roi, bins),
                }
                T::transpose(&turned, N, values, self.bins, [self.bins, channels]);
            }
            Ok(())
        })
    }

    fn spread(&self, values: &[T], planes: &mut [T]) -> Result<()> {
        let [images, height, width] = self.images;
        let mut rois = vec![Vec::new(); images];
        self.plan.images.iter().enumerate().for_each(|(roi, &image)| rois[image].push(roi));
        try_for_each(self.parts(planes, height * width).enumerate(), |(part, planes)| {
            let (rois, number) = (&rois[part / self.blocks()], part % self.blocks());
            let mut block = Block::<T, N>::zeros(&self.plan, self.plan.window(rois.iter().copied()))?;
            let mut turned = Buffer::zeroed(self.bins * N)?;
            for &roi in rois {
                let values = self.part(values, roi, number);
                T::transpose(values, self.bins, &mut turned, N, [values.len() / self.bins, self.bins]);
                match self.chosen {
                    Some(chosen) => block.spread_chosen(roi, turned.as_chunks().0, self.part(chosen, roi, number)),
                    None => block.spread(roi, turned.as_chunks().0),
                }
            }
            block.store(planes, height, width);
            Ok(())
        })
    }
}
