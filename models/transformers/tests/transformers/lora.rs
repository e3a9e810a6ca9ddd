//! Adapters on a published model's linear maps.

use sinew_transformers::Weights::{Bf16, Int8};
use sinew_transformers::registry::layers::Lora;
use sinew_transformers::registry::prelude::*;

use crate::{distance, fixture, load};

#[test]
fn adapters_train_and_merge_over_floats_and_over_narrow_weights() -> Result<()> {
    let loaded = load(fixture("bert-reranker"))?;
    let x = loaded.inputs(&[loaded.tokenize(("the cat", "sat"))?, loaded.tokenize("on the mat in Paris")?])?;
    let output = |model: &Model| model.predict::<Tensor>(x.clone())?.to_vec::<f32>();
    let paths = |model: &Model| Vec::from_iter(model.named_parameters().map(|(path, _)| path));
    for (before, after, tolerance) in
        [(None, None, 1e-4), (Some(Int8), None, 0.03), (None, Some(Int8), 0.03), (Some(Bf16), None, 0.03)]
    {
        let mut model = loaded.model.clone();
        if let Some(weights) = before {
            weights.convert(&mut model)?;
        }
        Lora::new(["encoder"]).rank(2).train(["classifier"]).apply(&mut model)?;
        model.initialize(Init::new())?;
        if let Some(weights) = after {
            weights.convert(&mut model)?;
        }
        assert_eq!(model.parameters().len(), 2 * 6 * 2 + 2);
        // Checkpoints hold what isn't frozen.
        assert!(
            after.is_some()
                || model.frozen_mask().iter().filter(|&&frozen| !frozen).count() == model.parameters().len()
        );
        for (id, weights, _) in model.parameters_mut() {
            *weights = Key::new(id as u64, cpu())?.normal(weights.shape(), DType::F32)?.mul(0.2)?;
        }
        let (guess, backprop) = model.begin_update::<Tensor>(x.clone())?;
        backprop.accumulate(guess.ones_like()?)?;
        for (id, _, gradient) in model.parameters_mut() {
            assert!(gradient.as_ref().unwrap().norm()?.item::<f32>()? > 0.0, "parameter {id}");
        }

        let adapted = output(&model)?;
        model.merge_adapters()?;
        assert!(distance(&output(&model)?, &adapted) < tolerance, "{:?}, not {adapted:?}", output(&model)?);
        assert_eq!(paths(&model), paths(&loaded.model));
    }
    Ok(())
}
