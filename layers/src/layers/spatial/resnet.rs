//! The residual networks of He, Zhang, Ren and Sun (2015), out of ordinary layers.

use sinew_ops_core::spatial::PoolOptions;

use crate::{Activation, Error, Initializer, Model, Result, activation, adaptive_avg_pool2d, add, batch_norm, chain};
use crate::{conv2d, flatten, max_pool2d, residual};

/// Each depth, whether its blocks are bottlenecks, and how many each stage has.
const DEPTHS: [(usize, bool, [usize; 4]); 6] = [
    (18, false, [2, 2, 2, 2]),
    (26, true, [2, 2, 2, 2]),
    (34, false, [3, 4, 6, 3]),
    (50, true, [3, 4, 6, 3]),
    (101, true, [3, 4, 23, 3]),
    (152, true, [3, 8, 36, 3]),
];

/// A ResNet without its head. As in torchvision and timm, a bottleneck strides in its 3×3 convolution.
///
/// ```
/// use sinew_layers::{ResNet, chain, softmax};
///
/// let resnet = ResNet::with_depth(18)?;
/// let classifier = chain((resnet.features(), softmax(10).inputs(resnet.width())));
/// # Ok::<(), sinew_layers::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResNet {
    bottleneck: bool,
    blocks: [usize; 4],
}

impl ResNet {
    /// The network of depth 18, 26, 34, 50, 101 or 152.
    pub fn with_depth(depth: usize) -> Result<Self> {
        let found = DEPTHS.iter().find(|(known, ..)| *known == depth);
        found.map(|&(_, bottleneck, blocks)| Self { bottleneck, blocks }).ok_or_else(|| {
            Error::argument("resnet", "depth", format_args!("one of {:?}", DEPTHS.map(|(depth, ..)| depth)), depth)
        })
    }

    /// The layers with weights on the longest path, counting the stem and a head.
    pub fn depth(&self) -> usize {
        2 + self.blocks.iter().sum::<usize>() * if self.bottleneck { 3 } else { 2 }
    }

    /// How many features an image gets.
    pub fn width(&self) -> usize {
        self.outputs(512)
    }

    /// Maps `[batch, 3, height, width]` to `[batch, features]`.
    ///
    /// It is a chain of the stem, four stages, a mean over the image and [`flatten`]. A stage is a chain of blocks. A
    /// block is a chain of a sum and a ReLU: a [`residual`] of its convolutions, or an [`add`] of those and a projection.
    ///
    /// The layers have timm's names, such as `conv1`, `layer2.0.bn1` and `layer2.0.downsample`.
    pub fn features(&self) -> Model {
        let [conv, norm] = normalized(3, 64, 7, 2);
        let pool = max_pool2d(PoolOptions::new(3).stride(2).padding(1));
        let stem = chain((conv.named("conv1"), norm.named("bn1"), relu(1), pool.named("maxpool")));
        let mut layers = vec![stem.inline()];
        for (stage, &count) in self.blocks.iter().enumerate() {
            let width = 64 << stage;
            let first =
                if stage == 0 { self.block(64, width, 1) } else { self.block(self.outputs(width / 2), width, 2) };
            let others = (1..count).map(|_| self.block(self.outputs(width), width, 1));
            let blocks: Vec<_> = std::iter::once(first).chain(others).collect();
            layers.push(chain(blocks).named(format!("layer{}", stage + 1)));
        }
        layers.extend([adaptive_avg_pool2d(1).named("global_pool"), flatten().named("flatten")]);
        chain(layers).with_dim("nO", self.width())
    }

    fn outputs(&self, width: usize) -> usize {
        if self.bottleneck { 4 * width } else { width }
    }

    fn block(&self, inputs: usize, width: usize, stride: usize) -> Model {
        let outputs = self.outputs(width);
        let steps = match self.bottleneck {
            true => vec![
                normalized(inputs, width, 1, 1),
                normalized(width, width, 3, stride),
                normalized(width, outputs, 1, 1),
            ],
            false => vec![normalized(inputs, width, 3, stride), normalized(width, outputs, 3, 1)],
        };
        let last = steps.len();
        let mut branch = Vec::new();
        for (number, [conv, norm]) in (1..).zip(steps) {
            branch.push(conv.named(format!("conv{number}")));
            branch.push(norm.named(format!("bn{number}")));
            if number < last {
                branch.push(relu(number));
            }
        }
        let branch = chain(branch).inline();
        let sum = if inputs == outputs && stride == 1 {
            residual(branch)
        } else {
            add((branch, chain(normalized(inputs, outputs, 1, stride)).named("downsample")))
        };
        chain((sum.inline(), relu(last)))
    }
}

fn relu(number: usize) -> Model {
    activation(Activation::Relu).named(format!("act{number}"))
}

/// A convolution and its batch norm.
fn normalized(inputs: usize, outputs: usize, kernel_size: usize, stride: usize) -> [Model; 2] {
    let conv = conv2d(outputs, kernel_size).inputs(inputs).stride(stride).padding(kernel_size / 2).bias(false);
    [conv.init_weights(Initializer::he_uniform()).build(), batch_norm(outputs)]
}
