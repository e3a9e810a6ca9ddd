//! Losses that are means over something other than the examples.

use sinew_layers::{
    Init, Model, Value, chain, linear, list2array, list2padded, list2ragged, softmax_activation, with_array,
};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Dataset, Loss, Optimizer, Trainer};

use crate::samples::{Words, initialized, sequences};
use crate::threads::job;

type Lists = (Vec<Tensor>, Vec<Tensor>);

fn all_words(value: &Value) -> Result<Tensor> {
    Tensor::concat(&value.tensors(), 0)
}

fn over_words() -> Loss {
    Loss::from_fn(|guesses, truths| all_words(guesses)?.sub(&all_words(truths)?)?.square()?.mean(..))
}

/// The weight of each of two ranks after one step from 0, on one word whose truth is 1 and nine whose truth is 0.
fn one_step(loss: Loss, wrap: fn(Model) -> Model, gather: fn(Lists) -> Box<dyn Dataset>) -> Vec<Result<f32>> {
    job(2, |ranks| {
        let words = |count, value: f64| Tensor::full([count, 1], value, DType::F32, cpu());
        let data = gather((vec![words(1, 1.0)?, words(9, 1.0)?], vec![words(1, 1.0)?, words(9, 0.0)?]));
        let mut layer = initialized(linear(1).inputs(1), Init::new());
        layer.set_param("W", words(1, 0.0)?)?;
        let mut model = wrap(layer);
        let trainer = Trainer::new(loss.clone(), Optimizer::sgd(1.0).with_grad_clip(0.0));
        trainer.with_epochs(1).with_ranks(ranks).fit(&mut model, &*data, None)?;
        model.output_layer().param("W")?.to_vec().map(|weights| weights[0])
    })
}

#[test]
fn ranks_take_the_step_of_a_mean_over_words_or_ask_for_its_count() {
    let counted = over_words().with_count(|guesses, _| Ok(all_words(guesses)?.len()));
    let of_lists = one_step(counted, with_array, |data| Box::new(data));
    let of_arrays = one_step(over_words(), |layer| chain((list2array(), layer)), |data| Box::new(Words(data)));
    for weight in of_lists.into_iter().chain(of_arrays).map(Result::unwrap) {
        assert!((weight - 0.2).abs() < 1e-6, "{weight}");
    }
    for error in one_step(over_words(), with_array, |data| Box::new(data)).into_iter().map(Result::unwrap_err) {
        assert!(error.to_string().starts_with("what is this loss a mean over?"), "{error}");
    }
}

#[test]
fn reported_losses_do_not_depend_on_the_batch_size() {
    let layer = || initialized(chain((linear(3).inputs(3), softmax_activation())), Init::new());
    let (tagger, flat) = (with_array(layer()), chain((list2array(), layer())));
    let (lists, words) = (sequences(), Words(sequences()));
    let per_word = Loss::from_fn(|guesses, _| all_words(guesses)?.square()?.mean(..));
    let per_sequence =
        Loss::from_fn(|guesses, _| all_words(guesses)?.square()?.sum(..)?.div(guesses.list()?.len() as f64));
    let cases: [(_, Loss, _, &dyn Dataset); 6] = [
        ("built in, over words", CategoricalCrossentropy::new().into(), &flat, &words),
        ("built in, over sequences", CategoricalCrossentropy::over_sequences().into(), &tagger, &lists),
        ("counted", per_word.clone().with_count(|guesses, _| Ok(all_words(guesses)?.len())), &tagger, &lists),
        ("over the words of an array", per_word.clone(), &flat, &words),
        ("over the words of a list", per_word, &tagger, &lists),
        ("over sequences", per_sequence, &tagger, &lists),
    ];
    for (name, loss, model, data) in cases {
        let (x, truths) = data.batch(&Vec::from_iter(0..11), cpu()).unwrap();
        let whole = loss.value(model.predict::<Value>(x).unwrap(), truths).unwrap().item::<f32>().unwrap();
        for size in [1, 4, 11] {
            let trainer =
                Trainer::new(loss.clone(), Optimizer::sgd(0.0)).with_batch_size(size).with_dev_batch_size(size);
            let epoch = trainer.with_epochs(1).fit(&mut model.clone(), data, Some(data)).unwrap();
            for got in [epoch.loss, epoch.dev.unwrap().loss] {
                assert!((got / f64::from(whole) - 1.0).abs() < 1e-5, "{name} in batches of {size}: {got}, not {whole}");
            }
        }
    }
}

