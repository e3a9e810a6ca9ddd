//! The layers are ordinary ones.

use sinew_transformers::registry::prelude::*;

use crate::{fixture, load};

#[test]
fn a_step_of_training_changes_every_parameter() -> Result<()> {
    for name in ["bert-reranker", "bert-modules", "xlm-roberta-reranker", "mpnet-sentence", "modernbert-classifier"] {
        let mut loaded = load(fixture(name))?;
        let x = loaded.inputs(&[loaded.tokenize(("the cat", "sat"))?, loaded.tokenize("on the mat in Paris")?])?;
        let before = loaded.model.clone();
        loaded.model.initialize(Init::new().input(x.clone()))?;
        assert_eq!(
            loaded.model.predict::<Tensor>(x.clone())?.to_vec::<f32>()?,
            before.predict::<Tensor>(x.clone())?.to_vec::<f32>()?
        );

        let (guess, backprop) = loaded.model.begin_update::<Tensor>(x)?;
        backprop.accumulate(guess.ones_like()?)?;
        loaded.model.finish_update(&mut |_, weights: &mut Tensor, gradient: &Tensor| weights.add_in_place(gradient))?;
        for ((path, old), (_, new)) in before.named_parameters().zip(loaded.model.named_parameters()) {
            // A softmax doesn't change when all its scores do.
            let is_key_bias = path.ends_with(".key.b") || path.ends_with(".k.b");
            assert!(is_key_bias || old.to_vec::<f32>()? != new.to_vec::<f32>()?, "{name}: {path}");
        }
    }
    Ok(())
}

#[test]
fn parameters_have_the_checkpoints_paths() -> Result<()> {
    let model = load(fixture("bert-reranker"))?.model;
    assert_eq!(model.param_at("bert.encoder.layer.1.attention.self.query.W")?.shape(), [12, 12]);
    assert_eq!(model.param_at("classifier.b")?.shape(), [1]);
    Ok(())
}
