//! Choosing the next token from its logits.

use sinew_registry::prelude::*;

use super::{GenerationOptions, not_finite};

/// The token to follow `ids`. The draw depends only on the seed and on their number, so not on the batch.
pub(super) fn choose(logits: &mut [f32], ids: &[u32], options: &GenerationOptions) -> Result<u32> {
    // A fold has no early exit, and so is vectorised.
    if !logits.iter().fold(true, |all, logit| all & logit.is_finite()) {
        return Err(not_finite());
    }
    penalize(logits, ids, options.repetition_penalty as f32);
    if options.temperature == 0.0 {
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        return logits.iter().position(|&logit| logit == largest).map(|id| id as u32).ok_or_else(not_finite);
    }
    let candidates = candidates(logits, options);
    let total: f64 = candidates.iter().map(|candidate| candidate.weight).sum();
    let draw = Key::new(options.seed, cpu())?.fold_in(ids.len() as u64)?.uniform([1], DType::F64)?.item::<f64>()?;
    Ok(candidates[count_reaching(&candidates, draw * total) - 1].id)
}

fn penalize(logits: &mut [f32], ids: &[u32], penalty: f32) {
    if penalty == 1.0 {
        return;
    }
    let mut seen = ids.to_vec();
    seen.sort_unstable();
    seen.dedup();
    for id in seen {
        if let Some(logit) = logits.get_mut(id as usize) {
            *logit = (if *logit < 0.0 { *logit * penalty } else { *logit / penalty }).clamp(f32::MIN, f32::MAX);
        }
    }
}

struct Candidate {
    id: u32,
    /// Its probability, times a number that all share.
    weight: f64,
}

/// The tokens that `top_k` and `top_p` leave, of which there is at least one.
fn candidates(logits: &[f32], options: &GenerationOptions) -> Vec<Candidate> {
    let likeliest_first = |a: &u32, b: &u32| logits[*b as usize].total_cmp(&logits[*a as usize]).then(a.cmp(b));
    let mut ids: Vec<u32> = (0..logits.len() as u32).collect();
    let is_limited = (1..ids.len()).contains(&options.top_k);
    if is_limited {
        ids.select_nth_unstable_by(options.top_k, likeliest_first);
        ids.truncate(options.top_k);
    }
    if is_limited || options.top_p < 1.0 {
        ids.sort_unstable_by(likeliest_first);
    }
    let largest = f64::from(ids.iter().map(|&id| logits[id as usize]).fold(f32::NEG_INFINITY, f32::max));
    let weight = |id: u32| ((f64::from(logits[id as usize]) - largest) / options.temperature).exp();
    let mut candidates: Vec<_> = ids.into_iter().map(|id| Candidate { id, weight: weight(id) }).collect();
    if options.top_p < 1.0 {
        let total: f64 = candidates.iter().map(|candidate| candidate.weight).sum();
        candidates.truncate(count_reaching(&candidates, options.top_p * total));
    }
    candidates
}

/// How many of the first candidates it takes to exceed a `weight`, or else all of them.
fn count_reaching(candidates: &[Candidate], weight: f64) -> usize {
    let mut sum = 0.0;
    let last = candidates.iter().position(|candidate| {
        sum += candidate.weight;
        sum > weight
    });
    last.map_or(candidates.len(), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each token is drawn, out of four whose probabilities are 0.1, 0.4, 0.2 and 0.3.
    fn assert_shares(change: impl Fn(&mut GenerationOptions), expected: [f64; 4]) {
        const DRAWS: u64 = 1000;
        let mut options = GenerationOptions {
            max_tokens: None,
            temperature: 1.0,
            top_k: 0,
            top_p: 1.0,
            repetition_penalty: 1.0,
            seed: 0,
            stop_tokens: Vec::new(),
            stop_strings: Vec::new(),
        };
        change(&mut options);
        let mut shares = [0.0; 4];
        for seed in 0..DRAWS {
            options.seed = seed;
            let id = choose(&mut [0.1f32, 0.4, 0.2, 0.3].map(f32::ln), &[1, 1], &options).unwrap();
            shares[id as usize] += 1.0 / DRAWS as f64;
        }
        let is_near = |(got, want): (&f64, f64)| if want == 0.0 { *got == 0.0 } else { (got - want).abs() < 0.05 };
        assert!(shares.iter().zip(expected).all(is_near), "{shares:?}, not {expected:?}");
    }

    #[test]
    fn each_option_gives_its_distribution() {
        assert_shares(|_| {}, [0.1, 0.4, 0.2, 0.3]);
        assert_shares(|options| options.temperature = 0.0, [0.0, 1.0, 0.0, 0.0]);
        assert_shares(|options| options.temperature = 0.5, [0.033, 0.533, 0.133, 0.3]);
        assert_shares(|options| options.top_k = 2, [0.0, 0.571, 0.0, 0.429]);
        assert_shares(|options| options.top_p = 0.75, [0.0, 0.444, 0.222, 0.333]);
        assert_shares(|options| options.top_p = 0.0, [0.0, 1.0, 0.0, 0.0]);
        assert_shares(|options| (options.top_k, options.top_p) = (3, 0.75), [0.0, 0.571, 0.0, 0.429]);
        assert_shares(|options| options.repetition_penalty = 2.0, [0.132, 0.211, 0.263, 0.395]);
    }
}
