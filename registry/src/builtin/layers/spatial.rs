//! The layers over images.

use sinew_layers::{self as layers, Activation, Initializer, Model, ResNet};
use sinew_ops_core::spatial::PoolOptions;

use super::checked;
use crate::{Argument, Error, Registry, Result, Slot, register};

type Channels = Option<usize>;
type Init = Option<Initializer>;

const ACTIVATIONS: [(&str, Activation); 10] = [
    ("dish", Activation::Dish),
    ("gelu", Activation::Gelu),
    ("hard_swish", Activation::HardSwish),
    ("hard_swish_mobilenet", Activation::HardSwishMobilenet),
    ("mish", Activation::Mish),
    ("relu", Activation::Relu),
    ("relu6", Activation::ClippedLinear { slope: 1.0, offset: 0.0, min: 0.0, max: 6.0 }),
    ("sigmoid", Activation::Sigmoid),
    ("swish", Activation::Swish),
    ("tanh", Activation::Tanh),
];

pub(super) fn activation_named(layer: &str, argument: &str, name: &str) -> Result<Activation> {
    let found = ACTIVATIONS.iter().find(|(known, _)| *known == name);
    found.map(|&(_, function)| function).ok_or_else(|| {
        let names = ACTIVATIONS.map(|(name, _)| name).join(", ");
        Error::argument(layer, argument, format_args!("one of {names}"), name)
    })
}

/// A height and a width.
struct Sides([usize; 2]);

impl Argument for Sides {
    fn expected() -> String {
        "a whole number, or two for height and width".to_owned()
    }

    fn read(slot: &Slot) -> Result<Self> {
        let sides = match slot.value().is_array() {
            true => Vec::<usize>::read(slot)?.try_into().map_err(|_| slot.mismatch())?,
            false => [usize::read(slot)?; 2],
        };
        Ok(Self(sides))
    }
}

fn windows(Sides(size): Sides, stride: Option<Sides>, Sides(padding): Sides, ceil_mode: bool) -> PoolOptions {
    PoolOptions::new(size).stride(stride.map_or(size, |stride| stride.0)).padding(padding).ceil_mode(ceil_mode)
}

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// Convolves `[batch, channels, length]`. `nO` and `nI` count channels.
        "Conv1d.v1"(
            nO: usize, kernel_size: usize, nI: Channels = null, stride: usize = 1, padding: usize = 0,
            dilation: usize = 1, groups: usize = 1, bias: bool = true, init_W: Init = null,
        ) -> Model {
            let layer = layers::conv1d(nO, kernel_size).stride(stride).padding(padding).dilation(dilation);
            checked(layer.inputs(nI).groups(groups).bias(bias).init_weights(init_W))
        }
        /// Convolves `[batch, channels, height, width]`. `nO` and `nI` count channels.
        "Conv2d.v1"(
            nO: usize, kernel_size: Sides, nI: Channels = null, stride: Sides = 1, padding: Sides = 0,
            dilation: Sides = 1, groups: usize = 1, bias: bool = true, init_W: Init = null,
        ) -> Model {
            let layer = layers::conv2d(nO, kernel_size.0).stride(stride.0).padding(padding.0).dilation(dilation.0);
            checked(layer.inputs(nI).groups(groups).bias(bias).init_weights(init_W))
        }
        /// The transpose of `Conv2d.v1`, which a stride makes enlarge the image.
        "ConvTranspose2d.v1"(
            nO: usize, kernel_size: Sides, nI: Channels = null, stride: Sides = 1, padding: Sides = 0,
            output_padding: Sides = 0, dilation: Sides = 1, groups: usize = 1, bias: bool = true, init_W: Init = null,
        ) -> Model {
            let layer = layers::conv_transpose2d(nO, kernel_size.0).stride(stride.0).padding(padding.0);
            let layer = layer.output_padding(output_padding.0).dilation(dilation.0);
            checked(layer.inputs(nI).groups(groups).bias(bias).init_weights(init_W))
        }
        /// Normalizes each channel: by the batch in training, and by running statistics in prediction.
        "BatchNorm.v1"(nI: Channels = null, eps: f64 = 0.00001, momentum: f64 = 0.1) -> Model {
            checked(layers::batch_norm_with(nI, eps, momentum))
        }
        /// The largest value in each window. A null `stride` is the `kernel_size`.
        "max_pool2d.v1"(
            kernel_size: Sides, stride: Option<Sides> = null, padding: Sides = 0, ceil_mode: bool = false,
        ) -> Model {
            checked(layers::max_pool2d(windows(kernel_size, stride, padding, ceil_mode)))
        }
        /// The mean of each window. A null `stride` is the `kernel_size`.
        "avg_pool2d.v1"(
            kernel_size: Sides, stride: Option<Sides> = null, padding: Sides = 0, ceil_mode: bool = false,
            count_include_pad: bool = true,
        ) -> Model {
            let options = windows(kernel_size, stride, padding, ceil_mode);
            checked(layers::avg_pool2d(options.count_include_pad(count_include_pad)))
        }
        /// Averages images of any size down to `output_shape`.
        "adaptive_avg_pool2d.v1"(output_shape: Sides = 1) -> Model { checked(layers::adaptive_avg_pool2d(output_shape.0)) }
        /// Turns each example of a batch into one row.
        "flatten.v1"() -> Model { Ok(layers::flatten()) }
        /// Gives each example of a batch this `shape`.
        "reshape.v1"(shape: Vec<usize>) -> Model { Ok(layers::reshape(shape)) }
        /// Applies dish, gelu, hard_swish, hard_swish_mobilenet, mish, relu, relu6, sigmoid, swish or tanh to each element.
        "activation.v1"(function: String = "relu") -> Model {
            activation_named("activation", "function", &function).map(layers::activation)
        }
        /// A ResNet of depth 18, 26, 34, 50, 101 or 152 without its head: one row of features for each RGB image.
        "ResNet.v1"(depth: usize) -> Model { Ok(ResNet::with_depth(depth)?.features()) }
    }
}
