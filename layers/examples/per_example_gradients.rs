//! Finds mislabelled examples by the size of their gradients, which `vmap` computes for all examples at once.
//!
//! `cargo run --release -p sinew-layers --example per_example_gradients`

use sinew_autodiff::{grad, vmap};
use sinew_layers::{Init, Mode, chain, relu, softmax};
use sinew_losses::{Reduction, cross_entropy};
use sinew_ops_core::{DType, Key, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Optimizer, Trainer};

const MISLABELLED: [usize; 3] = [17, 101, 230];

fn main() -> Result<()> {
    // Two clouds of points, around -2 and 2.
    let mut labels: Vec<i64> = (0..256).map(|row| row % 2).collect();
    let centres = Tensor::from_vec(labels.clone(), [256, 1], cpu())?.cast(DType::F32)?.mul(4.0)?.sub(2.0)?;
    let x = (Key::new(0, cpu())?.normal([256, 4], DType::F32)? + centres)?;
    MISLABELLED.iter().for_each(|&row| labels[row] = 1 - labels[row]);
    let y = Tensor::from_vec(labels, [256], cpu())?;

    let mut model = chain((relu(16), softmax(2)));
    model.initialize(Init::new().input(&x))?;
    Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.01)).fit(
        &mut model,
        &(x.clone(), y.clone()),
        None,
    )?;

    // Written for one example, as a batch of one. `vmap` adds the axis of examples to each gradient.
    let (parameters, mode) = (model.parameters(), Mode::predict().logits());
    let gradients = vmap(|(x, y): &(Tensor, Tensor)| {
        let loss = |parameters: &Vec<Tensor>| {
            cross_entropy(&model.apply(parameters, x.unsqueeze(0)?, &mode)?, &y.unsqueeze(0)?, Reduction::Sum)
        };
        grad(loss)(&parameters)
    })(&(x, y))?;
    for (path, gradient) in model.parameter_paths().iter().zip(&gradients) {
        println!("gradients of {path}: {:?}", gradient.shape());
    }

    let flat = gradients.iter().map(|gradient| gradient.flatten(1, -1)).collect::<Result<Vec<_>>>()?;
    let (norms, rows) = Tensor::concat(&flat, 1)?.pow(2.0)?.sum(1)?.sqrt()?.top_k(5, 0)?;
    println!("\nrows {MISLABELLED:?} were mislabelled; the largest gradients are:");
    for (row, norm) in rows.to_vec::<i64>()?.into_iter().zip(norms.to_vec::<f32>()?) {
        println!("row {row:3}: {norm:.2}");
    }
    Ok(())
}
