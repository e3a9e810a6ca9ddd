//! The three passes of a convolution, as products with one image's patches.

use super::descriptors::Convolution;
use super::problem::{Pass, Problem};
use crate::libraries::product::{Matrix, multiply};

impl Problem {
    /// For each tap of the filter and each output position, the input position that it reads, unless that is padding.
    fn sources(&self) -> Vec<Option<usize>> {
        let Convolution { padding, stride, dilation, .. } = self.convolution;
        let [input, filter, output] = [&self.x, &self.w, &self.y].map(|layout| [layout.dims[2], layout.dims[3]]);
        let points = |[height, width]: [usize; 2]| (0..height * width).map(move |index| [index / width, index % width]);
        let source = |tap: [usize; 2], position: [usize; 2]| {
            let [row, column] = [0, 1].map(|axis| {
                let padded = position[axis] * stride[axis] + tap[axis] * dilation[axis];
                padded.checked_sub(padding[axis]).filter(|&source| source < input[axis])
            });
            Some(row? * input[1] + column?)
        };
        points(filter).flat_map(|tap| points(output).map(move |position| source(tap, position))).collect()
    }

    /// The operands and the result are in the order of their dimensions.
    pub(super) fn convolve(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let (groups, sources) = (self.convolution.groups, self.sources());
        let [pixels, taps, positions] =
            [&self.x, &self.w, &self.y].map(|layout| layout.dims[2..].iter().product::<usize>());
        let (inputs, outputs) = (self.w.dims[1], self.w.dims[0] / groups);
        let depth = inputs * taps;
        let mut result = vec![0.0; self.layouts()[2].dims.iter().product()];
        let mut patches = vec![0.0; depth * positions];
        let gather = |patches: &mut [f64], image: &[f64]| {
            for (patches, plane) in patches.chunks_mut(sources.len()).zip(image.chunks(pixels)) {
                patches
                    .iter_mut()
                    .zip(&sources)
                    .for_each(|(x, source)| *x = source.map_or(0.0, |source| plane[source]));
            }
        };
        // A part is one group of one image.
        for part in 0..self.x.dims[0] * groups {
            let range = |index: usize, len: usize| index * len..(index + 1) * len;
            let (x, w, y) =
                (range(part, inputs * pixels), range(part % groups, outputs * depth), range(part, outputs * positions));
            match self.pass {
                Pass::Forward => {
                    gather(&mut patches, &a[x]);
                    let (w, patches) = (Matrix(&b[w], [depth, 1]), Matrix(&patches, [positions, 1]));
                    multiply(self.precision, w, patches, [positions, depth], &mut result[y]);
                }
                Pass::BackwardFilter => {
                    gather(&mut patches, &a[x]);
                    let (dy, patches) = (Matrix(&b[y], [positions, 1]), Matrix(&patches, [1, positions]));
                    multiply(self.precision, dy, patches, [depth, positions], &mut result[w]);
                }
                Pass::BackwardData => {
                    patches.fill(0.0);
                    let (w, dy) = (Matrix(&a[w], [1, depth]), Matrix(&b[y], [positions, 1]));
                    multiply(self.precision, w, dy, [positions, outputs], &mut patches);
                    for (patches, plane) in patches.chunks(sources.len()).zip(result[x].chunks_mut(pixels)) {
                        let terms = sources.iter().zip(patches).filter_map(|(source, term)| source.zip(Some(term)));
                        terms.for_each(|(source, term)| plane[source] += term);
                    }
                }
            }
        }
        result
    }
}
