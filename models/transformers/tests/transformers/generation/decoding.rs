//! The cache, batches, stops and training.

use sinew_transformers::registry::layers::{Cache, Lora};
use sinew_transformers::{Stop, Weights};

use super::*;

/// After a cached start the causal mask is not square, and Qwen2's window must hide the same keys.
#[test]
fn cached_chunked_and_batched_logits_are_the_uncached_ones() -> Result<()> {
    let sequences = [some_ids(14), some_ids(12)[3..].to_vec()];
    for (name, is_int8) in DECODERS.map(|name| (name, false)).into_iter().chain([("qwen2", true)]) {
        let mut model = load(name);
        if is_int8 {
            Weights::Int8.convert(&mut model.model)?;
        }
        let whole = [logits(&model, &sequences[0])?, logits(&model, &sequences[1])?];
        let mut caches = [Cache::new(), Cache::new()];
        for counts in [[6, 1], [1, 7], [7, 1]] {
            let starts = caches.each_ref().map(Cache::len);
            let x = model.inputs(&[0, 1].map(|index| &sequences[index][starts[index]..][..counts[index]]))?;
            let got: Ragged = model.model.predict_cached_batch(x, &Mode::predict(), &mut caches)?;
            for (index, got) in got.to_list()?.iter().enumerate() {
                let expected = whole[index].narrow(0, starts[index], counts[index])?;
                assert!(distance(&got.to_vec()?, &expected.to_vec()?) < TOLERANCE, "{name}, {counts:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_batch_gives_each_prompt_what_it_gets_alone() -> Result<()> {
    let model = load("llama3");
    // The long one is read in two chunks.
    let prompts = [some_ids(3), some_ids(300), some_ids(9)];
    let mut options = [7, 2, 5].map(|tokens| greedy(&model, tokens));
    options[2].temperature = 1.5;
    let mut caches = [(); 3].map(|()| PromptCache::new());
    let requests = prompts.iter().zip(&options).zip(&mut caches);
    let mut batch = model.generate_batch(requests.map(|((prompt, options), cache)| (&prompt[..], options, cache)))?;
    let mut texts = [(); 3].map(|()| String::new());
    for piece in &mut batch {
        let (index, piece) = piece?;
        texts[index] += &piece;
    }
    let completions = batch.finish()?;
    for (index, completion) in completions.iter().enumerate() {
        assert_eq!(*completion, complete(&model, &prompts[index], &options[index])?);
        assert_eq!(texts[index], model.decode(&completion.ids));
    }
    let mut unpenalized = greedy(&model, 1);
    unpenalized.repetition_penalty = 1.0;
    let likeliest = logits(&model, &prompts[1])?.at(0, -1)?.argmax(0)?.item::<i64>()?;
    assert_eq!(complete(&model, &prompts[1], &unpenalized)?.ids, [likeliest as u32]);
    Ok(())
}

#[test]
fn a_kept_cache_is_read_on_from_where_the_prompts_part() -> Result<()> {
    let model = load("qwen3");
    let options = greedy(&model, 4);
    let mut cache = PromptCache::new();
    let first = model.generate(&some_ids(6), &options, &mut cache)?.finish()?;
    let next_turn = [some_ids(6), first.ids, vec![7, 8]].concat();
    let edited = [some_ids(3), vec![200, 100]].concat();
    for (prompt, shared) in [(&next_turn, 9), (&next_turn, 11), (&edited, 3)] {
        let completion = model.generate(prompt, &options, &mut cache)?.finish()?;
        assert_eq!(completion.cached_tokens, shared);
        assert_eq!(completion.ids, complete(&model, prompt, &options)?.ids);
    }
    cache.truncate(2);
    assert_eq!(cache.ids(), some_ids(2));
    assert_eq!(model.generate(&edited, &options, &mut cache)?.finish()?.cached_tokens, 2);
    Ok(())
}

#[test]
fn sampling_follows_the_models_config_and_the_seed() -> Result<()> {
    let model = load("qwen2");
    let mut options = model.options.clone();
    assert_eq!((options.temperature, options.top_k, options.top_p), (0.7, 20, 0.8));
    assert_eq!(load("gpt2").options.temperature, 0.0);
    options.max_tokens = Some(8);
    options.stop_tokens.clear();
    let first = complete(&model, &[1, 2], &options)?;
    assert_eq!(complete(&model, &[1, 2], &options)?, first);
    options.seed = 1;
    assert_ne!(complete(&model, &[1, 2], &options)?, first);
    options.top_p = 1.5;
    assert_refused(complete(&model, &[1, 2], &options), "top_p");
    Ok(())
}

#[test]
fn a_text_says_why_it_stopped() -> Result<()> {
    let model = load("qwen2");
    let prompt = model.encode("the cat sat")?;
    let whole = complete(&model, &prompt, &greedy(&model, 12))?;
    assert_eq!((whole.stop, &whole.text), (Some(Stop::Token), &model.decode(&whole.ids[..5])));
    assert_eq!(complete(&model, &prompt, &greedy(&model, 2))?.stop, Some(Stop::MaxTokens));
    assert!(complete(&model, &prompt, &greedy(&model, 0))?.ids.is_empty());

    let mut options = greedy(&model, 12);
    options.stop_strings = vec![model.decode(&whole.ids[1..3])];
    let cut = complete(&model, &prompt, &options)?;
    assert_eq!((cut.stop, &cut.ids[..]), (Some(Stop::String), &whole.ids[..3]));
    assert_eq!(cut.text, model.decode(&whole.ids[..1]));
    Ok(())
}

#[test]
fn a_prompt_may_fill_the_context_but_not_pass_it() -> Result<()> {
    let model = load("gpt2");
    let options = greedy(&model, 10);
    for (count, new) in [(46, 3), (48, 1)] {
        let completion = complete(&model, &some_ids(count), &options)?;
        assert_eq!((completion.ids.len(), completion.stop), (new, Some(Stop::Context)));
    }
    let message = "the prompt has 49 tokens, but the model's context holds only 48";
    assert_refused(complete(&model, &some_ids(49), &options), message);
    assert_refused(complete(&model, &[], &options), "the prompt has no tokens");
    assert_refused(complete(&model, &[9999], &options), "9999");

    let ids = some_ids(60);
    let windows = loss(&model, &ids[..49])? + loss(&model, &ids[48..])?;
    assert!((loss(&model, &ids)? - windows).abs() < 1e-6);
    Ok(())
}

#[test]
fn the_same_forward_trains_every_parameter_and_every_adapter() -> Result<()> {
    for (name, is_adapted) in DECODERS.map(|name| (name, false)).into_iter().chain([("qwen3", true)]) {
        let loaded = load(name);
        let mut model = loaded.model.clone();
        model.cast(DType::F32)?;
        if is_adapted {
            Lora::new(["layers"]).apply(&mut model)?;
            model.initialize(Init::new())?;
            model.parameters_mut().try_for_each(|(_, weights, _)| weights.add_in_place(0.1))?;
        }
        let (logits, backprop) = model.begin_update::<Ragged>(loaded.inputs(&[some_ids(7), some_ids(4)])?)?;
        backprop.accumulate(logits)?;
        for (id, _, gradient) in model.parameters_mut() {
            assert!(gradient.as_ref().unwrap().norm()?.item::<f32>()? > 0.0, "{name}: parameter {id}");
        }
    }
    Ok(())
}
