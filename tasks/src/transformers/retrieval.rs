//! How well each text finds its pair among others: the loss, and the score.

use std::collections::HashMap;

use sinew_data::Input;
use sinew_registry::json;
use sinew_registry::losses::{CrossEntropy, Reduction};
use sinew_registry::prelude::*;

use crate::{Answer, Embedding, Outcomes, Score};

pub(super) const LOSS: &str = "in_batch_negatives.v1";
/// Added to a logit, it leaves no probability.
const EXCLUDED: f64 = -1e9;
/// The texts that are compared with all the pairs at a time.
const QUERIES: usize = 256;

/// The cross-entropy of finding each text's pair among those of the batch, by `scale` times their cosine.
///
/// The guesses have a row for a text, then one for its pair, and so on. The truths have an id for each of those. The loss
/// states no count, so that several ranks take it over their whole batch.
pub(super) fn in_batch_negatives(scale: f64) -> Result<Loss> {
    if !(scale.is_finite() && scale > 0.0) {
        return Err(Error::argument("in_batch_negatives", "scale", "a positive number", scale));
    }
    Ok(Loss::from_fn(move |vectors, ids| {
        let [texts, pairs] = alternate_rows(&unit_rows(vectors.array()?)?)?;
        let [text_ids, pair_ids] = alternate_rows(ids.array()?)?;
        let own = Tensor::iota(texts.size(0)?, texts.device())?;
        let same =
            |rows: &Tensor, columns: &Tensor| rows.reshape([own.len(), 1])?.eq(&columns.reshape([1, own.len()])?);
        // Another pair is no wrong answer if it is this text or its pair again, or belongs to the same text.
        let repeats = same(&pair_ids, &pair_ids)?.logical_or(&same(&text_ids, &text_ids)?)?;
        let repeats = repeats.logical_or(&same(&text_ids, &pair_ids)?)?;
        let is_excluded = repeats.logical_and(&same(&own, &own)?.logical_not()?)?;
        let logits = is_excluded.select(EXCLUDED, &texts.linear(&pairs, None)?.mul(scale)?)?;
        CrossEntropy::new().apply(&logits, &own, Reduction::Mean)
    }))
}

fn unit_rows(x: &Tensor) -> Result<Tensor> {
    x.div(&x.square()?.sum(Keep(1))?.maximum(1e-24)?.sqrt()?)
}

fn alternate_rows(x: &Tensor) -> Result<[Tensor; 2]> {
    let &[rows, width] = x.shape() else { return Err(Error::argument(LOSS, "guesses", "a matrix", x.shape())) };
    let pairs = x.reshape([rows / 2, 2, width])?;
    Ok([pairs.at(1, 0)?, pairs.at(1, 1)?])
}

/// Each text looks for its pair among all the different ones. `accuracy` is the share that find it first, and `mrr` the
/// mean of one over its rank. A tie counts against the model, and another pair of the same text doesn't.
pub(super) fn score(outcomes: Outcomes) -> Result<Score> {
    let mut candidates: HashMap<String, usize> = HashMap::new();
    let mut right_ones: HashMap<String, Vec<usize>> = HashMap::new();
    let mut queries = Vec::new();
    let mut text_vectors = Vec::new();
    let mut pair_vectors = Vec::new();
    for (example, answer) in outcomes {
        let (Input::Pair(texts), Answer::Embedding(Embedding { vector, pair: Some(pair), .. })) =
            (example.input, answer)
        else {
            return Err(Error::invalid("an embedding is scored on pairs of texts"));
        };
        let [text, text_pair] = *texts;
        let next = candidates.len();
        let own = *candidates.entry(text_pair).or_insert(next);
        if own == next {
            pair_vectors.extend(pair);
        }
        text_vectors.extend(vector);
        right_ones.entry(text.clone()).or_default().push(own);
        queries.push((text, own));
    }
    if queries.is_empty() {
        return Err(Error::invalid("there are no examples"));
    }
    let width = text_vectors.len() / queries.len();
    let texts = unit_rows(&Tensor::from_vec(text_vectors, [queries.len(), width], cpu())?)?;
    let pairs = unit_rows(&Tensor::from_vec(pair_vectors, [candidates.len(), width], cpu())?)?;

    let mut ranks = Vec::new();
    for chunk in queries.chunks(QUERIES) {
        let mut cosines = texts.narrow(0, ranks.len(), chunk.len())?.linear(&pairs, None)?.to_vec::<f32>()?;
        for ((text, own), cosines) in chunk.iter().zip(cosines.chunks_mut(candidates.len())) {
            let to_beat = cosines[*own];
            right_ones[text].iter().for_each(|&right| cosines[right] = f32::NEG_INFINITY);
            ranks.push(1 + cosines.iter().filter(|&&cosine| cosine >= to_beat).count());
        }
    }
    let count = ranks.len();
    let correct = ranks.iter().filter(|&&rank| rank == 1).count();
    let accuracy = correct as f64 / count as f64;
    let mrr = ranks.iter().map(|&rank| (rank as f64).recip()).sum::<f64>() / count as f64;
    let summary = format!(
        "accuracy {:.2}% ({correct} of {count} texts are nearest to their own of {} pairs), mean reciprocal rank {mrr:.4}",
        100.0 * accuracy,
        candidates.len()
    );
    Ok(Score::new(json!({"accuracy": accuracy, "correct": correct, "count": count, "mrr": mrr}), summary))
}
