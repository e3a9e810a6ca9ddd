//! Convolutions, which absorb a batch norm, a sum and an activation that follow them.

use std::borrow::Cow;

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::spatial::{ConvOptions, MAX_STEP, Pair};

use super::batch_norm::BatchNorm;
use super::{expect_channels, input_channels, pair};
use crate::layers::expect_positive;
use crate::setting::Setting;
use crate::{Error, Init, Initializer, Layer, Model, Pass, Result, Role, ShapeRule, Tail, Value};

const SETTINGS: &[Setting] = &[
    Setting::of::<Vec<usize>>("kernel_size"),
    Setting::of::<Vec<usize>>("stride"),
    Setting::of::<Vec<usize>>("padding"),
    Setting::of::<Vec<usize>>("dilation"),
    Setting::of::<usize>("groups"),
    Setting::of::<Vec<usize>>("output_padding"),
];

/// The layers that [`conv1d`], [`conv2d`] and [`conv_transpose2d`] make. They have `W`, shaped as the op of the same
/// name takes it, and `b` of shape `[nO]` unless they were built without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conv {
    /// Along a sequence.
    Sequence,
    /// Over an image.
    Image,
    /// Over an image, transposed.
    Transposed,
}

impl Conv {
    /// The options of `model`, which holds this layer.
    pub fn options(&self, model: &Model) -> Result<ConvOptions> {
        let options = ConvOptions::new().stride(pair(model, "stride")?).padding(pair(model, "padding")?);
        let options = options.dilation(pair(model, "dilation")?).groups(model.attr("groups")?);
        Ok(options.output_padding(pair(model, "output_padding")?))
    }

    fn weight_shape(self, model: &Model) -> Result<Vec<usize>> {
        self.check(model)?;
        let (inputs, outputs, groups) = (model.dim("nI")?, model.dim("nO")?, model.attr::<usize>("groups")?);
        let [height, width] = pair(model, "kernel_size")?;
        Ok(match self {
            Self::Sequence => vec![outputs, inputs / groups, width],
            Self::Image => vec![outputs, inputs / groups, height, width],
            Self::Transposed => vec![inputs, outputs / groups, height, width],
        })
    }

    /// Whether `other` is known to be like the result for `x`.
    fn is_like_result(self, other: &Meta, x: &Tensor, weight: &Tensor, options: ConvOptions) -> bool {
        let (Self::Image, &[batch, _, height, width], &[outputs, _, rows, columns]) = (self, x.shape(), weight.shape())
        else {
            return false;
        };
        let size = options.output_size("conv2d", [height, width], [rows, columns]);
        size.is_ok_and(|[height, width]| *other == x.meta().with_shape([batch, outputs, height, width]))
    }
}

/// The scale and the bias that do the work of the layer `norm` too, if it is a batch norm of the right width.
fn fold(norm: &Pass, conv: &Pass) -> Result<Option<[Tensor; 2]>> {
    let fits = norm.model().maybe_dim("nI") == conv.model().maybe_dim("nO");
    let Some(layer) = norm.model().downcast::<BatchNorm>().filter(|_| fits) else { return Ok(None) };
    let bias = conv.maybe_param("b")?;
    norm.blame(layer.fold(norm, bias)).map(Some)
}

impl Layer for Conv {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.forward_with(x, pass, Tail::default())
    }

    fn role(&self, _: &Model) -> Role {
        Role::Conv
    }

    fn forward_with(&self, x: &Value, pass: &Pass, mut tail: Tail) -> Result<Value> {
        let (x, weight) = (x.array()?, pass.param("W")?);
        expect_channels(x, pass.model())?;
        let options = self.options(pass.model())?;
        let folded = match tail.layer {
            Some(norm) => fold(&norm, pass)?,
            None => None,
        };
        let (scale, bias) = match &folded {
            Some([scale, bias]) => (Some(scale), Some(bias)),
            None => (None, pass.maybe_param("b")?),
        };
        tail.layer.take_if(|_| folded.is_some());
        let convolve = match self {
            Self::Sequence => Tensor::conv1d_with,
            Self::Image => Tensor::conv2d_with,
            Self::Transposed => Tensor::conv_transpose2d_with,
        };
        tail.run(
            |other| self.is_like_result(other, x, weight, options),
            |epilogue| convolve(x, weight, options, epilogue.scale(scale).bias(bias)),
        )
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        model.infer_dim("nI", input_channels(init)?)
    }

    fn check(&self, model: &Model) -> Result<()> {
        for (name, least) in [("kernel_size", 1), ("stride", 1), ("padding", 0), ("dilation", 1)] {
            let steps = pair(model, name)?;
            if !steps.iter().all(|step| (least..=MAX_STEP).contains(step)) {
                return Err(Error::argument(model.name(), name, format_args!("numbers from {least} to 2^20"), steps));
            }
            if *self == Self::Sequence && steps[0] != steps[1] {
                return Err(Error::argument(model.name(), name, "one number", steps));
            }
        }
        let ConvOptions { groups, output_padding, .. } = self.options(model)?;
        if *self != Self::Transposed && output_padding != [0; 2] {
            return Err(Error::argument(model.name(), "output_padding", "0, unless it is transposed", output_padding));
        }
        for dim in ["nO", "nI"] {
            expect_positive(model, dim)?;
            if let Some(channels) = model.maybe_dim(dim).filter(|channels| !channels.is_multiple_of(groups)) {
                return Err(Error::argument(
                    model.name(),
                    "groups",
                    format_args!("a divisor of `{dim}`, {channels}"),
                    groups,
                ));
            }
        }
        Ok(())
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// A convolution with options still to choose. Combinators take it as it is; [`build`](Self::build) gives the model.
///
/// That has `W`, shaped as the op of the same name takes it, and `b`.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConvBuilder {
    kind: Conv,
    inputs: Option<usize>,
    outputs: usize,
    kernel_size: [usize; 2],
    options: ConvOptions,
    weights: Initializer,
    bias: bool,
}

