//! The kinds `loss`, `optimizer` and `schedule`.

use serde_json::Value as Json;
use sinew_autodiff::vjp;
use sinew_layers::{FinalActivation, UpdateRule, Value};
use sinew_ops_core::Tensor;
use sinew_train::{Loss, Optimizer, Schedule};

use super::case::{Case, Failure, Outcome};
use super::config::build;

pub(super) fn check_loss(case: &Case<'_>) -> Outcome {
    let (loss, guesses): (Loss, _) = (build(case)?, case.value(&case.json["guesses"])?);
    let truths = gather_ids(case.value(&case.json["truths"])?)?;
    let (value, d_guesses): (_, Value) = loss.value_and_grad(&guesses, &truths)?;
    if case.expects_error() {
        return Ok(());
    }
    case.compare("loss", &value, &case.tensor(&case.json["loss"])?)?;
    case.compare_value("d_guesses", &d_guesses, &case.json["d_guesses"])?;
    if case.json["d_logits"].is_null() {
        return Ok(());
    }
    // There are two ways to the logits' gradient: back through the softmax, and the fused loss that training uses.
    let logits = guesses.map(Tensor::log)?;
    let pull = |z: &Tensor, d: &Tensor| vjp(|z: &Tensor| z.softmax(1), z)?.1.call_once(d);
    case.compare_value("d_logits", &logits.zip_with(&d_guesses, pull)?, &case.json["d_logits"])?;
    let fused = loss.before(FinalActivation::Softmax).ok_or_else(|| Failure::lacking("a loss of logits"))?;
    let (value, d_logits) = fused.value_and_grad(logits, truths)?;
    case.compare("the fused loss", &value, &case.tensor(&case.json["loss"])?)?;
    case.compare_value("the fused d_logits", &d_logits, &case.json["d_logits"])
}

/// A literal list of ids is read as a list of scalars, and the library takes a vector.
fn gather_ids(truths: Value) -> Outcome<Value> {
    let Value::List(items) = &truths else { return Ok(truths) };
    if items.first().is_some_and(|item| item.array().is_ok_and(|id| id.rank() == 0)) {
        return Ok(Tensor::stack(&truths.tensors(), 0)?.into());
    }
    items.iter().cloned().map(gather_ids).collect::<Outcome<_>>().map(Value::List)
}

pub(super) fn check_optimizer(case: &Case<'_>) -> Outcome {
    let (mut optimizer, mut params): (Optimizer, _) = (build(case)?, case.tensors(&case.json["params"])?);
    for (number, step) in case.get::<Vec<Json>>("steps")?.iter().enumerate() {
        for (id, (weights, gradient)) in params.iter_mut().zip(case.tensors(&step["gradients"])?).enumerate() {
            optimizer.update(id, weights, &gradient)?;
        }
        optimizer.step_schedules();
        if case.expects_error() {
            continue;
        }
        case.compare_value(&format!("params after step {number}"), &Value::from(&params), &step["params"])?;
        let averages: Vec<_> = (0..params.len()).filter_map(|id| optimizer.biased_average(id)).collect();
        if step["averages"].is_null() && !averages.is_empty() {
            return Err(Failure::Wrong("there are averages, although they are off".into()));
        }
        case.compare_value(&format!("averages after step {number}"), &averages.into(), &step["averages"])?;
    }
    Ok(())
}

pub(super) fn check_schedule(case: &Case<'_>) -> Outcome {
    let schedule: Schedule = build(case)?;
    if case.expects_error() {
        return Ok(());
    }
    let want = case.tensor(&case.json["values"])?;
    case.compare(
        "values",
        &Tensor::from_vec(schedule.iter().take(want.len()).collect(), want.shape(), case.device)?,
        &want,
    )
}
