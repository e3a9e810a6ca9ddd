//! The settings that save memory or change the arithmetic.

use sinew_tasks::{Result, Training};

use crate::on_table;
use crate::scores::skewed;

const MODEL: &str = r#"chain.v1
[model.*.hidden]
@layers = Relu.v1
nO = 4
[model.*.head]
@layers = Softmax.v2
[optimizer]
@optimizers = AdamW.v1
max_grad_norm = 0.5
groups = {"biases": {"paths": ["b"], "learn_rate": {"@schedules": "cosine_decay.v1", "rate": 0.2, "warmup": 0.1}}}"#;

fn loss(overrides: &str) -> Result<f64> {
    let (_folder, settings) = on_table(&skewed(), MODEL, &format!("training.epochs=1 {overrides}"));
    Ok(Training::new(settings, None)?.fit()?.best.loss)
}

#[test]
fn only_the_compute_dtype_changes_the_result() -> Result<()> {
    let plain = loss("")?;
    assert!((loss(r#"training.micro_batch_size=12 training.recompute=["hidden"]"#)? - plain).abs() < 1e-6);
    assert!((1e-6..1e-2).contains(&(loss("training.compute_dtype=bf16")? - plain).abs()));
    Ok(())
}

#[test]
fn a_mistake_names_its_setting() {
    let cases = [
        ("training.micro_batch_size=0", "`training.micro_batch_size`: expected at least 1"),
        ("training.compute_dtype=f16", "`training.compute_dtype`: expected \"bf16\" or \"f32\""),
        (r#"training.recompute=["body"]"#, "`training.recompute`: the pattern `body` matches no layer"),
    ];
    for (overrides, expected) in cases {
        let message = loss(overrides).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