impl ConvBuilder {
    fn new(kind: Conv, outputs: usize, kernel_size: [usize; 2]) -> Self {
        let (options, weights) = (ConvOptions::new(), Initializer::lecun_uniform());
        Self { kind, inputs: None, outputs, kernel_size, options, weights, bias: true }
    }

    /// The channels of the input, `nI`. By default they are inferred.
    pub fn inputs(self, channels: impl Into<Option<usize>>) -> Self {
        Self { inputs: channels.into(), ..self }
    }

    /// The distance between the positions of the kernel.
    pub fn stride(self, stride: impl Pair) -> Self {
        Self { options: self.options.stride(stride), ..self }
    }

    /// The zeros on each side of the input.
    pub fn padding(self, padding: impl Pair) -> Self {
        Self { options: self.options.padding(padding), ..self }
    }

    /// The distance between the kernel's taps.
    pub fn dilation(self, dilation: impl Pair) -> Self {
        Self { options: self.options.dilation(dilation), ..self }
    }

    /// Into how many groups the channels fall. One per input channel makes a depthwise convolution.
    pub fn groups(self, groups: usize) -> Self {
        Self { options: self.options.groups(groups), ..self }
    }

    /// Extra rows and columns at the end of the output of a transposed convolution.
    pub fn output_padding(self, output_padding: impl Pair) -> Self {
        Self { options: self.options.output_padding(output_padding), ..self }
    }

    /// Whether there is a bias `b`, which starts at zero. Before a batch norm it has no effect.
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// How `W` is drawn, seen as a matrix with a row for each position of its first axis. `None` keeps LeCun uniform.
    pub fn init_weights(self, initializer: impl Into<Option<Initializer>>) -> Self {
        Self { weights: initializer.into().unwrap_or(self.weights), ..self }
    }

    /// The layer.
    pub fn build(self) -> Model {
        let Self { kind, options, weights, .. } = self;
        let name = match kind {
            Conv::Sequence => "conv1d",
            Conv::Image => "conv2d",
            Conv::Transposed => "conv_transpose2d",
        };
        let as_matrix = Initializer::from_fn(move |key, shape, dtype| {
            let fan_in = shape[1..].iter().fold(1usize, |fan_in, &size| fan_in.saturating_mul(size));
            weights.draw(key, &[shape[0], fan_in], dtype)?.reshape(shape)
        });
        let model = Model::built_in(name, kind, SETTINGS)
            .with_dim("nO", self.outputs)
            .with_dim("nI", self.inputs)
            .with_attr("kernel_size", self.kernel_size.to_vec())
            .with_attr("stride", options.stride.to_vec())
            .with_attr("padding", options.padding.to_vec())
            .with_attr("dilation", options.dilation.to_vec())
            .with_attr("groups", options.groups)
            .with_attr("output_padding", options.output_padding.to_vec())
            .with_param("W", ShapeRule::from_fn(move |model| kind.weight_shape(model)), as_matrix);
        if self.bias { model.with_param("b", ["nO"], Initializer::zeros()) } else { model }
    }

    /// [Builds](Self::build) the layer, and [names](Model::named) it.
    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Model {
        self.build().named(name)
    }
}

impl From<ConvBuilder> for Model {
    fn from(builder: ConvBuilder) -> Self {
        builder.build()
    }
}

/// [`Tensor::conv1d`] from `[batch, channels, length]` to so many `outputs` channels.
pub fn conv1d(outputs: usize, kernel_size: usize) -> ConvBuilder {
    ConvBuilder::new(Conv::Sequence, outputs, kernel_size.pair())
}

/// [`Tensor::conv2d`] from `[batch, channels, height, width]` to so many `outputs` channels.
///
/// The steps after it run inside its kernel: a [`batch_norm`](crate::batch_norm) that isn't training, the sum of a
/// [`residual`](crate::residual) or an [`add`](crate::add), and a ReLU.
///
/// ```
/// use sinew_layers::*;
///
/// let block = chain((conv2d(16, 3).padding(1), batch_norm(None), activation(Activation::Relu)));
/// let mut model = chain((block, max_pool2d(PoolOptions::new(2)), flatten(), linear(10)));
/// let images = Tensor::ones([2, 1, 28, 28], DType::F32, sinew_layers::cpu())?;
/// model.initialize(Init::new().input(&images))?;
/// assert_eq!(model.predict::<Tensor>(&images)?.shape(), [2, 10]);
/// # Ok::<(), sinew_layers::Error>(())
/// ```
pub fn conv2d(outputs: usize, kernel_size: impl Pair) -> ConvBuilder {
    ConvBuilder::new(Conv::Image, outputs, kernel_size.pair())
}

/// [`Tensor::conv_transpose2d`] from `[batch, channels, height, width]` to so many `outputs` channels.
pub fn conv_transpose2d(outputs: usize, kernel_size: impl Pair) -> ConvBuilder {
    ConvBuilder::new(Conv::Transposed, outputs, kernel_size.pair())
}
