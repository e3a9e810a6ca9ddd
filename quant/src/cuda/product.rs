//! Convolutions and linear layers.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::launch;
use sinew_ops_cuda::toolkit::{Grid, Source, derived};

use super::{Gpu, aligned, finish, source, stored_as};
use crate::Format;
use crate::operations::product::Product;

static PRODUCT: Source = source!("product.cu");
static STAGE: Source = source!("stage.cu");

/// The bytes that are fetched at once, and the terms of one step of the product.
const CHUNK: usize = 16;
const STEP: usize = 64;
/// The pixels and channels of a block, from the most efficient to the most parallel.
const TILES: [[usize; 2]; 3] = [[128, 128], [128, 64], [64, 64]];
/// Pixels and coordinates are counted in 32 bits.
const MOST_PIXELS: usize = 1 << 30;

/// `None` leaves a product with too many pixels to the decomposition.
pub(crate) fn product(gpu: Gpu, op: &Product, inputs: &[&Tensor], output: &Meta) -> Result<Option<Tensor>> {
    let shape = Geometry::new(op, inputs, output)?;
    if shape.pixels().max(shape.rows.size).max(shape.columns.size) > MOST_PIXELS {
        return Ok(None);
    }
    let (weight, channels, wide) = (inputs[1], output.shape[1], op.finish.is_wide());
    let packed = derived(weight, (op.format, shape.is_depthwise()), || Packed::new(gpu, op.format, weight, &shape))?;
    let factors = derived(weight, op.clone(), || {
        Tensor::from_vec(op.factors(channels).map(|factor| factor as f32).collect(), [channels], gpu.device())
    })?;

    // A result finer than `f32` is rare. Plain ops finish its exact sums.
    let (bias, residual) = if wide { (None, None) } else { op.extras(inputs) };
    let bias = bias.map(Tensor::contiguous).transpose()?;
    let residual = residual.map(|residual| channels_last(gpu, Format::Nchw, residual)).transpose()?;
    let mut epilogue = Vec::with_capacity(9);
    for tensor in [Some(&packed.sums), Some(&*factors), bias.as_ref(), residual.as_ref()] {
        epilogue.push(tensor.map_or(Ok(0), |tensor| gpu.address(tensor))?);
    }
    epilogue.push(i64::from(op.input.zero_point()) as u64);
    epilogue.extend(finish(&op.finish));

    let dtype = if wide { DType::I32 } else { output.dtype };
    let y = gpu.empty(&Meta::new([0, 2, 3, 1].map(|axis| output.shape[axis]), dtype, output.device))?;
    let (from, to) = (inputs[0].dtype(), stored_as(dtype));
    if shape.is_depthwise() {
        let (x, held) = (channels_last(gpu, op.format, inputs[0])?, if channels.is_multiple_of(4) { 4 } else { 1 });
        let kernel = gpu.kernel(&PRODUCT, format_args!("depthwise<{from}, {to}, {held}>"))?;
        // SAFETY: the tensors are aligned, channels last and of the geometry's sizes. Taps outside the image aren't read.
        // The epilogue's tensors are alive, and have an entry for each channel or each result. `y` is new.
        unsafe {
            launch!(kernel, Grid::for_each(y.len() / held), &y, &x, &packed.weights, &shape.words(), &epilogue[..])?
        };
    } else {
        let ((x, shape), steps) = (staged(gpu, op, inputs[0], shape)?, packed.weights.len() / channels / STEP);
        let tile @ [rows, columns] = shape.tile(gpu);
        let kernel = gpu.kernel(&PRODUCT, format_args!("product<{from}, {to}, {rows}, {columns}>"))?;
        let grid = Grid::new([shape.blocks(tile), 1, 1], [2 * columns, 1, 1]);
        // SAFETY: as above. The depth is a multiple of a chunk, and each row of the weights has that many steps.
        unsafe { launch!(kernel, grid, &y, &x, &packed.weights, &shape.words(), steps, &epilogue[..])? };
    }
    let y = y.permute([0, 3, 1, 2])?;
    if wide { op.finish_sums(&y, inputs).map(Some) } else { Ok(Some(y)) }
}

fn channels_last(gpu: Gpu, format: Format, x: &Tensor) -> Result<Tensor> {
    aligned(gpu, &if format == Format::Nchw4 { x.permute([0, 2, 3, 1, 4]) } else { x.permute([0, 2, 3, 1]) }?)
}

fn strides(x: &Tensor) -> Result<[u64; 4]> {
    let strides = x.strides()?;
    Ok(std::array::from_fn(|axis| strides[axis] as u64))
}

