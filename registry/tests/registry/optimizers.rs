use sinew_registry::prelude::*;
use sinew_testkit::{assert_error, values};

const GROUPS: &str = r#"
[optimizer]
@optimizers = "Momentum.v1"
momentum = 0.9
learn_rate = 0.5
weight_decay = 1.0
max_grad_norm = 1.0

[optimizer.groups]

[optimizer.groups.whole]
paths = ["*"]
rate_scale = 0.5
weight_decay = 2.0

[optimizer.groups.biases]
paths = ["b"]
weight_decay = 0.0

[optimizer.groups.biases.learn_rate]
@schedules = "constant.v1"
rate = 2.0
"#;

fn build(config: &str) -> Result<Optimizer> {
    Registry::new().build(&config.parse()?, "optimizer")
}

#[test]
fn groups_apply_in_the_order_written() -> Result<()> {
    let mut model = layers::linear(1).inputs(1).build();
    model.initialize(Init::new())?;
    for ((_, weights, gradient), value) in model.parameters_mut().zip([3.0, 4.0]) {
        *weights = weights.ones_like()?;
        *gradient = Some(weights.mul(value)?);
    }
    build(GROUPS)?.step(&mut model)?;
    for (name, expected) in [("W", 0.35), ("b", 0.2)] {
        assert!((values(model.param(name)?)[0] - expected).abs() < 1e-6, "{name}");
    }
    Ok(())
}

#[test]
fn a_mistake_in_a_group_is_named() {
    assert_error(build(&GROUPS.replace("rate_scale", "rate_scal")), "a group has no setting `rate_scal`");
    assert_error(build(&GROUPS.replace("paths = [\"b\"]", "")), "`optimizer.groups.biases.paths`: expected a list");
    assert_error(build(&GROUPS.replace("rate = 2.0", "rate = -2.0")), "`learn_rate`");
}
