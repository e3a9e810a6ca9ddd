//! candle, with its default CPU kernels.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::ops::{layer_norm_slow, mish, softmax_last_dim};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW, RNN, VarBuilder, VarMap};

use crate::{BLOCKS, LONGEST_SENTENCE, SENTENCES, Step, TABLES, Workload, has_right};

const CPU: &Device = &Device::Cpu;

pub const WORKLOADS: &[Workload] = &[
    ("tiny_add", || of([&[2, 2], &[2, 2]], |[a, b]| a + b)),
    ("linear_small", || linear(32, 96, 96)),
    ("linear_tall", || linear(2048, 288, 288)),
    ("linear_square", || linear(1024, 1024, 1024)),
    ("softmax", || of([&[4096, 512]], |[x]| softmax_last_dim(x))),
    // The fused layer norm has no gradient.
    ("layer_norm_grad", || grad_of([&[4096, 512], &[512], &[512]], |[x, g, b]| layer_norm_slow(x, g, b, 1e-5))),
    ("mish_grad", || grad_of([&[4096, 512]], |[x]| mish(x))),
    ("mlp_train", || mlp_train().unwrap()),
    ("tagger_train", || tagger_train().unwrap()),
    ("bilstm_grad", || bilstm_grad().unwrap()),
    ("conv_f32", || of([&[8, 64, 56, 56], &[64, 64, 3, 3]], conv)),
    ("conv_grad", || grad_of([&[8, 64, 56, 56], &[64, 64, 3, 3]], conv)),
    ("resnet18_f32", resnet18),
    ("bilinear", || of([&[4, 64, 64, 64]], |[x]| x.upsample_bilinear2d(128, 128, false))),
    ("jit_tiny_grad", || grad_of([&[2, 2], &[2, 2]], chain)),
    ("jit_chain", || of([&[4096, 512], &[4096, 512]], chain)),
    ("jit_chain_grad", || grad_of([&[4096, 512], &[4096, 512]], chain)),
];

fn normal(shape: &[usize]) -> Tensor {
    Tensor::randn(0f32, 1.0, shape, CPU).unwrap()
}

fn tracked(shape: &[usize]) -> Tensor {
    Var::from_tensor(&normal(shape)).unwrap().into_inner()
}

fn integers(limit: usize, count: usize) -> Result<Tensor> {
    Tensor::rand(0.0, limit as f64, count, CPU)?.to_dtype(DType::U32)
}

fn step<R>(mut work: impl FnMut() -> Result<R> + 'static) -> Step {
    crate::step(move || work().unwrap())
}

fn of<const N: usize>(shapes: [&[usize]; N], function: fn(&[Tensor; N]) -> Result<Tensor>) -> Step {
    let inputs = shapes.map(normal);
    step(move || function(&inputs))
}

fn grad_of<const N: usize>(shapes: [&[usize]; N], function: fn(&[Tensor; N]) -> Result<Tensor>) -> Step {
    let inputs = shapes.map(tracked);
    with_gradient(move || function(&inputs))
}

fn with_gradient(function: impl Fn() -> Result<Tensor> + 'static) -> Step {
    let cotangent = normal(function().unwrap().dims());
    step::<GradStore>(move || (function()? * &cotangent)?.sum_all()?.backward())
}

fn linear(rows: usize, n_in: usize, n_out: usize) -> Step {
    let (x, layer) = (normal(&[rows, n_in]), Linear::new(normal(&[n_out, n_in]), Some(normal(&[n_out]))));
    step(move || layer.forward(&x))
}

fn conv([x, weight]: &[Tensor; 2]) -> Result<Tensor> {
    x.conv2d(weight, 1, 1, 1, 1)
}

fn chain([x, y]: &[Tensor; 2]) -> Result<Tensor> {
    (0..4).try_fold(x.clone(), |x, _| (x.sin()? * y)? + x.neg()?.cos()?)
}

fn parameters() -> (VarMap, VarBuilder<'static>) {
    let map = VarMap::new();
    (map.clone(), VarBuilder::from_varmap(&map, DType::F32, CPU))
}

fn training_step(map: &VarMap, labels: Tensor, forward: impl Fn() -> Result<Tensor> + 'static) -> Result<Step> {
    let mut adam = AdamW::new(map.all_vars(), ParamsAdamW { weight_decay: 0.0, ..Default::default() })?;
    Ok(step(move || adam.backward_step(&candle_nn::loss::cross_entropy(&forward()?, &labels)?)))
}

