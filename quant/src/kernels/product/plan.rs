//! How a convolution is cut into dot products of 32-bit words.
//!
//! With channels last, the values under one row of the kernel follow each other in memory, so the images are read in
//! place as a few runs per output pixel. A word holds four bytes where the processor has VNNI or `sdot`, and two 16-bit values
//! elsewhere, whose products cannot saturate. A run is rounded up to whole words, and the surplus meets zero weights.

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::internal::Isa;
use sinew_ops_cpu::toolkit::{Simd, lanes};
use sinew_ops_cpu::vectorize;

use crate::kernels::dot::tile_vectors;
use crate::operations::product::Product;

/// All that the packed form of a weight depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Packing {
    /// The output channels of a group. Depthwise channels count as one group, since they share vectors.
    pub(super) columns: usize,
    /// The values in a run.
    pub(super) run: usize,
    /// The runs in a sum.
    pub(super) runs: usize,
    /// The values in a word.
    pub(super) per_word: usize,
    pub(super) lanes: usize,
    /// The output channels of a full tile.
    pub(super) panel: usize,
}

impl Packing {
    pub(super) fn words_per_run(&self) -> usize {
        self.run.div_ceil(self.per_word)
    }

    /// The words in a sum.
    pub(super) fn depth(&self) -> usize {
        self.runs * self.words_per_run()
    }

    /// The words of a group's packed weights.
    pub(super) fn group_len(&self) -> usize {
        self.columns.next_multiple_of(self.lanes) * self.depth()
    }
}

pub(super) struct Plan {
    /// Batch, channels, height and width of the input.
    pub(super) image: [usize; 4],
    /// The same of the output.
    pub(super) output: [usize; 4],
    pub(super) options: ConvOptions,
    pub(super) packing: Packing,
    /// Whether each output channel sees just the input channel of its number.
    pub(super) depthwise: bool,
    /// The bytes that a value of the staged images takes.
    pub(super) value_size: usize,
    /// A run is read in whole multiples of this many values.
    pub(super) unit: usize,
    pub(super) kernel: [usize; 2],
}

impl Plan {
    pub(super) fn new(op: &Product, inputs: &[&Tensor], output: &Meta) -> Result<Self> {
        fn sizes<S: Simd>(_: S) -> (usize, usize) {
            (lanes::<S>(), lanes::<S>() * tile_vectors::<S>())
        }
        let (options, image) = (op.options, op.format.sizes(op.name(), "x", inputs[0].shape())?);
        let [outputs, seen, kernel @ ..] = op.format.sizes(op.name(), "weight", inputs[1].shape())?;
        let depthwise = options.groups > 1 && seen == 1 && outputs == options.groups;
        let joined = if options.groups == 1 && options.dilation[1] == 1 { kernel[1] } else { 1 };
        let (lanes, panel) = vectorize!(simd => sizes(simd));
        let per_word = if Isa::has_byte_dot() { 4 } else { 2 };
        let columns = if depthwise { outputs } else { outputs / options.groups };
        Ok(Self {
            image,
            output: [0, 1, 2, 3].map(|axis| output.shape[axis]),
            options,
            packing: Packing {
                columns,
                run: seen * joined,
                runs: kernel[0] * kernel[1] / joined,
                per_word,
                lanes,
                panel,
            },
            depthwise,
            value_size: if depthwise { 1 } else { 4 / per_word },
            unit: 4,
            kernel,
        })
    }

    /// The plan that stages the images as they are, to be read channels last in vectors of `i16`.
    pub(super) fn of_plain_bytes(&self) -> Self {
        Self { options: self.options.padding(0), value_size: 1, unit: 2 * self.packing.lanes, ..*self }
    }

    /// The height and width of the padded images.
    pub(super) fn padded(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.image[2 + axis] + 2 * self.options.padding[axis])
    }

    /// The bytes from one staged image to the next, from row to row, and from pixel to pixel.
    pub(super) fn strides(&self) -> [usize; 3] {
        let ([height, width], pixel) = (self.padded(), self.image[1] * self.value_size);
        [height.saturating_mul(width.saturating_mul(pixel)), width.saturating_mul(pixel), pixel]
    }

    /// How many bytes after the corner of a window each run starts.
    pub(super) fn run_offsets(&self) -> Vec<usize> {
        let ([_, row, pixel], [down, across]) = (self.strides(), self.options.dilation);
        let per_row = self.packing.runs / self.kernel[0];
        (0..self.packing.runs).map(|run| run / per_row * down * row + run % per_row * across * pixel).collect()
    }

    /// How many bytes a tile reads from the start of a run.
    pub(super) fn run_reach(&self) -> usize {
        if self.depthwise { self.packing.panel } else { 4 * self.packing.words_per_run() }
    }
}
