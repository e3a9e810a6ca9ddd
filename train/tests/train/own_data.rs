//! A dataset that augments its examples and scores a model for itself.

use std::collections::BTreeMap;

use sinew_layers::{Init, softmax};
use sinew_train::{
    CategoricalCrossentropy, Criterion, Dataset, Device, Loss, Model, Optimizer, Ranks, Result, Tensor, Trainer, Value,
};

use crate::samples::{distance, grid, initialized};
use crate::threads::job;

struct Noisy((Tensor, Tensor));

impl Dataset for Noisy {
    fn count(&self) -> Result<usize> {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        self.0.batch(indices, device)
    }

    fn augmented_batch(&self, indices: &[usize], seeds: &[u64], device: Device) -> Result<(Value, Value)> {
        let (x, truths) = self.batch(indices, device)?;
        let noise = seeds.iter().map(|seed| (seed % 100) as f32 / 50.0).collect();
        Ok((x.array()?.add(&Tensor::from_vec(noise, [seeds.len(), 1], device)?)?.into(), truths))
    }

    fn figures(&self, model: &Model) -> Result<BTreeMap<String, f64>> {
        let size = model.param("W")?.square()?.sum(..)?.item::<f32>()?;
        Ok([("size".to_owned(), size.into())].into())
    }
}

fn fit(data: &dyn Dataset, criterion: Criterion, ranks: Ranks) -> Result<(Model, usize)> {
    let loss = Loss::from(CategoricalCrossentropy::new()).with_class_weights(vec![1.0, 4.0, 0.5])?;
    let optimizer = Optimizer::sgd(0.05).with_grad_clip(0.0).with_averages(false);
    let mut model = initialized(softmax(3).inputs(3), Init::new());
    let trainer = Trainer::new(loss, optimizer).with_epochs(3).with_batch_size(9);
    let best = trainer.with_criterion(criterion).with_ranks(ranks).fit(&mut model, data, Some(data))?;
    Ok((model, best.number))
}

#[test]
fn seeds_weights_and_figures_are_the_same_on_any_number_of_ranks() -> Result<()> {
    let data = Noisy(grid(11));
    let largest = || Criterion::Highest("size".into());
    let (alone, epoch) = fit(&data, largest(), Ranks::default())?;
    assert_eq!((epoch, fit(&data, Criterion::Lowest("size".into()), Ranks::default())?.1), (3, 1));
    for (model, best) in job(3, |ranks| fit(&data, largest(), ranks).unwrap()) {
        assert!(best == epoch && distance(&model, &alone) < 1e-5);
    }
    let (plain, _) = fit(&data.0, Criterion::Lowest("loss".into()), Ranks::default())?;
    assert!(distance(&plain, &alone) > 0.01);
    let refusal = fit(&data.0, largest(), Ranks::default()).unwrap_err().to_string();
    assert!(refusal.contains("chosen by `size`, but the held-out data gives none"), "{refusal}");
    Ok(())
}
