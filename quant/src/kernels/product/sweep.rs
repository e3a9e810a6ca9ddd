//! Covering the output with tiles, on all threads.

use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use sinew_ops_cpu::toolkit::for_each_index;

use super::ending::Ending;
use super::plan::Plan;
use super::tile::{LINE_WORDS, Panel, TILE_ROWS, Tile};

/// A full tile takes about ten microseconds for this many words.
const WORDS_PER_TASK: usize = 2560;
/// What finishing a tile costs, in words.
const FINISH_WORDS: usize = 8;
/// Weights of more bytes don't stay in a core's cache beside the images.
const CACHED_WEIGHTS: usize = 512 * 1024;

pub(super) struct Sweep<'a> {
    pub(super) plan: &'a Plan,
    pub(super) images: &'a [u8],
    pub(super) weights: &'a [i32],
    pub(super) ending: &'a Ending<'a>,
}

impl Sweep<'_> {
    /// Fills `out` with the bytes of the result, channels last.
    pub(super) fn run(&self, out: &mut [u8]) {
        let (packing, [batch, channels, height, width]) = (self.plan.packing, self.plan.output);
        let (pixels, run_offsets) = (batch * height * width, self.plan.run_offsets());
        let panels = channels / packing.columns * self.panels_per_group();

        // A cell is a block of pixels by one panel. Neighbouring cells share whichever is dearer to fetch.
        let tiles_per_task = WORDS_PER_TASK.div_ceil(packing.depth() + FINISH_WORDS);
        let block = (tiles_per_task * TILE_ROWS).min(pixels);
        let (blocks, cells_per_task) = (pixels.div_ceil(block), tiles_per_task / block.div_ceil(TILE_ROWS));
        let by_panel = size_of_val(self.weights) > self.images.len().min(CACHED_WEIGHTS);

        let out = AtomicPtr::new(out.as_mut_ptr());
        for_each_index((blocks * panels).div_ceil(cells_per_task), |task| {
            for cell in (task * cells_per_task..blocks * panels).take(cells_per_task) {
                let (nth, panel) =
                    if by_panel { (cell % blocks, cell / blocks) } else { (cell / panels, cell % panels) };
                let pixels = nth * block..pixels.min((nth + 1) * block);
                // SAFETY: `out` is the whole output, and each cell comes once.
                unsafe { self.cell(pixels, panel, &run_offsets, out.load(Relaxed)) };
            }
        });
    }

    fn panels_per_group(&self) -> usize {
        self.plan.packing.columns.div_ceil(self.plan.packing.panel)
    }

    /// # Safety
    /// `out` is the whole output, and nothing else touches this cell of it.
    unsafe fn cell(&self, pixels: Range<usize>, panel: usize, run_offsets: &[usize], out: *mut u8) {
        let (plan, packing, stride) = (self.plan, self.plan.packing, self.plan.output[1]);
        let (group, column) = (panel / self.panels_per_group(), panel % self.panels_per_group() * packing.panel);
        let (channel, &Ending { starts, factors, finisher, residual, size }) =
            (group * packing.columns + column, self.ending);
        let panel = Panel {
            columns: packing.panel.min(packing.columns - column),
            weights: &self.weights[group * packing.group_len() + column * packing.depth()..],
            run_offsets,
            words_per_run: packing.words_per_run(),
            depthwise: plan.depthwise,
            starts: &starts[channel..],
            factors: &factors[channel..],
            finisher,
            stride,
            size,
        };
        let images = &self.images[if plan.depthwise { channel } else { group * packing.run * plan.value_size }..];
        let reach = run_offsets[run_offsets.len() - 1] + plan.run_reach();

        // Early tiles each fetch a part of the next panel, whose first tile would otherwise wait for it.
        let (panel_len, part_len) = (packing.panel * packing.depth(), LINE_WORDS * packing.depth());
        let ahead = |tile: usize| match tile.checked_sub(1).map(|nth| nth * part_len) {
            Some(start) if start < panel_len => panel.weights.as_ptr().wrapping_add(panel_len + start),
            _ => panel.weights.as_ptr(),
        };

        let (mut pixel, mut corners) = (pixels.start, Corners::at(plan, pixels.start));
        while pixel < pixels.end {
            let (rows, first) = (Tile::rows(pixels.end - pixel), pixel * stride + channel);
            let mut windows = [images.as_ptr(); TILE_ROWS];
            windows[..rows].fill_with(|| images[corners.advance()..][..reach].as_ptr());
            let residual = residual.map(|residual| &residual[first..]);
            let ahead = ahead(pixel / TILE_ROWS);
            // SAFETY: slicing checked each window as far as its last run is read, and the tile lies in the cell.
            unsafe { Tile { panel: &panel, windows, ahead, residual, out: out.add(first * size) }.run(rows) };
            pixel += rows;
        }
    }
}

/// Where the windows of successive output pixels start in the staged images.
struct Corners {
    /// Image, row and column of the next pixel.
    position: [usize; 3],
    steps: [usize; 3],
    size: [usize; 2],
}

impl Corners {
    fn at(plan: &Plan, pixel: usize) -> Self {
        let ([image, row, column], [_, _, height, width], stride) = (plan.strides(), plan.output, plan.options.stride);
        let position = [pixel / (height * width), pixel / width % height, pixel % width];
        Self { position, steps: [image, row * stride[0], column * stride[1]], size: [height, width] }
    }

    #[inline]
    fn advance(&mut self) -> usize {
        let [image, y, x] = self.position;
        self.position = match (y + 1 < self.size[0], x + 1 < self.size[1]) {
            (_, true) => [image, y, x + 1],
            (true, false) => [image, y + 1, 0],
            (false, false) => [image + 1, 0, 0],
        };
        image * self.steps[0] + y * self.steps[1] + x * self.steps[2]
    }
}
