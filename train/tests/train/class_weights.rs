//! Losses whose rows count by their class.

use sinew_train::{CategoricalCrossentropy, FinalActivation, Loss, Result, Tensor, Value};

fn tensor<const N: usize>(rows: [[f32; 2]; N]) -> Result<Tensor> {
    Tensor::new(rows, sinew_testkit::device())
}

fn ids<const N: usize>(ids: [i64; N]) -> Result<Tensor> {
    Tensor::new(ids, sinew_train::cpu())
}

#[test]
fn each_row_and_its_gradient_is_weighted() -> Result<()> {
    let loss = Loss::from(CategoricalCrossentropy::new()).with_class_weights(vec![0.5, 3.0])?;
    let of_logits = loss.before(FinalActivation::Softmax).unwrap();
    let (value, gradient): (_, Tensor) = of_logits.value_and_grad(tensor([[0.0; 2]; 4])?, ids([0, 1, 0, 0])?)?;
    assert!((value.item::<f32>()? - 4.5 / 4.0 * 2f32.ln()).abs() < 1e-6);
    let expected = [-0.0625, 0.0625, 0.375, -0.375, -0.0625, 0.0625, -0.0625, 0.0625];
    assert!(gradient.to_vec::<f32>()?.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-6));
    Ok(())
}

#[test]
fn sums_and_means_over_sequences_keep_their_divisors() -> Result<()> {
    let total = -(0.5 * 0.9f32.ln() + 3.0 * 0.25f32.ln() + 3.0 * 0.5f32.ln());
    let guesses = Value::from(vec![tensor([[0.9, 0.1], [0.75, 0.25]])?, tensor([[0.5, 0.5]])?]);
    let truths = Value::from(vec![ids([0, 1])?, ids([1])?]);
    for (normalize, expected) in [(true, total / 2.0), (false, total)] {
        let loss = Loss::from(CategoricalCrossentropy::over_sequences().with_normalize(normalize));
        let value = loss.with_class_weights(vec![0.5, 3.0])?.value(&guesses, &truths)?.item::<f32>()?;
        assert!((value - expected).abs() < 1e-5, "{value}");
    }
    Ok(())
}

#[test]
fn weights_that_cannot_apply_are_refused() -> Result<()> {
    let weighted = |weights: &[f64]| Loss::from(CategoricalCrossentropy::new()).with_class_weights(weights.into());
    assert!(weighted(&[1.0, -1.0]).is_err() && weighted(&[0.0, 0.0]).is_err());
    let guesses = tensor([[0.5, 0.5]])?;
    let refusal = weighted(&[1.0; 3])?.value(&guesses, ids([0])?).unwrap_err().to_string();
    assert!(refusal.contains("one for each of 2 classes"), "{refusal}");
    let refusal = weighted(&[1.0; 2])?.value(&guesses, &guesses).unwrap_err().to_string();
    assert!(refusal.contains("a class id for each row"), "{refusal}");
    Ok(())
}
