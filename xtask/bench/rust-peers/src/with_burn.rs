//! burn on Flex, its CPU backend in Rust, with AVX-512 products and threads turned on.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BiLstmConfig, Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::activation::{mish, relu, softmax};
use burn::tensor::ops::{ConvOptions, InterpolateMode, InterpolateOptions, MaxPoolOptions};
use burn::tensor::{Distribution, module};
use burn_vision::{Nms, NmsOptions};

use crate::{BLOCKS, LONGEST_SENTENCE, SENTENCES, Step, TABLES, Workload, has_right, step};

pub const WORKLOADS: &[Workload] = &[
    ("tiny_add", || of([[2, 2]; 2], |[a, b]| a + b)),
    ("linear_small", || linear(32, 96, 96)),
    ("linear_tall", || linear(2048, 288, 288)),
    ("linear_square", || linear(1024, 1024, 1024)),
    ("softmax", || of([[4096, 512]], |[x]| softmax(x, 1))),
    ("layer_norm_grad", layer_norm_grad),
    ("mish_grad", || grad_of([[4096, 512]], |[x]| mish(x))),
    ("mlp_train", mlp_train),
    ("tagger_train", tagger_train),
    ("bilstm_grad", bilstm_grad),
    ("conv_f32", || of([[8, 64, 56, 56], [64, 64, 3, 3]], conv)),
    ("conv_grad", || grad_of([[8, 64, 56, 56], [64, 64, 3, 3]], conv)),
    ("resnet18_f32", resnet18),
    ("nms", nms),
    ("bilinear", || of([[4, 64, 64, 64]], bilinear)),
    ("jit_tiny_grad", || grad_of([[2, 2]; 2], chain)),
    ("jit_chain", || of([[4096, 512]; 2], chain)),
    ("jit_chain_grad", || grad_of([[4096, 512]; 2], chain)),
];

type Function<const D: usize, const N: usize> = fn([Tensor<D>; N]) -> Tensor<D>;

fn learning() -> Device {
    Device::flex().autodiff()
}

fn normal<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    Tensor::random(shape, Distribution::Normal(0.0, 1.0), &Device::flex())
}

fn tracked<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    normal(shape).autodiff().require_grad()
}

fn integers<const D: usize>(limit: usize, shape: [usize; D]) -> Tensor<D, Int> {
    Tensor::random(shape, Distribution::Uniform(0.0, limit as f64), &learning())
}

fn of<const D: usize, const N: usize>(shapes: [[usize; D]; N], function: Function<D, N>) -> Step {
    let inputs = shapes.map(normal);
    step(move || function(inputs.clone()))
}

fn grad_of<const D: usize, const N: usize>(shapes: [[usize; D]; N], function: Function<D, N>) -> Step {
    let inputs = shapes.map(tracked);
    with_gradient(move || function(inputs.clone()))
}

fn with_gradient<const D: usize>(function: impl Fn() -> Tensor<D> + 'static) -> Step {
    let cotangent = normal(function().dims()).autodiff();
    step(move || (function() * cotangent.clone()).sum().backward())
}

fn linear(rows: usize, n_in: usize, n_out: usize) -> Step {
    let (x, weight, bias) = (normal([rows, n_in]), normal([n_in, n_out]), normal([n_out]));
    step(move || module::linear(x.clone(), weight.clone(), Some(bias.clone())))
}

fn layer_norm_grad() -> Step {
    let (x, layer) = (tracked([4096, 512]), LayerNormConfig::new(512).init(&learning()));
    with_gradient(move || layer.forward(x.clone()))
}

fn conv([x, weight]: [Tensor<4>; 2]) -> Tensor<4> {
    module::conv2d(x, weight, None, ConvOptions::new([1; 2], [1; 2], [1; 2], 1))
}

fn bilinear([x]: [Tensor<4>; 1]) -> Tensor<4> {
    let options = InterpolateOptions::new(InterpolateMode::Bilinear);
    module::interpolate(x, options.with_align_corners(false).with_output_size([128, 128]))
}

fn chain([x, y]: [Tensor<2>; 2]) -> Tensor<2> {
    (0..4).fold(x, |x, _| x.clone().sin() * y.clone() + x.neg().cos())
}

fn nms() -> Step {
    let uniform = |low, high| Tensor::<2>::random([5000, 2], Distribution::Uniform(low, high), &Device::flex());
    let (corner, scores) = (uniform(0.0, 600.0), normal([5000]));
    let boxes = Tensor::cat(vec![corner.clone(), corner + uniform(20.0, 200.0)], 1);
    step(move || boxes.clone().nms(scores.clone(), NmsOptions { score_threshold: f32::MIN, ..Default::default() }))
}

