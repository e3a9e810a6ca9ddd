use sinew_layers::{FinalActivation, Init, Model, Value, softmax, softmax_activation, with_array};
use sinew_ops_core::{Key, Ragged, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{assert_close, device, settled};
use sinew_train::{CategoricalCrossentropy, L2Distance, Loss, MissingValue};

use crate::{assert_near, tensor};

#[test]
fn a_final_softmax_trains_from_its_logits() {
    let (x, label) = (tensor([[1.0f32]]), tensor([1i64]));
    let mut layer: Model = softmax(2).into();
    layer.initialize(Init::new().input(&x)).unwrap();
    layer.set_param("W", tensor([[110.0f32], [0.0]])).unwrap();
    let cases: [(Model, _, Value, Value); 2] = [
        (layer.clone(), CategoricalCrossentropy::new(), (&x).into(), (&label).into()),
        (with_array(layer), CategoricalCrossentropy::over_sequences(), [&x].into(), [&label].into()),
    ];
    for (mut model, settings, x, label) in cases {
        let loss = Loss::from(settings).backward(&mut model, x, label, Key::new(0, device()).unwrap()).unwrap();
        assert_near(&loss, &[110.0]);
        assert_near(model.output_layer().grad("b").unwrap().unwrap(), &[1.0, -1.0]);
    }
}

#[test]
fn a_negated_label_is_safe_at_a_certain_guess() {
    let settings =
        CategoricalCrossentropy::new().with_names(vec!["a".into(), "b".into()]).with_neg_prefix("!".to_owned());
    let loss = Loss::from(settings).before(FinalActivation::Softmax).unwrap();
    let (value, gradient): (_, Tensor) = loss.value_and_grad(tensor([[110.0f32, 0.0]]), ["!a"]).unwrap();
    assert_near(&value, &[110.0]);
    assert_near(&gradient, &[1.0, -1.0]);
}

#[test]
fn sequences_cost_the_same_in_any_container() {
    let guesses = Ragged::new(tensor([[0.5f32, 0.5], [0.25, 0.75], [1.0, 0.0]]), [2, 0, 1]).unwrap();
    let truths = guesses.with_data(tensor([0i32, 0, 0])).unwrap();
    let containers = |x: &Ragged| [Value::from(x), x.to_list().unwrap().into(), x.to_padded().unwrap().into()];
    let loss = Loss::from(CategoricalCrossentropy::over_sequences());
    for (guesses, truths) in containers(&guesses).into_iter().zip(containers(&truths)) {
        assert_near(&loss.value(guesses, truths).unwrap(), &[8f32.ln() / 3.0]);
    }
    assert_near(&loss.value(Value::List(Vec::new()), Value::List(Vec::new())).unwrap(), &[0.0]);
}

#[test]
fn ids_cost_what_their_distributions_do() {
    let logits = tensor([[2.0f32, 0.0, -1.0], [0.5, 3.0, 1.0], [0.0, 1.0, 4.0]]);
    let spread = tensor([[0.1f32, 0.8, 0.1], [0.0; 3], [0.8, 0.1, 0.1]]);
    let smoothed = CategoricalCrossentropy::new().with_missing_value(MissingValue::Id(2)).with_label_smoothing(0.2);
    let losses = [smoothed, CategoricalCrossentropy::new()].map(Loss::from);
    let of_logits = losses.each_ref().map(|loss| loss.before(FinalActivation::Softmax).unwrap());
    for ([of_ids, of_spread], guesses) in [(losses, logits.softmax(1).unwrap()), (of_logits, logits)] {
        let (value, gradient): (_, Tensor) = of_spread.value_and_grad(&guesses, &spread).unwrap();
        for place in [cpu(), device()] {
            let got: (_, Tensor) = of_ids.value_and_grad(&guesses, Tensor::new([1, 2, 0], place).unwrap()).unwrap();
            assert_close(&got.0, &value, 1e-5);
            assert_close(&got.1, &gradient, 1e-5);
        }
    }
}

#[test]
fn accuracy_leaves_out_missing_labels() {
    let data = (tensor([[2.0f32, 0.0], [2.0, 0.0], [0.0, 2.0], [0.0, 2.0]]), tensor([0i64, 1, -1, 1]));
    let loss = Loss::from(CategoricalCrossentropy::new().with_missing_value(MissingValue::Id(-1)));
    let scores = [1, 3].map(|batch_size| loss.evaluate(&softmax_activation(), &data, batch_size).unwrap());
    assert_eq!(scores.each_ref().map(|score| score.accuracy), [Some(2.0 / 3.0); 2]);
    assert!((scores[0].loss - scores[1].loss).abs() < 1e-6, "{scores:?}");
}

#[test]
fn errors_name_the_loss_and_the_argument() {
    let (rows, guesses) = (Loss::from(CategoricalCrossentropy::new()), tensor([[0.5f32, 0.5]]));
    let cases = [
        (
            rows.value(&guesses, Tensor::new([2i64], cpu()).unwrap()),
            "CategoricalCrossentropy: argument `truths`: expected ids in 0..2, got 2 in row 0",
        ),
        (
            settled(rows.value(tensor([[3.0f32, -1.0]]), tensor([0i64]))),
            "CategoricalCrossentropy: argument `guesses`: expected probabilities, got a value outside 0 to 1 (does the model end in a softmax?)",
        ),
        (
            Loss::from(L2Distance::new()).value(&guesses, tensor([1.0f32])),
            "L2Distance: argument `truths`: expected an array of shape [rows, width], got an array of shape [1]",
        ),
        (
            Loss::from_fn(|guesses, _| guesses.array().cloned()).value(&guesses, &guesses),
            "loss: argument `result`: expected a scalar, got [1, 2]",
        ),
    ];
    for (result, expected) in cases {
        assert_eq!(result.unwrap_err().to_string(), expected);
    }
}

#[test]
fn each_step_of_a_dense_batch_is_a_row() -> sinew_train::Result<()> {
    use sinew_train::losses::{CrossEntropy, Reduction};

    // As many steps as classes, so that only the values tell the axes apart.
    let logits = sinew_testkit::noise(&[2, 3, 3]);
    let ids = tensor([[0i64, 2, -100], [1, -100, -100]]);
    let plain = CrossEntropy::new().ignore_index(-100);
    let expected = plain.apply(&logits.flatten(0, 1)?, &ids.flatten(0, 1)?, Reduction::Mean)?.to_vec()?;
    assert_near(&plain.classes_last(true).apply(&logits, &ids, Reduction::Mean)?, &expected);

    let settings = CategoricalCrossentropy::new().with_ignore_index(-100);
    assert_near(&Loss::from(settings.clone()).value(logits.softmax(-1)?, &ids)?, &expected);
    let loss = Loss::from(settings.with_logits(true));
    assert_near(&loss.value(&logits, &ids)?, &expected);
    let best = ids.eq(-100)?.select(&ids, &logits.argmax(-1)?)?;
    assert_eq!(loss.evaluate(&sinew_layers::noop(), &(logits.clone(), best), 1)?.accuracy, Some(1.0));
    sinew_testkit::assert_error(loss.value(&logits, ids.flatten(0, 1)?), "ids of shape [2, 3]");
    Ok(())
}
