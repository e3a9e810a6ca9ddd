//! The layers that treat each row alone.

use sinew_layers::{self as layers, DenseBuilder, Initializer, Model};

use super::checked;
use crate::{Error, Registry, register};

type Width = Option<usize>;
type Init = Option<Initializer>;
type Family<const N: usize> = [(&'static str, &'static str, fn(Width) -> DenseBuilder); N];

const PLAIN: Family<2> = [
    ("Linear.v1", "`x · Wᵀ + b`. An unset `nO` or `nI` is inferred.", layers::linear),
    ("Sigmoid.v1", "A dense layer that ends in a sigmoid.", layers::sigmoid),
];

const HIDDEN: Family<9> = [
    ("Dish.v1", "A dense layer that ends in `x (1 + x / √(1 + x²)) / 2`.", layers::dish),
    ("Gelu.v1", "A dense layer that ends in GELU.", layers::gelu),
    ("HardSigmoid.v1", "A dense layer that ends in `0.2 x + 0.5`, limited to 0 to 1.", layers::hard_sigmoid),
    ("HardSwish.v1", "A dense layer that ends in `x` times its hard sigmoid.", layers::hard_swish),
    ("HardSwishMobilenet.v1", "A dense layer that ends in MobileNet's hard swish.", layers::hard_swish_mobilenet),
    ("HardTanh.v1", "A dense layer whose outputs are limited to -1 to 1.", layers::hard_tanh),
    ("Mish.v1", "A dense layer that ends in `x · tanh(softplus(x))`.", layers::mish),
    ("Relu.v1", "A dense layer that ends in `max(x, 0)`. `normalize` adds a LayerNorm after it.", layers::relu),
    ("Swish.v1", "A dense layer that ends in `x · sigmoid(x)`.", layers::swish),
];

fn affine(layer: DenseBuilder, inputs: Width, weights: Init, bias: Init) -> DenseBuilder {
    layer.inputs(inputs).init_weights(weights).init_bias(bias)
}

pub(super) fn register(registry: &mut Registry) {
    for (name, summary, layer) in PLAIN {
        register! { registry,
            #[doc = summary]
            name(nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null) -> Model {
                checked(affine(layer(nO), nI, init_W, init_b))
            }
        }
    }
    for (name, summary, layer) in HIDDEN {
        register! { registry,
            #[doc = summary]
            name(
                nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null,
                dropout: Option<f64> = null, normalize: bool = false,
            ) -> Model {
                checked(affine(layer(nO), nI, init_W, init_b).dropout(dropout).normalize(normalize))
            }
        }
    }
    register! { registry,
        /// `x · Wᵀ`, plus `b` unless `bias` is false.
        "Linear.v2"(
            nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null, bias: bool = true,
        ) -> Model {
            if init_b.is_some() && !bias {
                return Err(Error::argument("linear", "init_b", "null, since `bias` is false", "an initializer"));
            }
            checked(affine(layers::linear(nO), nI, init_W, init_b).bias(bias))
        }
        /// A dense layer that ends in `slope · x + offset`, limited to `min_val` to `max_val`.
        "ClippedLinear.v1"(
            nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null,
            dropout: Option<f64> = null, normalize: bool = false,
            slope: f64 = 1.0, offset: f64 = 0.0, min_val: f64 = 0.0, max_val: f64 = 1.0,
        ) -> Model {
            let layer = layers::clipped_linear(nO, slope, offset, min_val, max_val);
            checked(affine(layer, nI, init_W, init_b).dropout(dropout).normalize(normalize))
        }
        /// A dense layer whose outputs are limited to 0 to `k`.
        "ReluK.v1"(
            nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null,
            dropout: Option<f64> = null, normalize: bool = false, k: f64 = 6.0,
        ) -> Model {
            checked(affine(layers::relu_k(nO, k), nI, init_W, init_b).dropout(dropout).normalize(normalize))
        }
        /// Each output is the largest of `nP` affine maps.
        "Maxout.v1"(
            nO: Width = null, nI: Width = null, nP: usize = 3, init_W: Init = null, init_b: Init = null,
            dropout: Option<f64> = null, normalize: bool = false,
        ) -> Model {
            checked(affine(layers::maxout(nO, nP), nI, init_W, init_b).dropout(dropout).normalize(normalize))
        }
        /// A dense layer that ends in a softmax.
        "Softmax.v1"(nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null) -> Model {
            checked(layers::softmax(nO).inputs(nI).init_weights(init_W).init_bias(init_b))
        }
        /// A dense layer that ends in a softmax at `temperature`. Without `normalize_outputs` it predicts plain scores.
        "Softmax.v2"(
            nO: Width = null, nI: Width = null, init_W: Init = null, init_b: Init = null,
            normalize_outputs: bool = true, temperature: f64 = 1.0,
        ) -> Model {
            let layer = layers::softmax(nO).temperature(temperature).normalize_outputs(normalize_outputs);
            checked(layer.inputs(nI).init_weights(init_W).init_bias(init_b))
        }
        /// One softmax for each group of classes in `nOs`, side by side.
        "MultiSoftmax.v1"(nOs: Vec<usize>, nI: Width = null) -> Model {
            if nOs.is_empty() {
                return Err(Error::argument("multi_softmax", "nOs", "at least one group of classes", nOs));
            }
            Ok(layers::multi_softmax(&nOs, nI))
        }
        /// Normalizes each row, then applies a learned gain and bias. A null `eps` is Thinc's, 1e-8.
        "LayerNorm.v1"(nI: Width = null, eps: Option<f64> = null) -> Model {
            checked(eps.map_or_else(|| layers::layer_norm(nI), |eps| layers::layer_norm_with(nI, eps)))
        }
        /// In training, zeroes each element with probability `rate`.
        "Dropout.v1"(rate: f64 = 0.0) -> Model { checked(layers::dropout(rate)) }
        /// The sigmoid of each element.
        "Logistic.v1"() -> Model { Ok(layers::logistic()) }
        /// The sigmoid of each element.
        "sigmoid_activation.v1"() -> Model { Ok(layers::sigmoid_activation()) }
        /// The softmax of each row.
        "softmax_activation.v1"() -> Model { Ok(layers::softmax_activation()) }
        /// Takes a pair of arrays, and gives `1 / (1 + (a - b)² · W)` for each row.
        "CauchySimilarity.v1"(nI: Width = null) -> Model { Ok(layers::cauchy_similarity(nI)) }
    }
}
