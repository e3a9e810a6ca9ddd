//! Convolution and pooling, which floats and quantized tensors share.

use sinew_ops_core::spatial::{ConvOptions, PoolOptions};

use super::{Array, Draw};

impl Draw {
    /// The options of a convolution, and shapes for its images and its weight. Channels come in multiples of `unit`.
    pub fn convolution(&mut self, unit: usize) -> (ConvOptions, [usize; 4], [usize; 4]) {
        let [inputs, outputs, height, width] = self.sizes(4);
        let [inputs, outputs] = [inputs, outputs].map(|channels| channels.next_multiple_of(unit));
        let (groups, inputs, outputs) = match self.below(5) {
            0 => (inputs.max(1), unit, unit * self.pick(&[1, 1, 2])),
            1 => (self.pick(&[2, 3]), inputs, outputs),
            _ => (1, inputs, outputs),
        };
        let batch = self.pick(&[1, 1, 1, 2, 2, 3, 0]);
        let plain = self.below(4) == 0;
        let mut pair =
            |usual: usize, choices: &[usize]| [(); 2].map(|()| if plain { usual } else { self.dice.pick(choices) });
        let (kernel, stride) = (pair(3, &[1, 1, 2, 3, 3, 5]), pair(1, &[1, 1, 2, 3]));
        let (padding, dilation) = (pair(1, &[0, 0, 1, 2, 4]), pair(1, &[1, 1, 1, 2]));
        let side = |axis: usize, size: usize| {
            size.max(((kernel[axis] - 1) * dilation[axis] + 1).saturating_sub(2 * padding[axis]))
        };
        let images = [batch, groups * inputs, side(0, height), side(1, width)];
        let options = ConvOptions::new().stride(self.pair(stride)).padding(self.pair(padding));
        let options = options.dilation(self.pair(dilation)).groups(self.count(&[groups]));
        (options, images, [groups * outputs, inputs, kernel[0], kernel[1]])
    }

    /// The options of pooling, and a shape for its images.
    pub fn pooling(&mut self) -> (PoolOptions, [usize; 4]) {
        let ([batch, channels, height, width], kernel) =
            (self.sizes(4), [(); 2].map(|()| self.pick(&[1, 2, 2, 3, 3, 5])));
        let (stride, padding) =
            (kernel.map(|size| self.dice.pick(&[1, 2, size, 4])), kernel.map(|size| self.below(size / 2 + 1)));
        let side = |axis: usize, size: usize| size.max(kernel[axis] - 2 * padding[axis]).max(1);
        let images = [batch, channels, side(0, height), side(1, width)];
        let options = PoolOptions::new(self.pair(kernel)).stride(self.pair(stride)).padding(self.pair(padding));
        (options.ceil_mode(self.flag()).count_include_pad(self.flag()), images)
    }

    /// These two counts.
    pub fn pair(&mut self, [first, second]: [usize; 2]) -> [usize; 2] {
        match self.below(2) {
            0 => [self.count(&[first]), self.note(second)],
            _ => [self.note(first), self.count(&[second])],
        }
    }
}