fn training_step<M: Module + 'static>(
    model: M,
    labels: Tensor<1, Int>,
    forward: impl Fn(&M) -> Tensor<2> + 'static,
) -> Step {
    let (mut adam, loss) = (AdamConfig::new().init(), CrossEntropyLossConfig::new().init(&learning()));
    let mut slot = Some(model);
    step(move || {
        let model = slot.take().unwrap();
        let gradients = GradientsParams::from_grads(loss.forward(forward(&model), labels.clone()).backward(), &model);
        slot = Some(adam.step(0.001, model, gradients));
    })
}

fn dense(n_in: usize, n_out: usize) -> Linear {
    LinearConfig::new(n_in, n_out).init(&learning())
}

fn mlp_train() -> Step {
    let (layers, x) = (vec![dense(784, 512), dense(512, 512), dense(512, 10)], normal([128, 784]).autodiff());
    training_step(layers, integers(10, [128]), move |layers| {
        layers[2].forward(relu(layers[1].forward(relu(layers[0].forward(x.clone())))))
    })
}

#[derive(Module, Debug)]
struct Tagger {
    tables: Vec<Embedding>,
    linears: Vec<Linear>,
    norms: Vec<LayerNorm>,
    output: Linear,
}

/// As in PyTorch, the rows of the tables are hashed already.
fn tagger_train() -> Step {
    let (device, words) = (learning(), has_right().len());
    let tagger = Tagger {
        tables: TABLES.map(|rows| EmbeddingConfig::new(rows, 96).init(&device)).into(),
        linears: [384, 288, 288, 288, 288].map(|n_in| dense(n_in, 288)).into(),
        norms: (0..5).map(|_| LayerNormConfig::new(96).init(&device)).collect(),
        output: dense(96, 17),
    };
    let has_right = Tensor::<2>::from_data(TensorData::new(has_right(), [words, 1]), &device);
    let (has_left, rows) = (has_right.clone().roll_dim(1, 0), TABLES.map(|rows| integers(rows, [words, 4])));
    training_step(tagger, integers(17, [words]), move |tagger| {
        let maxout = |index: usize, parts: Vec<Tensor<2>>| {
            let pieces = tagger.linears[index].forward(Tensor::cat(parts, 1)).reshape([words, 96, 3]);
            tagger.norms[index].forward(pieces.max_dim(2).squeeze_dim::<2>(2))
        };
        let embed =
            |(table, rows): (&Embedding, &Tensor<2, Int>)| table.forward(rows.clone()).sum_dim(1).squeeze_dim(1);
        let mut x = maxout(0, tagger.tables.iter().zip(&rows).map(embed).collect());
        for index in 1..5 {
            let left = x.clone().roll_dim(1, 0) * has_left.clone();
            let right = x.clone().roll_dim(-1, 0) * has_right.clone();
            x = x.clone() + maxout(index, vec![left, x, right]);
        }
        tagger.output.forward(x)
    })
}

fn bilstm_grad() -> Step {
    let (lstm, x) = (BiLstmConfig::new(128, 128, true).init(&learning()), tracked([SENTENCES, LONGEST_SENTENCE, 128]));
    with_gradient(move || lstm.forward(x.clone(), None).0)
}

/// Batch norms are folded into the convolutions.
fn resnet18() -> Step {
    let conv = |n_in: usize, n_out: usize, size: usize, stride: usize| {
        let (weight, bias) =
            (normal([n_out, n_in, size, size]) / ((n_in * size * size) as f32).sqrt(), normal([n_out]));
        let options = ConvOptions::new([stride; 2], [size / 2; 2], [1; 2], 1);
        move |x: Tensor<4>| module::conv2d(x, weight.clone(), Some(bias.clone()), options.clone())
    };
    let blocks = BLOCKS.map(|[n_in, n_out, stride]| {
        (conv(n_in, n_out, 3, stride), conv(n_out, n_out, 3, 1), (stride > 1).then(|| conv(n_in, n_out, 1, stride)))
    });
    let (stem, head) = (conv(3, 64, 7, 2), LinearConfig::new(512, 1000).init(&Device::flex()));
    let image = normal([1, 3, 224, 224]);
    step(move || {
        let windows = MaxPoolOptions::new([3; 2]).with_stride([2; 2]).with_padding([1; 2]);
        let mut x = module::max_pool2d(relu(stem(image.clone())), windows);
        for (first, second, shortcut) in &blocks {
            let main = second(relu(first(x.clone())));
            x = relu(main + if let Some(shortcut) = shortcut { shortcut(x) } else { x });
        }
        head.forward(module::adaptive_avg_pool2d(x, [1, 1]).reshape([1, 512]))
    })
}
