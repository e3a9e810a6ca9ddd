//! A whole training step, with its dropout and its update, compiled by `jit`.
//!
//! `cargo run --release -p sinew-layers --example jitted_step`

use sinew_autodiff::{Jit, map_leaves, tree, value_and_grad};
use sinew_layers::{Init, Mode, chain, gelu, softmax};
use sinew_losses::{Reduction, cross_entropy};
use sinew_ops_core::{DType, Key, Result, Tensor};
use sinew_ops_cpu::cpu;

/// Everything that changes between steps is an argument, so the step is compiled once.
struct Step {
    parameters: Vec<Tensor>,
    momentum: Vec<Tensor>,
    learn_rate: Tensor,
    key: Key,
}
tree!(Step { parameters, momentum, learn_rate, key });

/// Points in the plane, and whether each lies outside the unit circle.
fn points(key: &Key, count: usize) -> Result<(Tensor, Tensor)> {
    let x = key.normal([count, 2], DType::F32)?;
    Ok((x.clone(), x.pow(2.0)?.sum(1)?.gt(1.0)?.cast(DType::I64)?))
}

fn main() -> Result<()> {
    let [training_key, test_key] = Key::new(0, cpu())?.split()?;
    let (test_x, test_y) = points(&test_key, 1000)?;
    let mut model = chain((gelu(32).dropout(0.05), gelu(32), softmax(2)));
    model.initialize(Init::new().input(&test_x))?;

    let step = Jit::new(|step: &Step| {
        let [data_key, dropout_key] = step.key.split()?;
        let ((x, y), mode) = (points(&data_key, 128)?, Mode::train(dropout_key).logits());
        let loss = |parameters: &Vec<Tensor>| cross_entropy(&model.apply(parameters, &x, &mode)?, &y, Reduction::Mean);
        let (loss, gradients) = value_and_grad(loss)(&step.parameters)?;
        let momentum = map_leaves([&step.momentum, &gradients], |[old, gradient]| old * 0.9 + gradient)?;
        let parameters = map_leaves([&step.parameters, &momentum], |[old, speed]| old - speed * &step.learn_rate)?;
        Ok((loss, parameters, momentum))
    });

    let mut parameters = model.parameters();
    let mut momentum = map_leaves([&parameters], |[x]| x.zeros_like())?;
    for number in 0..500 {
        let learn_rate = Tensor::full([], 0.1 * (1.0 - number as f64 / 500.0), DType::F32, cpu())?;
        let loss;
        (loss, parameters, momentum) =
            step.call(&Step { parameters, momentum, learn_rate, key: training_key.fold_in(number)? })?;
        if number % 100 == 0 {
            println!("step {number:3}: loss {:.3}", loss.item::<f32>()?);
        }
    }
    println!("programs compiled: {}", step.cached());

    drop(step);
    model.set_parameters(&parameters)?;
    let right = model.predict::<Tensor>(&test_x)?.argmax(1)?.eq(&test_y)?.cast(DType::F32)?.mean(..)?;
    println!("{:.1}% of new points right", 100.0 * right.item::<f32>()?);
    Ok(())
}