fn mlp_train() -> Result<Step> {
    let ((map, new), x) = (parameters(), normal(&[128, 784]));
    let layer = |n_in, n_out, name| candle_nn::linear(n_in, n_out, new.pp(name));
    let [a, b, c] = [layer(784, 512, 0)?, layer(512, 512, 1)?, layer(512, 10, 2)?];
    training_step(&map, integers(10, 128)?, move || x.apply(&a)?.relu()?.apply(&b)?.relu()?.apply(&c))
}

/// As in PyTorch, the rows of the tables are hashed already.
fn tagger_train() -> Result<Step> {
    let ((map, new), words) = (parameters(), has_right().len());
    let has_right = Tensor::from_vec(has_right(), (words, 1), CPU)?;
    let has_left = has_right.roll(1, 0)?;
    let table = |(index, &rows)| Ok((candle_nn::embedding(rows, 96, new.pp(index))?, integers(rows, 4 * words)?));
    let tables = TABLES.iter().enumerate().map(table).collect::<Result<Vec<_>>>()?;
    let maxout = |index: usize| {
        let new = new.pp(format!("maxout{index}"));
        let linear = candle_nn::linear(if index == 0 { 384 } else { 288 }, 288, new.clone())?;
        let (gain, shift) = (new.get_with_hints(96, "gain", candle_nn::init::ONE)?, new.get(96, "shift")?);
        Ok(move |x: Tensor| layer_norm_slow(&x.apply(&linear)?.reshape((words, 96, 3))?.max(2)?, &gain, &shift, 1e-5))
    };
    let (maxouts, output) =
        ((0..5).map(maxout).collect::<Result<Vec<_>>>()?, candle_nn::linear(96, 17, new.pp("out"))?);
    training_step(&map, integers(17, words)?, move || {
        let embedded = tables.iter().map(|(table, rows)| rows.apply(table)?.reshape((words, 4, 96))?.sum(1));
        let mut x = maxouts[0](Tensor::cat(&embedded.collect::<Result<Vec<_>>>()?, 1)?)?;
        for maxout in &maxouts[1..] {
            let (left, right) = (x.roll(1, 0)?.broadcast_mul(&has_left)?, x.roll(-1, 0)?.broadcast_mul(&has_right)?);
            x = (&x + maxout(Tensor::cat(&[&left, &x, &right], 1)?)?)?;
        }
        x.apply(&output)
    })
}

fn bilstm_grad() -> Result<Step> {
    let ((_, new), x) = (parameters(), tracked(&[SENTENCES, LONGEST_SENTENCE, 128]));
    let direction = |name| candle_nn::lstm(128, 128, Default::default(), new.pp(name));
    let [forward, backward] = [direction(0)?, direction(1)?];
    Ok(with_gradient(move || {
        let there = forward.states_to_tensor(&forward.seq(&x)?)?;
        let back = backward.states_to_tensor(&backward.seq(&x.flip(&[1])?)?)?.flip(&[1])?;
        Tensor::cat(&[there, back], 2)
    }))
}

/// Batch norms are folded into the convolutions.
fn resnet18() -> Step {
    let conv = |n_in: usize, n_out: usize, size: usize, stride: usize| {
        let weight = (normal(&[n_out, n_in, size, size]) / ((n_in * size * size) as f64).sqrt()).unwrap();
        let config = candle_nn::Conv2dConfig { padding: size / 2, stride, ..Default::default() };
        candle_nn::Conv2d::new(weight, Some(normal(&[n_out])), config)
    };
    let blocks = BLOCKS.map(|[n_in, n_out, stride]| {
        (conv(n_in, n_out, 3, stride), conv(n_out, n_out, 3, 1), (stride > 1).then(|| conv(n_in, n_out, 1, stride)))
    });
    let (stem, head) = (conv(3, 64, 7, 2), Linear::new(normal(&[1000, 512]), Some(normal(&[1000]))));
    let image = normal(&[1, 3, 224, 224]);
    step(move || {
        let x = image.apply(&stem)?.relu()?;
        let mut x = x.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?.max_pool2d_with_stride(3, 2)?;
        for (first, second, shortcut) in &blocks {
            x = (x.apply(first)?.relu()?.apply(second)? + x.apply(&shortcut.as_ref())?)?.relu()?;
        }
        x.mean((2, 3))?.apply(&head)
    })
}
