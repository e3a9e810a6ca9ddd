use sinew_layers::{Init, Model, chain, linear, list2array, relu, softmax, with_array};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::assert_error;
use sinew_train::losses::{Reduction, cross_entropy};
use sinew_train::{CategoricalCrossentropy, Dataset, Loss, Optimizer, Ranks, Trainer};

use crate::samples::{Words, distance, grid, initialized, normalized, sequences};
use crate::threads::job;

fn classifier() -> Model {
    initialized(chain((relu(8).inputs(3), softmax(3).inputs(8))), Init::new())
}

/// Nothing is clipped, since that would hide a gradient of the wrong size.
fn trainer(loss: impl Into<Loss>) -> Trainer {
    Trainer::new(loss, Optimizer::momentum(0.05, 0.5)).with_epochs(2).with_batch_size(9)
}

/// Each row must be most like itself among all the batch's, so the loss is no sum over parts.
fn contrastive() -> Loss {
    Loss::from_fn(|guesses, _| {
        let rows = guesses.array()?;
        let own = Tensor::iota(rows.size(0)?, rows.device())?;
        cross_entropy(&rows.linear(rows, None)?, &own, Reduction::Mean)
    })
}

#[test]
fn micro_batches_train_as_the_whole_batch_does() -> Result<()> {
    let (rows, lists, words) = (grid(11), sequences(), Words(sequences()));
    let (x, y) = grid(44);
    let steps = (x.reshape([11, 4, 3])?, y.reshape([11, 4])?);
    let new = CategoricalCrossentropy::new;
    let cases: [(_, Loss, Model, &(dyn Dataset + Sync)); 5] = [
        ("a sum", new().with_normalize(false).into(), classifier(), &rows),
        ("a mean over words", new().into(), chain((list2array(), classifier())), &words),
        ("a mean over sequences", CategoricalCrossentropy::over_sequences().into(), with_array(classifier()), &lists),
        ("a mean over steps that aren't padding", new().with_ignore_index(1).into(), classifier(), &steps),
        ("a loss that compares the examples", contrastive(), initialized(linear(3).inputs(3), Init::new()), &rows),
    ];
    for (name, loss, start, data) in cases {
        let train = |size: Option<usize>, ranks| {
            let mut model = start.clone();
            let last = trainer(loss.clone()).with_micro_batch_size(size).with_ranks(ranks).fit(&mut model, data, None);
            (model, last.unwrap().loss)
        };
        let (whole, whole_loss) = train(None, Ranks::default());
        assert!(distance(&whole, &start) > 0.005, "{name}");
        let alone = [1, 4].map(|size| train(Some(size), Ranks::default()));
        for (model, loss) in alone.into_iter().chain(job(3, |ranks| train(Some(2), ranks))) {
            assert!(distance(&model, &whole) < 1e-5, "{name}: {}", distance(&model, &whole));
            assert!((loss - whole_loss).abs() < 1e-5 * whole_loss, "{name}: {loss} against {whole_loss}");
        }
    }
    Ok(())
}

#[test]
fn a_part_that_runs_twice_has_the_same_dropout_and_counts_once() -> Result<()> {
    let squares = Loss::from_fn(|guesses, _| guesses.array()?.square()?.mean(..));
    let [twice, once] = [squares.clone(), squares.with_count(|guesses, _| guesses.array()?.size(0))].map(|loss| {
        let mut model = normalized(0.3);
        trainer(loss).with_micro_batch_size(3).fit(&mut model, &grid(9), None).map(|_| model)
    });
    assert!(distance(&twice?, &once?) < 1e-6);
    Ok(())
}

#[test]
fn half_precision_is_summed_in_f32() -> Result<()> {
    // A sum of these in `bf16` would stall at 256 terms.
    let x = Tensor::ones([400, 1], DType::BF16, sinew_train::cpu())?;
    let mut model = initialized(linear(1).inputs(1), Init::new().dtype(DType::BF16));
    let sum = Loss::from_fn(|guesses, _| guesses.array()?.sum(..)).with_sum(true);
    let trainer = Trainer::new(sum, Optimizer::momentum(1.0, 0.0)).with_epochs(1).with_batch_size(400);
    trainer.with_micro_batch_size(1).fit(&mut model, &(x.clone(), x), None)?;
    assert_eq!(sinew_testkit::values(model.param("b")?), [-400.0]);
    Ok(())
}

#[test]
fn a_batch_norm_gets_two_examples_and_nothing_gets_none() {
    let fit = |size| {
        trainer(CategoricalCrossentropy::new()).with_micro_batch_size(size).fit(&mut normalized(0.0), &grid(9), None)
    };
    assert_eq!(fit(1).unwrap().loss, fit(2).unwrap().loss);
    assert_error(fit(0), "micro_batch_size");
}
