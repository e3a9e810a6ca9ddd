//! The F1 of whole entities.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sinew_data::Classes;
use sinew_data::text::EntityTag;
use sinew_registry::{Error, Result, json};

use super::{ClassScore, Outcomes, Score, no_examples, percent};
use crate::{Answer, Tagged};

/// With more kinds there is no matrix, since it grows with their square.
const MOST_IN_MATRIX: usize = 2000;

/// The kind of a labelled entity and that of the answer with the same bounds. Either may be absent.
type Pair = [Option<String>; 2];

impl Score {
    /// The `f1`, `precision` and `recall` of the entities that [tags](EntityTag) mark. An entity is found only if its
    /// kind and both its ends are right.
    ///
    /// `classes` has the same for each kind. `confusion` has a row for the labels of each of those and a column for the
    /// answers, and a last one for no entity. `accuracy`, `correct` and `count` are of the words' tags.
    pub fn spans(outcomes: Outcomes, classes: &Classes) -> Result<Self> {
        let mut pairs: BTreeMap<Pair, usize> = BTreeMap::new();
        let [mut count, mut correct, mut outside] = [0; 3];
        for (example, answer) in outcomes {
            let Answer::Tagged(Tagged { tags: guesses, .. }) = &answer else {
                return Err(Error::invalid("the F1 of entities needs answers that are tags"));
            };
            let truths = example.classes();
            count += truths.len();
            correct += truths.iter().zip(guesses).filter(|(truth, guess)| truth == guess).count();
            outside += truths.iter().filter(|tag| *tag == "O").count();
            pair_up([truths, guesses]).for_each(|pair| *pairs.entry(pair).or_default() += 1);
        }
        if count == 0 {
            return Err(no_examples());
        }

        let kinds: BTreeSet<&String> = pairs.keys().flatten().flatten().collect();
        let mut scores = BTreeMap::from_iter(kinds.iter().map(|&kind| (kind, ClassScore::default())));
        let mut all = ClassScore::default();
        for ([truth, guess], &times) in &pairs {
            for (kind, is_truth) in [(truth, true), (guess, false)] {
                let Some(of_kind) = kind.as_ref().and_then(|kind| scores.get_mut(kind)) else { continue };
                for score in [of_kind, &mut all] {
                    *(if is_truth { &mut score.support } else { &mut score.guessed }) += times;
                    score.correct += if is_truth && truth == guess { times } else { 0 };
                }
            }
        }
        let scores = Vec::from_iter(scores.into_iter().map(|(kind, score)| ClassScore { name: kind.clone(), ..score }));
        check_kinds(&scores, classes)?;

        let sides = || kinds.iter().map(|&kind| Some(kind.clone())).chain([None]);
        let row = |truth: Option<String>| {
            Vec::from_iter(sides().map(|guess| pairs.get(&[truth.clone(), guess]).copied().unwrap_or(0)))
        };
        let confusion = (kinds.len() <= MOST_IN_MATRIX).then(|| Vec::from_iter(sides().map(row)));
        let [accuracy, baseline] = [correct, outside].map(|part| part as f64 / count as f64);
        let figures = json!({
            "f1": all.f1(), "precision": all.precision(), "recall": all.recall(),
            "accuracy": accuracy, "correct": correct, "count": count,
            "baseline": {"label": "O", "accuracy": baseline, "f1": 0.0},
            "confusion": confusion,
        });
        let [f1, precision, recall] = [all.f1(), all.precision(), all.recall()].map(percent);
        let summary = format!("F1 {f1} (precision {precision}, recall {recall}, of {} entities)", all.support);
        let [accuracy, baseline] = [accuracy, baseline].map(percent);
        let words = format!("accuracy {accuracy} ({correct} of {count} words); finding nothing would give {baseline}");
        Ok(Self::new(figures, summary).with_details(words).with_classes(&scores))
    }
}

/// The entities of one sentence, given its labels and its answers.
fn pair_up(tags: [&[String]; 2]) -> impl Iterator<Item = Pair> + use<> {
    let mut by_bounds: BTreeMap<[usize; 2], Pair> = BTreeMap::new();
    for (side, tags) in tags.into_iter().enumerate() {
        for (kind, Range { start, end }) in EntityTag::spans(tags.iter().map(String::as_str)) {
            by_bounds.entry([start, end]).or_default()[side] = Some(kind.to_owned());
        }
    }
    by_bounds.into_values()
}

/// Fails if the model knows none of the labelled kinds, and warns if it lacks some.
fn check_kinds(scores: &[ClassScore], classes: &Classes) -> Result<()> {
    let known = BTreeSet::from_iter(classes.names().iter().filter_map(|name| EntityTag::parse(name)?.kind()));
    let labelled = || scores.iter().filter(|score| score.support > 0);
    let unknown = Vec::from_iter(labelled().filter(|score| !known.contains(score.name.as_str())));
    let Some((ClassScore { name, .. }, own)) = unknown.first().zip(known.first()) else { return Ok(()) };
    if unknown.len() == labelled().count() {
        return Err(Error::invalid(format!("the entities are like {name:?}, but the model's are like {own:?}")));
    }
    let count: usize = unknown.iter().map(|score| score.support).sum();
    log::warn!("{count} entities are of kinds that the model lacks, such as {name:?}, and count as missed");
    Ok(())
}
