use sinew_registry::json;
use sinew_registry::layers::list2array;
use sinew_registry::prelude::*;
use sinew_testkit::device;

#[test]
fn plain_losses_take_their_arguments_from_the_config() {
    let ln2 = 2f32.ln();
    let cases = [
        // loss, guesses, value for truths of [1, 0]
        (json!({"@losses": "mse_loss.v1"}), [3.0, 0.0], 2.0),
        (json!({"@losses": "l1_loss.v1", "reduction": "sum"}), [3.0, 0.5], 2.5),
        (json!({"@losses": "smooth_l1_loss.v1", "beta": 4}), [3.0, 0.0], 0.25),
        (json!({"@losses": "hinge_loss.v1", "norm": "L2"}), [-1.0, 0.0], 5.0),
        (json!({"@losses": "binary_cross_entropy.v1"}), [0.5, 0.5], ln2),
        (json!({"@losses": "binary_cross_entropy_with_logits.v1"}), [0.0, 0.0], ln2),
        (json!({"@losses": "sigmoid_focal_loss.v1", "alpha": null}), [0.0, 0.0], ln2 / 4.0),
        (json!({"@losses": "cross_entropy.v1"}), [5.0, 5.0], ln2),
    ];
    for (section, guesses, expected) in cases {
        let loss: Loss = Registry::new().build(&Config::from_json(json!({"loss": section})).unwrap(), "loss").unwrap();
        let [guesses, truths] = [guesses, [1.0f32, 0.0]].map(|row| Tensor::new([row], device()).unwrap());
        let value = loss.value(guesses, truths).unwrap().item::<f32>().unwrap();
        assert!((value - expected).abs() < 1e-6, "{section}: {value}");
    }
}

/// Sequences of these lengths, in which each word is its sequence's length, and one array of ones for their truths.
struct Words([usize; 2]);

impl Dataset for Words {
    fn count(&self) -> Result<usize> {
        Ok(self.0.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let sequence = |&index: &usize| Tensor::full([self.0[index], 1], self.0[index] as f64, DType::F32, device);
        let sequences = indices.iter().map(sequence).collect::<Result<Vec<_>>>()?;
        let truths = Tensor::concat(&sequences, 0)?.ones_like()?;
        Ok((sequences.into(), truths.into()))
    }
}

#[test]
fn a_mean_over_words_is_reported_as_one_at_any_batch_size() {
    for (name, expected) in [("mse_loss.v1", 57.6), ("l1_loss.v1", 7.2), ("L2Distance.v1", 28.8)] {
        let config = Config::from_json(json!({"loss": {"@losses": name}})).unwrap();
        let loss: Loss = Registry::new().build(&config, "loss").unwrap();
        for batch_size in [1, 2] {
            let got = loss.evaluate(&list2array(), &Words([1, 9]), batch_size).unwrap().loss;
            assert!((got - expected).abs() < 1e-4, "{name} in batches of {batch_size}: {got}");
        }
    }
}
