//! Cross-entropy of class ids for logits that lie one plane per class, as row-major images do. The vectors run along
//! the pixels, so nothing is transposed.

use std::ops::Range;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{
    Buffer, Select, Simd, SimdBase, for_each, for_vectors, load, math, rows_per_task, splat, store,
};
use sinew_ops_cpu::vectorize;

use super::CrossEntropy;

/// A pixel's classes are summed in order, which would make the sum of more than this many inaccurate.
const MOST_CLASSES: usize = 256;

/// The target of a class is `kept·label + shared`.
pub(super) struct Planes<'a> {
    logits: &'a [f32],
    ids: &'a [i64],
    classes: usize,
    pixels: usize,
    ignored: Option<i64>,
    kept: f32,
    shared: f32,
}

impl<'a> Planes<'a> {
    /// Takes logits with the classes on axis 1, and contiguous labels. Gives `None` unless this kernel suits them.
    pub(super) fn new(options: &CrossEntropy, pred: &'a Tensor, label: &'a Tensor) -> Option<Self> {
        let (classes, pixels) = (pred.shape()[1], pred.shape()[2..].iter().product());
        let (logits, ids, [kept, shared]) = (pred.as_slice().ok()?, label.as_slice().ok()?, options.shares(classes));
        (pixels >= 16 && classes <= MOST_CLASSES).then_some(Self {
            logits,
            ids,
            classes,
            pixels,
            ignored: options.ignore_index,
            kept,
            shared,
        })
    }

    /// The pixels of a task, whose logits stay in the cache between passes.
    fn per_task(&self) -> usize {
        rows_per_task(self.classes / 2).next_multiple_of(64)
    }

    /// The image and the pixels of each task.
    fn tasks(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (pixels, each) = (self.pixels, self.per_task());
        let of_image =
            move |image| (0..pixels).step_by(each).map(move |first| (image, first..pixels.min(first + each)));
        (0..self.ids.len() / pixels).flat_map(of_image)
    }

