//! Values that are known from elsewhere, or computed here by plain loops.

use sinew_losses::*;
use sinew_testkit::{assert_close, device, noise, positive, tensor, values};

#[test]
fn binary_cross_entropy_gives_megengines_figures() -> Result<()> {
    // NumPy's first uniform draws from seed 123: the logits, then the labels.
    let draws = [0.6965f32, 0.2861, 0.2269, 0.5513, 0.7195, 0.4231, 0.9808, 0.6848, 0.4809, 0.3921, 0.3432, 0.7290];
    for (columns, expected) in [(2, 0.6361f32), (3, 0.6750)] {
        let both = Tensor::from_vec(draws[..4 * columns].to_vec(), [2, 2, columns], device())?;
        let (logits, label) = (both.at(0, 0)?, both.at(0, 1)?);
        assert_close(&binary_cross_entropy(&logits.sigmoid()?, &label, Reduction::Mean)?, &tensor(expected), 1e-4);
        assert_close(&binary_cross_entropy_with_logits(&logits, &label, Reduction::Mean)?, &tensor(expected), 1e-4);
    }
    Ok(())
}

#[test]
fn cross_entropy_of_probabilities_is_the_labels_surprise() -> Result<()> {
    let of_probabilities = CrossEntropy::default().with_logits(false);
    for (pred, chance) in [(tensor([[0.5f32, 0.5]]), 0.5f32), (tensor([[0.3f32, 0.4, 0.3]]), 0.4)] {
        assert_close(&of_probabilities.apply(&pred, &tensor([1]), Reduction::Mean)?, &tensor(-chance.ln()), 1e-6);
    }
    Ok(())
}

#[test]
fn cross_entropy_of_logits_is_that_of_their_softmax() -> Result<()> {
    for logits in [tensor([[1.0f32, 0.5]]), tensor([[0.3f32, 0.4, 0.3]])] {
        let label = tensor([1]);
        let expected =
            CrossEntropy::default().with_logits(false).apply(&logits.softmax(1)?, &label, Reduction::Mean)?;
        assert_close(&cross_entropy(&logits, &label, Reduction::Mean)?, &expected, 1e-6);
    }
    Ok(())
}

#[test]
fn losses_match_their_definitions() -> Result<()> {
    for columns in [2, 3] {
        let (pred, label) = (noise(&[2, columns]).mul(2)?, positive(&[2, columns]));
        let signs = noise(&[2, columns]).sign()?;
        let sum = |label: &Tensor, term: fn(f64, f64) -> f64| {
            values(&pred).into_iter().zip(values(label)).map(|(x, y)| term(x, y)).sum::<f64>()
        };
        let (mean, elements) = (Reduction::Mean, 2.0 * columns as f64);
        let smooth = |x: f64, y: f64| if (x - y).abs() < 1.0 { (x - y).powi(2) / 2.0 } else { (x - y).abs() - 0.5 };
        let focal = |x: f64, y: f64| {
            let p = 1.0 / (1.0 + (-x).exp());
            -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()) * (p + y - 2.0 * p * y).powi(2) * (0.75 - 0.5 * y)
        };
        let rows = [
            (hinge_loss(&pred, &signs, Norm::L1, mean), sum(&signs, |x, y| (1.0 - x * y).max(0.0)) / 2.0),
            (hinge_loss(&pred, &signs, Norm::L2, mean), sum(&signs, |x, y| (1.0 - x * y).max(0.0).powi(2)) / 2.0),
            (smooth_l1_loss(&pred, &label, 1.0, mean), sum(&label, smooth) / elements),
            (l1_loss(&pred, &label, Reduction::Sum), sum(&label, |x, y| (x - y).abs())),
            (mse_loss(&pred, &label, mean), sum(&label, |x, y| (x - y).powi(2)) / elements),
            (sigmoid_focal_loss(&pred, &label, Some(0.25), 2.0, mean), sum(&label, focal) / elements),
        ];
        for (got, expected) in rows {
            assert_close(&got?, &tensor(expected), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn masks_and_integers_serve_as_labels() -> Result<()> {
    let loss = |label: Tensor| binary_cross_entropy(&tensor([0.25f32, 0.5]), &label, Reduction::None);
    for label in [tensor([true, false]), tensor([1u8, 0])] {
        assert_close(&loss(label)?, &tensor([4f32.ln(), 2f32.ln()]), 1e-6);
    }
    Ok(())
}
