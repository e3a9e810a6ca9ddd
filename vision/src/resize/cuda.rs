//! Resizing on a GPU. The card works out the taps too, so nothing is uploaded, and the gradient only gathers.

use sinew_ops_core::extend::{Meta, apply_one};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};

use super::{Filter, Interpolation, Resample};

static SOURCE: Source = Source::new("resize.cu", include_str!("cuda.cu"));

/// The planes that one thread works on.
const HELD: usize = 8;
/// With more taps for an output than this, it is cheaper to filter one side at a time.
const MOST_TAPS: usize = 150;

pub(super) fn resample(op: &Resample, gpu: &'static Cuda, x: &Tensor, output: &Meta) -> Result<Tensor> {
    let (filters, [images, channels, height, width]) =
        ([op.rows, op.columns], [0, 1, 2, 3].map(|axis| x.shape()[axis]));
    let [down, across] = filters.map(|filter| filter.most_taps(op.transposed));
    if down * across > MOST_TAPS && filters.iter().all(|filter| *filter != Filter::keeping(filter.from)) {
        let wide = apply_one(&Resample { rows: Filter::keeping(height), ..*op }, &[&x.widen()?])?;
        let columns = Filter::keeping(op.side(&op.columns));
        return apply_one(&Resample { columns, ..*op }, &[&wide])?.cast(x.dtype());
    }

    // Channels that are last in memory stay so.
    let (order, back, planes, depth) = match channels > 1 && x.strides()?[1] == 1 && height * width > 1 {
        true => ([0, 2, 3, 1], [0, 3, 1, 2], images, channels),
        false => ([0, 1, 2, 3], [0, 1, 2, 3], images * channels, 1),
    };
    let (x, y) =
        (x.permute(order)?.contiguous()?, gpu.empty(&output.with_shape(order.map(|axis| output.shape[axis])))?);
    let (grid, described) = (Grid::for_each(y.len() / planes * planes.div_ceil(HELD)), filters.map(Filter::words));
    let of_images = |name: &str| gpu.kernel(&SOURCE, format_args!("{name}<{}, {HELD}>", x.dtype()));
    if !op.transposed && filters.iter().all(|filter| filter.mode == Interpolation::Nearest) {
        // SAFETY: both tensors are contiguous with the filters' sides, `y` is new, and positions are clamped.
        unsafe { launch!(of_images("pick")?, grid, &y, &x, described.as_flattened(), planes, depth)? };
        return y.permute(back);
    }

    let dtype = x.dtype().computed_in();
    let of_weights = |name: &str| gpu.kernel(&SOURCE, format_args!("{name}<{dtype}>"));
    let mut taps = Taps::new(gpu, filters, false, dtype)?;
    // SAFETY: each table is new, and has room for its width, which no span exceeds. Spans lie within their side.
    // The images are as above.
    unsafe {
        launch!(of_weights("plan")?, taps.grid, &taps.words, described.as_flattened())?;
        if op.transposed {
            let turned = Taps::new(gpu, filters, true, dtype)?;
            launch!(of_weights("transpose")?, turned.grid, &turned.words, &taps.words)?;
            taps = turned;
        }
        launch!(of_images("resample")?, grid, &y, &x, &taps.words, planes, height, width, depth)?;
    }
    y.permute(back)
}

/// Room for the kernels' `Sides<Taps>`.
struct Taps {
    words: [u64; 8],
    /// A thread for each sample of each side.
    grid: Grid,
    _memory: Tensor,
}

impl Taps {
    fn new(gpu: &'static Cuda, filters: [Filter; 2], transposed: bool, dtype: DType) -> Result<Self> {
        let samples = filters.map(|filter| if transposed { filter.from } else { filter.to });
        let widths = filters.map(|filter| filter.most_taps(transposed));
        // A span takes one word.
        let sizes = [0, 1].map(|side| samples[side] + (samples[side] * widths[side] * dtype.size()).div_ceil(8));
        let memory = gpu.empty(&Meta::new([sizes[0] + sizes[1]], DType::U64, gpu.device()))?;
        let start = gpu.address(&memory)? as usize;
        let side = |side: usize| {
            let spans = start + 8 * side * sizes[0];
            [spans, spans + 8 * samples[side], samples[side], widths[side]]
        };
        let words = std::array::from_fn(|at| side(at / 4)[at % 4] as u64);
        Ok(Self { words, grid: Grid::for_each(samples[0].max(samples[1])).repeated(2), _memory: memory })
    }
}

impl Filter {
    fn words(self) -> [u64; 6] {
        let radius = if self.mode == Interpolation::Nearest { 0 } else { self.radius() as u64 };
        let factor = self.factor.unwrap_or(0.0).to_bits();
        [self.from as u64, self.to as u64, radius, self.align_corners.into(), self.antialias.into(), factor]
    }

    /// No output reads more pixels than this or, if `transposed`, no pixel is read by more outputs.
    fn most_taps(self, transposed: bool) -> usize {
        let pixels = match self.mode {
            Interpolation::Nearest => 1.0,
            _ if self.antialias => (2.0 * f64::from(self.radius()) * self.unscale(1.0).max(1.0)).ceil() + 2.0,
            _ => 2.0 * f64::from(self.radius()),
        };
        let step = self.position(1.0) - self.position(0.0);
        if transposed { ((pixels / step + 2.0) as usize).min(self.to) } else { (pixels as usize).min(self.from) }
    }
}