    #[inline(always)]
    fn plane(&self, image: usize, class: usize, pixels: &Range<usize>) -> &'a [f32] {
        &self.logits[(image * self.classes + class) * self.pixels..][pixels.clone()]
    }

    /// The class of each pixel, unless it is ignored.
    fn ids(&self, image: usize, pixels: &Range<usize>) -> impl Iterator<Item = Option<usize>> {
        self.ids[image * self.pixels..][pixels.clone()]
            .iter()
            .map(|&id| (Some(id) != self.ignored).then_some(id as usize))
    }

    pub(super) fn losses(&self) -> Result<Buffer<f32>> {
        let mut losses = Buffer::new(self.ids.len())?;
        let parts = losses.chunks_exact_mut(self.pixels).flat_map(|image| image.chunks_mut(self.per_task()));
        for_each(self.tasks().zip(parts), |((image, pixels), losses)| {
            let [largest, mut logs] = vectorize!(simd => self.exponentiate(simd, image, &pixels, &mut []));
            vectorize!(simd => for_vectors(simd, logs.len(), #[inline(always)] |at| {
                store(simd, math::log1p(simd, load(simd, &logs[at.clone()], 0.0)), &mut logs[at]);
            }));
            losses.fill(0.0);
            for class in (0..self.classes).filter(|_| self.shared != 0.0) {
                let terms = self.plane(image, class, &pixels).iter().zip(&largest).zip(&logs);
                vectorize!(_ => for (loss, ((x, largest), log)) in losses.iter_mut().zip(terms) {
                    *loss += self.shared * (largest - x + log);
                });
            }
            for (pixel, (loss, id)) in losses.iter_mut().zip(self.ids(image, &pixels)).enumerate() {
                let surprise = |id| largest[pixel] - self.plane(image, id, &pixels)[pixel] + logs[pixel];
                *loss = id.map_or(0.0, |id| if self.kept == 0.0 { *loss } else { *loss + self.kept * surprise(id) });
            }
        });
        Ok(losses)
    }

    /// `d_loss·(softmax - target)`, laid out as the logits are.
    pub(super) fn gradient(&self, d_losses: &[f32]) -> Result<Buffer<f32>> {
        let (mut gradient, per_image) = (Buffer::new(self.logits.len())?, self.pixels.div_ceil(self.per_task()));
        let mut tasks: Vec<_> = self.tasks().map(|task| (task, Vec::with_capacity(self.classes))).collect();
        for (nth, plane) in gradient.chunks_exact_mut(self.pixels).enumerate() {
            for ((_, planes), part) in
                tasks[nth / self.classes * per_image..].iter_mut().zip(plane.chunks_mut(self.per_task()))
            {
                planes.push(part);
            }
        }
        for_each(tasks, |((image, pixels), mut planes)| {
            let d_losses = &d_losses[image * self.pixels..][pixels.clone()];
            let [largest, excess] = vectorize!(simd => self.exponentiate(simd, image, &pixels, &mut planes));
            vectorize!(simd => for plane in &mut planes {
                for_vectors(simd, plane.len(), #[inline(always)] |at| {
                    let probability = load(simd, &plane[at.clone()], 0.0) / (load(simd, &excess[at.clone()], 0.0) + 1.0);
                    store(simd, (probability - self.shared) * load(simd, &d_losses[at.clone()], 0.0), &mut plane[at]);
                });
            });
            for (pixel, (id, d_loss)) in self.ids(image, &pixels).zip(d_losses).enumerate() {
                match id {
                    // The most likely class, whose probability may be too near 1 to subtract from.
                    Some(id) if self.plane(image, id, &pixels)[pixel] == largest[pixel] => {
                        let others = excess[pixel] / (excess[pixel] + 1.0);
                        planes[id][pixel] = (self.shared * (self.classes - 1) as f32 - others) * d_loss;
                    }
                    Some(id) => planes[id][pixel] -= self.kept * d_loss,
                    None => planes.iter_mut().for_each(|plane| plane[pixel] = 0.0),
                }
            }
        });
        Ok(gradient)
    }

    /// Each pixel's largest logit, and by how much its sum of `exp(x - largest)` exceeds 1. The `powers`, if there are
    /// any, get those terms.
    #[inline(always)]
    fn exponentiate<S: Simd>(
        &self,
        simd: S,
        image: usize,
        pixels: &Range<usize>,
        powers: &mut [&mut [f32]],
    ) -> [Vec<f32>; 2] {
        let mut largest = self.plane(image, 0, pixels).to_vec();
        // The largest logits are counted apart, since small powers would be lost beside their 1.
        let (mut ties, mut excess) = (vec![-1.0; pixels.len()], vec![0.0; pixels.len()]);
        for class in 1..self.classes {
            let x = self.plane(image, class, pixels);
            for_vectors(
                simd,
                x.len(),
                #[inline(always)]
                |at| {
                    let larger = load(simd, &largest[at.clone()], 0.0).max(load(simd, &x[at.clone()], 0.0));
                    store(simd, larger, &mut largest[at]);
                },
            );
        }
        for class in 0..self.classes {
            let (x, mut powers) = (self.plane(image, class, pixels), powers.get_mut(class));
            for_vectors(
                simd,
                x.len(),
                #[inline(always)]
                |at| {
                    let gap = load(simd, &x[at.clone()], 0.0) - load(simd, &largest[at.clone()], 0.0);
                    let power = math::exp(simd, gap);
                    let tie = gap.simd_eq(0.0).select(power, splat(simd, 0.0));
                    store(simd, load(simd, &ties[at.clone()], 0.0) + tie, &mut ties[at.clone()]);
                    store(simd, load(simd, &excess[at.clone()], 0.0) + (power - tie), &mut excess[at.clone()]);
                    if let Some(powers) = &mut powers {
                        store(simd, power, &mut powers[at]);
                    }
                },
            );
        }
        excess.iter_mut().zip(ties).for_each(|(excess, ties)| *excess += ties);
        [largest, excess]
    }
}
