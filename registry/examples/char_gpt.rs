//! Trains a small GPT on the characters of a text, and lets it write on. Give it a file, or it learns its own source.

use std::collections::BTreeSet;
use std::{env, fs};

use sinew_registry::layers::{Cache, chain, clone, embed, gelu, layer_norm, linear};
use sinew_registry::layers::{multi_head_attention, transformer_block};
use sinew_registry::prelude::*;

const WIDTH: usize = 64;
const CONTEXT: usize = 64;

/// From ids to the logits of each next one. It takes `[batch, time]` in training, and `[time]` after the cached steps.
fn gpt(characters: usize) -> Result<Model> {
    let attention = multi_head_attention(WIDTH, 4).causal(true).rotary(10_000.0).window(CONTEXT / 2);
    let block = transformer_block(attention, chain((gelu(4 * WIDTH), linear(WIDTH))));
    let head = linear(characters).bias(false).named("head");
    let mut model = chain((embed(WIDTH, characters).named("tokens"), clone(block, 2), layer_norm(WIDTH), head));
    model.tie("head.W", "tokens.E")?;
    Ok(model)
}

fn main() -> Result<()> {
    let text = match env::args().nth(1) {
        Some(path) => fs::read_to_string(&path).map_err(|error| Error::io(path, error))?,
        None => include_str!("char_gpt.rs").to_owned(),
    };
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let ids: Vec<i64> = text.chars().map(|letter| alphabet.partition_point(|&other| other < letter) as i64).collect();

    // Each example is a stretch of the text, and its truths are the same stretch one character on.
    let stretches: Vec<&[i64]> = ids.windows(CONTEXT + 1).step_by(CONTEXT / 4).collect();
    let stretches = Tensor::from_vec(stretches.concat(), [stretches.len(), CONTEXT + 1], cpu())?;
    let examples = (stretches.narrow(1, 0, CONTEXT)?, stretches.narrow(1, 1, CONTEXT)?);

    let mut model = gpt(alphabet.len())?;
    model.initialize(Init::new().input(examples.0.narrow(0, 0, 1)?))?;
    let loss = CategoricalCrossentropy::new().with_logits(true);
    let mut trainer = Trainer::new(loss, Optimizer::adam(0.003)).with_batch_size(8).with_epochs(20);
    println!("{:?}", trainer.fit(&mut model, &examples, None)?);

    let mut cache = Cache::new();
    let mut unread = examples.0.at(0, 0)?.narrow(0, 0, 8)?;
    for step in 0..400 {
        let logits: Tensor = model.predict_cached(&unread, &Mode::predict(), &mut cache)?;
        // The largest logit after adding Gumbel noise is a draw from their softmax, here at a temperature of a half.
        let noise = Key::new(step, cpu())?.uniform([alphabet.len()], DType::F32)?.log()?.neg()?.log()?;
        unread = logits.at(0, -1)?.mul(2.0)?.sub(&noise)?.argmax(0)?.reshape([1])?;
        print!("{}", alphabet[unread.item::<i64>()? as usize]);
    }
    println!();
    Ok(())
}
