//! Fine-tunes an imported network, with a new head, on examples of your own.
//!
//! ```sh
//! cargo run --release -p sinew-onnx --example fine_tune BACKBONE.onnx DATA.safetensors
//! ```
//!
//! The graph must give a row of features for each example, and have a free batch axis. The data has the inputs as `x`,
//! and their classes as `y`. The last fifth is held out.

use sinew_registry::files::load_safetensors;
use sinew_registry::layers::{chain, softmax};
use sinew_registry::prelude::*;
use sinew_registry::train::{Event, ParamGroup};

fn main() -> Result<()> {
    let [_, backbone, data] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::invalid("usage: fine_tune BACKBONE.onnx DATA.safetensors"));
    };
    let data = load_safetensors(data, cpu())?;
    let (x, y) = data.get("x").zip(data.get("y")).ok_or_else(|| Error::invalid("the data must have `x` and `y`"))?;
    let cut = y.len() as isize * 4 / 5;
    let train = (x.slice(0, ..cut)?, y.slice(0, ..cut)?);
    let dev = (x.slice(0, cut..)?, y.slice(0, cut..)?);

    // Initializing draws only the head's parameters, since the others have values.
    let classes = y.max(..)?.cast(DType::I64)?.item::<i64>()? as usize + 1;
    let mut model = chain((sinew_onnx::load(backbone, cpu())?.named("backbone"), softmax(classes).named("head")));
    model.initialize(Init::new().input(&x.slice(0, ..2)?))?;

    // The new head has further to go than the trained weights.
    let optimizer = Optimizer::adamw(1e-4).with_group(ParamGroup::new(["head"]).with_rate_scale(100.0));
    let mut trainer = Trainer::new(CategoricalCrossentropy::new(), optimizer).with_epochs(3).with_batch_size(16);
    let best = trainer.fit_with(&mut model, &train, Some(&dev), |event| {
        if let Event::Epoch { epoch, .. } = event {
            println!("epoch {}: loss {:.3}", epoch.number, epoch.loss);
        }
        Ok(())
    })?;
    println!("held-out accuracy {:.3}", best.dev.and_then(|dev| dev.accuracy).unwrap_or(0.0));
    Ok(())
}