/// The images with whole chunks in each group of each pixel, and the convolution that is left to do on them.
fn staged(gpu: Gpu, op: &Product, x: &Tensor, shape: Geometry) -> Result<(Tensor, Geometry)> {
    if shape.depth.is_multiple_of(CHUNK) {
        return Ok((channels_last(gpu, op.format, x)?, shape));
    }
    let (x, depth, size) = (op.format.to_nchw(x)?, shape.row_terms(), shape.columns.outputs);
    let unfolded = gpu.empty(&x.meta().with_shape([shape.images, shape.rows.size, size, shape.groups, depth]))?;
    let (kernel, grid) = (gpu.kernel(&STAGE, "unfold")?, Grid::for_each(unfolded.len() / 4));
    // SAFETY: the strides and the geometry are those of `x`, and the new tensor has the sizes that follow from them.
    unsafe { launch!(kernel, grid, &unfolded, &x, &strides(&x)?, &shape.words(), depth / 4, op.input.zero_point())? };
    let columns = Axis { size, outputs: size, taps: 1, stride: 1, padding: 0, dilation: 1 };
    Ok((unfolded, Geometry { columns, depth, ..shape }))
}

/// A weight as the kernels read it.
struct Packed {
    weights: Tensor,
    /// That of each output channel.
    sums: Tensor,
}

impl Packed {
    fn new(gpu: Gpu, format: Format, weight: &Tensor, shape: &Geometry) -> Result<Self> {
        let (weight, outputs) = (format.to_nchw(weight)?, weight.shape()[0]);
        let (rows, columns) = (shape.rows.taps, shape.columns.taps);
        let (row_terms, terms) = match shape.is_depthwise() {
            true => (columns, rows * columns),
            false => (shape.row_terms(), (rows * shape.row_terms()).next_multiple_of(STEP)),
        };
        let (first, step) = if shape.is_depthwise() { (1, outputs) } else { (terms, 1) };
        let weights = gpu.empty(&weight.meta().with_shape([outputs * terms]))?;
        let sums = gpu.empty(&Meta::new([outputs], DType::I32, gpu.device()))?;
        let (kernel, grid) = (gpu.kernel(&STAGE, "pack")?, Grid::new([outputs, 1, 1], [64, 1, 1]));
        // SAFETY: the strides and sizes are those of the weight, and both orders fill the new tensor exactly.
        unsafe {
            launch!(
                kernel,
                grid,
                &weights,
                &sums,
                &weight,
                &strides(&weight)?,
                shape.depth,
                rows,
                columns,
                row_terms,
                terms,
                first,
                step
            )?;
        }
        Ok(Self { weights, sums })
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    outputs: usize,
    taps: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
}

/// The kernels' `Geometry`.
#[derive(Clone, Copy)]
struct Geometry {
    rows: Axis,
    columns: Axis,
    images: usize,
    groups: usize,
    /// The bytes that one group has in a pixel.
    depth: usize,
    outputs_per_group: usize,
}

impl Geometry {
    fn new(op: &Product, inputs: &[&Tensor], output: &Meta) -> Result<Self> {
        let (options, [_, depth, ..]) = (op.options, op.format.sizes("product", "weight", inputs[1].shape())?);
        let [rows, columns] = [0, 1].map(|side| Axis {
            size: inputs[0].shape()[2 + side],
            outputs: output.shape[2 + side],
            taps: inputs[1].shape()[2 + side],
            stride: options.stride[side],
            padding: options.padding[side],
            dilation: options.dilation[side],
        });
        let (images, groups) = (output.shape[0], options.groups);
        Ok(Self { rows, columns, images, groups, depth, outputs_per_group: output.shape[1] / groups })
    }

    fn is_depthwise(&self) -> bool {
        self.depth == 1 && self.outputs_per_group == 1
    }

    fn pixels(&self) -> usize {
        self.images * self.rows.outputs * self.columns.outputs
    }

    /// The terms in one row of the kernel, in whole chunks.
    fn row_terms(&self) -> usize {
        (self.columns.taps * self.depth).next_multiple_of(CHUNK)
    }

    fn blocks(&self, [rows, columns]: [usize; 2]) -> usize {
        self.pixels().div_ceil(rows) * self.groups * self.outputs_per_group.div_ceil(columns)
    }

    /// The largest tile that wastes no more channels than the smallest, and still gives each multiprocessor two blocks.
    fn tile(&self, gpu: Gpu) -> [usize; 2] {
        let [.., smallest] = TILES;
        let covered = |[_, columns]: [usize; 2]| self.outputs_per_group.next_multiple_of(columns);
        let suits =
            |&tile: &[usize; 2]| covered(tile) == covered(smallest) && self.blocks(tile) >= 2 * gpu.multiprocessors();
        TILES.into_iter().find(suits).unwrap_or(smallest)
    }

    fn words(&self) -> [u64; 16] {
        let [rows, columns] =
            [self.rows, self.columns].map(|at| [at.size, at.outputs, at.taps, at.stride, at.padding, at.dilation]);
        let rest = [self.images, self.groups, self.depth, self.outputs_per_group];
        let mut all = rows.into_iter().chain(columns).chain(rest);
        std::array::from_fn(|_| all.next().unwrap_or(0) as u64)
    }
}
