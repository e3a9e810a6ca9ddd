//! Trains a two-stage detector to find handwritten digits in scenes, scores it on digits that it has never seen, and
//! draws what it finds.
//!
//! ```sh
//! cargo run --release -p detector -- detections.png
//! ```

mod boxes;
mod detect;
mod draw;
mod loss;
mod network;
mod scenes;

use std::path::PathBuf;

use sinew_layers::{Init, Model};
use sinew_ops_core::{Result, Tensor};
use sinew_train::{Event, Loss, Optimizer, Schedule, Trainer};

/// The digits of the training scenes. The other 397 are held out.
const TRAINING_DIGITS: usize = 1400;
const BATCH: usize = 16;

fn main() -> Result<()> {
    let picture = std::env::args_os().nth(1).map_or_else(|| "detections.png".into(), PathBuf::from);
    let digits = scenes::digits()?;
    let (known, unseen) = digits.split_at(TRAINING_DIGITS);
    let model = train(&scenes::compose(known, 4000, 0)?, 8)?;

    let (images, truths) = scenes::compose(unseen, 500, 1)?;
    let found = detect::detect(&model, &images)?;
    let verdicts = detect::judge(&found, &truths)?;
    let (right, count) = (verdicts.iter().filter(|&&right| right).count(), scenes::count(&truths)?);
    println!("precision {:.3} ({right} of {} boxes are right)", right as f64 / found.len() as f64, found.len());
    println!("recall    {:.3} ({right} of {count} digits were found)", right as f64 / count as f64);
    draw::save(&picture, &images, &found, &verdicts)?;
    println!("wrote {}", picture.display());
    Ok(())
}

fn train(scenes: &(Tensor, Tensor), epochs: usize) -> Result<Model> {
    let mut model = network::detector();
    model.initialize(Init::new().input(scenes.0.narrow(0, 0, 1)?))?;
    let steps = (epochs * scenes.0.size(0)?.div_ceil(BATCH)) as u64;
    let optimizer = Optimizer::adam(Schedule::warmup_linear(0.004, steps / 20, steps));
    let mut trainer =
        Trainer::new(Loss::from_fn(loss::both_stages), optimizer).with_epochs(epochs).with_batch_size(BATCH);
    trainer.fit_with(&mut model, scenes, None, |event| {
        if let Event::Epoch { epoch, .. } = event {
            eprintln!("epoch {}: loss {:.3}, {:.1?}", epoch.number, epoch.loss, epoch.duration);
        }
        Ok(())
    })?;
    Ok(model)
}
