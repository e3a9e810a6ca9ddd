//! Random shapes, strides, dtypes and settings: an optimizer's steps are those of a plain loop, or an error.

use sinew_layers::UpdateRule;
use sinew_testkit::property::{Array, Draw, FLOATS, hold};
use sinew_train::Optimizer;

/// How far a weight moves for a learning rate of 1, given the gradient, its two moments, the betas, eps and the step.
type Direction = fn(f64, [f64; 2], [f64; 2], f64, i32) -> f64;

fn steps(d: &mut Draw, new: fn(f64) -> Optimizer, direction: Direction) {
    let (rate, betas, eps) =
        (d.number(&[0.01, 0.5]), [d.number(&[0.9, 0.0]), d.number(&[0.999, 0.9])], d.number(&[1e-3, 0.1]));
    let (l2, decays, limit, averaged) = (d.number(&[0.0, 0.125]), d.flag(), d.number(&[0.0, 1.0, 9.0]), d.flag());
    let optimizer =
        new(rate).with_betas(betas[0], betas[1]).with_eps(eps).with_grad_clip(limit).with_averages(averaged);
    let mut optimizer = if decays { optimizer.with_weight_decay(l2) } else { optimizer.with_l2_penalty(l2) };
    // Whether an infinity turns into NaN at once or a step later is not specified.
    d.ordinary();
    let mut first = d.any_array(0..=5, FLOATS);
    d.spoil_one(&mut first, &[f64::NAN]);
    let gradients: Vec<_> = (0..d.pick(&[1, 2, 6])).map(|_| d.array(&first.shape, first.dtype)).collect();
    // Rounding errors add up over the steps.
    d.loosen(gradients.len() as f64);

    let mut weights = d.view(&first);
    let shared = d.flag().then(|| weights.clone());
    let result = gradients.iter().try_for_each(|gradient| optimizer.update(3, &mut weights, &d.view(gradient)));
    if let Some(shared) = shared {
        assert_eq!(shared.to_le_bytes().unwrap(), first.tensor().to_le_bytes().unwrap(), "a shared tensor changed");
    }
    let average = optimizer.average(3).unwrap().map(|average| average.cast(first.dtype).unwrap());
    d.expect_all(result.map(|()| [weights].into_iter().chain(average).collect()), &|| {
        let (mut weights, mut average) = (first.clone(), first.map(|_| 0.0));
        let mut coverage = 0.0;
        let mut moments = vec![[0.0; 2]; first.data.len()];
        for (gradient, step) in gradients.iter().zip(1..) {
            assert_eq!(gradient.shape, first.shape);
            let penalised = !decays && l2 > 0.0;
            let gradient = Array::zip(&[gradient, &weights], |x| if penalised { x[0] + l2 * x[1] } else { x[0] });
            let norm = gradient.data.iter().map(|g| g * g).sum::<f64>().sqrt();
            let clip = if limit == 0.0 || norm <= limit { 1.0 } else { limit / norm };
            let pull = 9.0 / f64::from(10 + step);
            coverage += (1.0 - coverage) * pull;
            for (at, [mean, square]) in moments.iter_mut().enumerate() {
                let g = gradient.data[at] * clip;
                (*mean, *square) =
                    (betas[0] * *mean + (1.0 - betas[0]) * g, betas[1] * *square + (1.0 - betas[1]) * g * g);
                let moved = weights.data[at] - rate * direction(g, [*mean, *square], betas, eps, step);
                let moved = if decays { moved * (1.0 - rate * l2) } else { moved };
                average.data[at] += (moved - average.data[at]) * pull;
                weights.data[at] = moved;
            }
        }
        [weights].into_iter().chain(averaged.then(|| average.map(|x| x / coverage))).collect()
    });
}

fn adam(_: f64, [mean, square]: [f64; 2], [beta1, beta2]: [f64; 2], eps: f64, step: i32) -> f64 {
    (1.0 - beta2.powi(step)).sqrt() / (1.0 - beta1.powi(step)) * mean / (square.sqrt() + eps)
}

/// As in Thinc, it counts one step ahead.
fn radam(g: f64, moments: [f64; 2], [beta1, beta2]: [f64; 2], eps: f64, step: i32) -> f64 {
    let (step, longest) = (step + 1, 2.0 / (1.0 - beta2) - 1.0);
    let length = longest - 2.0 * f64::from(step) / (beta2.powi(-step) - 1.0);
    let trust = |length: f64| (length - 4.0) * (length - 2.0) / length;
    match length >= 5.0 {
        true => (trust(length) / trust(longest)).sqrt() * adam(g, moments, [beta1, beta2], eps, step),
        false => moments[0] / (1.0 - beta1.powi(step)),
    }
}

#[test]
fn optimizers() {
    hold(
        40,
        &[
            ("sgd", |d| steps(d, Optimizer::sgd, |g, _, _, _, _| g)),
            ("adam", |d| steps(d, Optimizer::adam, adam)),
            ("radam", |d| steps(d, Optimizer::radam, radam)),
        ],
    );
}
