//! PyTorch's optimizers, against what `xtask/optimizer_fixtures.py` got from them.

use sinew_layers::{Init, Model, chain, embed, gelu, linear, multi_head_attention, transformer_block};
use sinew_ops_core::{Key, Result, Tensor};
use sinew_testkit::{device, difference};
use sinew_train::{CategoricalCrossentropy, Loss, Optimizer, ParamGroup, Schedule};

fn transformer(ids: &Tensor) -> Result<Model> {
    let attention = multi_head_attention(8, 2).causal(true).bias(false);
    let block = transformer_block(attention, chain((gelu(16).named("up"), linear(8).named("down"))));
    let [first, second] = ["first", "second"].map(|name| block.clone().named(name));
    let mut model = chain((embed(8, 7).named("embed"), first, second, linear(7).named("head")));
    model.initialize(Init::new().input(ids).device(device()))?;
    Ok(model)
}

#[test]
fn ten_steps_with_groups_and_clipping_match_pytorchs() -> Result<()> {
    let fixture = sinew_files::from_safetensors(include_bytes!("../fixtures/pytorch.safetensors"), device())?;
    let (inputs, truths) = (fixture["texts"].slice(2, ..5)?, fixture["texts"].slice(2, 1..)?);
    let schedule = |rate| Schedule::cosine_decay(rate, 0.2).unwrap().with_length(10);
    let loss = Loss::from(CategoricalCrossentropy::new().with_logits(true));
    let cases = [
        ("adamw", 0.01, Optimizer::adamw(schedule(0.01))),
        ("momentum", 0.1, Optimizer::momentum(schedule(0.1), 0.9).with_dampening(0.2)),
        ("nesterov", 0.1, Optimizer::momentum(schedule(0.1), 0.9).with_nesterov(true)),
    ];
    for (name, rate, optimizer) in cases {
        let mut optimizer = optimizer
            .with_weight_decay(0.1)
            .with_max_grad_norm(1.0)
            .with_group(ParamGroup::new(["head"]).with_rate_scale(3.0))
            .with_group(ParamGroup::new(["embed"]).with_learn_rate(schedule(rate / 2.0)))
            .with_group(ParamGroup::new(["b", "G"]).with_weight_decay(0.0));
        let mut model = transformer(&inputs.at(0, 0)?)?;
        let start = model.named_parameters().map(|(path, _)| fixture[&format!("start/{path}")].clone());
        model.set_parameters(&Vec::from_iter(start))?;

        let mut losses = Vec::new();
        for step in 0..10 {
            losses.push(loss.backward(&mut model, inputs.at(0, step)?, truths.at(0, step)?, Key::new(0, device())?)?);
            optimizer.step(&mut model)?;
        }
        assert_eq!(difference(&Tensor::stack(&losses, 0)?, &fixture[&format!("losses/{name}")], 1e-5, 0.0), None);
        for (path, weights) in model.named_parameters() {
            assert_eq!(difference(weights, &fixture[&format!("{name}/{path}")], 1e-5, 0.0), None, "{name}: {path}");
        }
    }
    Ok(())
}