#[test]
fn a_masked_mean_is_reported_over_what_it_counts() -> Result<()> {
    // A truth of 0 is not known. The rows have from no known truth to three.
    let truth = |at: usize| if at % 3 < at / 3 % 4 { 1.0 + (at * at % 7) as f32 } else { 0.0 };
    let truths = Tensor::from_vec(Vec::from_iter((0..33).map(truth)), [11, 3], cpu())?;
    let data = (Tensor::ones([11, 2], DType::F32, cpu())?, truths);
    let model = initialized(linear(3).inputs(2), Init::new());
    let masked = |divisor: fn(&Tensor) -> Result<Tensor>| {
        Loss::from_fn(move |guesses, truths| {
            let known = truths.array()?.ne(0.0)?.cast(DType::F32)?;
            guesses.array()?.sub(truths.array()?)?.square()?.mul(&known)?.sum(..)?.div(&divisor(&known)?)
        })
    };
    let losses = [
        ("over the known", masked(|known| known.sum(..))),
        ("over the known, or 1", masked(|known| known.sum(..)?.maximum(1.0))),
        ("over all", masked(|known| known.ones_like()?.sum(..))),
    ];
    for (name, loss) in losses {
        let whole = f64::from(loss.value(model.predict::<Tensor>(&data.0)?, &data.1)?.item::<f32>()?);
        for size in [1, 4, 11] {
            let trainer =
                Trainer::new(loss.clone(), Optimizer::sgd(0.0)).with_batch_size(size).with_dev_batch_size(size);
            let epoch = trainer.with_epochs(1).fit(&mut model.clone(), &data, Some(&data))?;
            for got in [epoch.loss, epoch.dev.unwrap().loss] {
                assert!((got / whole - 1.0).abs() < 1e-5, "{name} in batches of {size}: {got}, not {whole}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_weighted_mean_and_a_rare_mask_are_reported_over_their_weights() -> Result<()> {
    // The trials take every fourth row, and so meet no truth of 0.
    let truth = |row: usize| if row % 4 == 1 && row < 40 { 0.0 } else { 1.0 + (row * row % 7) as f32 };
    let truths = Tensor::from_vec(Vec::from_iter((0..100).map(truth)), [100, 1], cpu())?;
    let data = (Tensor::ones([100, 2], DType::F32, cpu())?, truths);
    let model = initialized(linear(1).inputs(2), Init::new());
    let weights: [fn(&Tensor) -> Result<Tensor>; 2] = [Tensor::square, |truths| truths.ne(0.0)?.cast(DType::F32)];
    for weights in weights {
        let loss = Loss::from_fn(move |guesses, truths| {
            let weights = weights(truths.array()?)?;
            guesses.array()?.sub(truths.array()?)?.square()?.mul(&weights)?.sum(..)?.div(&weights.sum(..)?)
        });
        let whole = f64::from(loss.value(model.predict::<Tensor>(&data.0)?, &data.1)?.item::<f32>()?);
        for size in [1, 7, 100] {
            let trainer =
                Trainer::new(loss.clone(), Optimizer::sgd(0.0)).with_batch_size(size).with_dev_batch_size(size);
            let epoch = trainer.with_epochs(1).fit(&mut model.clone(), &data, Some(&data))?;
            for got in [epoch.loss, epoch.dev.unwrap().loss] {
                assert!((got / whole - 1.0).abs() < 1e-5, "in batches of {size}: {got}, not {whole}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_weighted_mean_over_sequences_is_reported_as_that_of_all_the_data() -> Result<()> {
    let words = |length: usize, value: usize| Tensor::full([length, 1], value as f64, DType::F32, cpu());
    let mut data: Lists = Default::default();
    for nth in 0..11 {
        data.0.push(words(1 + nth % 4, 1)?);
        data.1.push(words(1 + nth % 4, 1 + nth * nth % 7)?);
    }
    let loss = Loss::from_fn(|guesses, truths| {
        let (guesses, truths) = (guesses.to_ragged()?.into_parts().0, all_words(truths)?);
        let weights = truths.square()?;
        guesses.sub(&truths)?.square()?.mul(&weights)?.sum(..)?.div(&weights.sum(..)?)
    });
    let layer = || with_array(initialized(linear(1).inputs(1), Init::new()));
    for model in [layer(), chain((list2ragged(), layer())), chain((list2padded(), layer()))] {
        let whole = loss.value(model.predict::<Value>(data.0.clone())?, data.1.clone())?.item::<f32>()?;
        for size in [1, 4] {
            let trainer =
                Trainer::new(loss.clone(), Optimizer::sgd(0.0)).with_batch_size(size).with_dev_batch_size(size);
            let epoch = trainer.with_epochs(1).fit(&mut model.clone(), &data, Some(&data))?;
            for got in [epoch.loss, epoch.dev.unwrap().loss] {
                assert!((got / f64::from(whole) - 1.0).abs() < 1e-5, "in batches of {size}: {got}, not {whole}");
            }
        }
    }
    Ok(())
}