impl Array {
    /// Convolves images with a weight, or does the transpose of that.
    pub fn convolve(&self, weight: &Self, options: ConvOptions, transposed: bool) -> Self {
        let ConvOptions { stride, padding, dilation, groups, output_padding, .. } = options;
        let ([batch, channels, height, width], [filters, seen, rows, columns]) = (self.sizes(), weight.sizes());
        assert!(filters % groups == 0 && channels == if transposed { filters } else { seen * groups });
        let (given, kernel) = ([height, width], [rows, columns]);
        let made = [0, 1].map(|axis| match (kernel[axis] - 1) * dilation[axis] + 1 {
            reach if transposed => (given[axis] - 1) * stride[axis] + reach + output_padding[axis] - 2 * padding[axis],
            reach => (given[axis] + 2 * padding[axis] - reach) / stride[axis] + 1,
        });
        // Each position of the strided side, with a tap and the position that this meets on the other side.
        let (strided, dense) = if transposed { (given, made) } else { (made, given) };
        let [down, across] = [0, 1].map(|axis| {
            let taps = (0..strided[axis]).flat_map(|at| (0..kernel[axis]).map(move |tap| (at, tap)));
            let meets = |(at, tap)| {
                Some([at, tap, usize::checked_sub(at * stride[axis] + tap * dilation[axis], padding[axis])?])
            };
            taps.filter_map(meets).filter(|meeting| meeting[2] < dense[axis]).collect::<Vec<_>>()
        });
        let sizes = [strided[1], columns, dense[1]];
        let join = |down: &[usize; 3], across: &[usize; 3]| std::array::from_fn(|at| down[at] * sizes[at] + across[at]);
        let meetings: Vec<[usize; 3]> =
            down.iter().flat_map(|down| across.iter().map(|across| join(down, across))).collect();

        let outputs = if transposed { seen * groups } else { filters };
        let mut y = Self::from_fn(&[batch, outputs, made[0], made[1]], self.dtype, |_| 0.0);
        for (image, pair) in (0..batch).flat_map(|image| (0..filters * seen).map(move |pair| (image, pair))) {
            let (filter, channel) = (pair / seen, pair / seen / (filters / groups) * seen + pair % seen);
            let (from, to) = if transposed { (filter, channel) } else { (channel, filter) };
            let x = &self.data[(image * channels + from) * height * width..];
            let (y, taps) =
                (&mut y.data[(image * outputs + to) * made[0] * made[1]..], &weight.data[pair * rows * columns..]);
            for &[strided, tap, dense] in &meetings {
                let (from, to) = if transposed { (strided, dense) } else { (dense, strided) };
                y[to] += x[from] * taps[tap];
            }
        }
        y
    }

    /// Pools images. `function` takes the pixels of a window, and the number of cells that an average divides by.
    pub fn pool(&self, options: PoolOptions, function: fn(&[f64], usize) -> f64) -> Self {
        let PoolOptions { kernel_size, stride, padding, ceil_mode, count_include_pad, .. } = options;
        let windows = |axis: usize| {
            let (side, size, step, before) = (self.shape[2 + axis], kernel_size[axis], stride[axis], padding[axis]);
            let end = side + 2 * before;
            let is_kept =
                |&start: &usize| start + size <= end || ceil_mode && start + size < end + step && start < side + before;
            let window = |start: usize| {
                let pixels: Vec<_> =
                    (start.max(before)..(start + size).min(before + side)).map(|at| at - before).collect();
                (if count_include_pad { size.min(end - start) } else { pixels.len() }, pixels)
            };
            (0..end).step_by(step).take_while(is_kept).map(window).collect()
        };
        self.windows([windows(0), windows(1)], function)
    }

    /// The means of as many windows as give images of this size.
    pub fn adaptive_means(&self, size: [usize; 2]) -> Self {
        let windows = |axis: usize| {
            let (side, count) = (self.shape[2 + axis], size[axis]);
            (0..count)
                .map(|at| at * side / count..((at + 1) * side).div_ceil(count))
                .map(|span| (span.len(), span.collect()))
                .collect()
        };
        self.windows([windows(0), windows(1)], |pixels, count| pixels.iter().sum::<f64>() / count as f64)
    }

    fn windows(&self, [down, across]: [Vec<(usize, Vec<usize>)>; 2], function: fn(&[f64], usize) -> f64) -> Self {
        let [batch, channels, ..] = self.sizes::<4>();
        Self::from_fn(&[batch, channels, down.len(), across.len()], self.dtype, |at| {
            let ((height, rows), (width, columns)) = (&down[at[2]], &across[at[3]]);
            let pixels =
                rows.iter().flat_map(|&row| columns.iter().map(move |&column| self.at(&[at[0], at[1], row, column])));
            function(&pixels.collect::<Vec<_>>(), height * width)
        })
    }
}
