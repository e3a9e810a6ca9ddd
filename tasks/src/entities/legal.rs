//! Viterbi's algorithm over the tags of IOB2.

use sinew_data::Classes;
use sinew_data::text::EntityTag;

use crate::Class;

/// The likeliest tags of a sentence in which each `I-` follows a tag of its own entity. `logits` has a row for each word.
pub(crate) fn likeliest_legal_tags<'a>(logits: impl Iterator<Item = &'a [f32]>, classes: &Classes) -> Vec<Class> {
    let rows: Vec<_> = logits.collect();
    let tags: Vec<_> = classes.names().iter().map(|name| EntityTag::parse(name)).collect();
    let continued = |tag: EntityTag| {
        let is_continued = |&before: &usize| tags[before].is_some_and(|before| tag.continues(before));
        Vec::from_iter((0..tags.len()).filter(is_continued))
    };
    // A class without a list may follow any other. One that is no tag follows none.
    let allowed_before = tags.iter().map(|&tag| match tag {
        Some(tag @ EntityTag::Inside(_)) => Some(continued(tag)),
        Some(_) => None,
        None => Some(Vec::new()),
    });
    let allowed_before: Vec<_> = allowed_before.collect();

    // The score of the best sequence that ends in each class, and for each word the class before it on that sequence.
    let mut totals = vec![0.0; tags.len()];
    let mut came_from: Vec<Vec<usize>> = Vec::new();
    for row in &rows {
        let best = best_of(0..tags.len(), &totals);
        let before = |allowed: &Option<Vec<usize>>| match allowed {
            None => best,
            Some(_) if came_from.is_empty() => None,
            Some(allowed) => best_of(allowed.iter().copied(), &totals),
        };
        let before: Vec<_> = allowed_before.iter().map(before).collect();
        let total = |(before, &logit): (&Option<usize>, &f32)| {
            before.map_or(f64::NEG_INFINITY, |before| totals[before] + f64::from(logit))
        };
        totals = before.iter().zip(*row).map(total).collect();
        came_from.push(before.into_iter().map(Option::unwrap_or_default).collect());
    }

    let mut index = best_of(0..tags.len(), &totals).unwrap_or_default();
    let mut chosen = Vec::new();
    for (row, before) in rows.iter().zip(&came_from).rev() {
        chosen.push(Class::of_logits(index, row, classes));
        index = before[index];
    }
    chosen.reverse();
    chosen
}

fn best_of(classes: impl Iterator<Item = usize>, totals: &[f64]) -> Option<usize> {
    classes.reduce(|best, class| if totals[class] > totals[best] { class } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_best_of_all_legal_sequences() {
        const NAMES: [&str; 5] = ["B-A", "B-B", "I-A", "I-B", "O"];
        const WORDS: usize = 4;
        let classes = Classes::new(NAMES.map(String::from).into());
        let is_legal = |tags: &Vec<usize>| {
            let follows = |at: usize| at > 0 && NAMES[tags[at - 1]].ends_with(&NAMES[tags[at]][1..]);
            (0..WORDS).all(|at| !NAMES[tags[at]].starts_with('I') || follows(at))
        };
        let sequence = |number: usize| Vec::from_iter((0..WORDS as u32).map(|at| number / 5usize.pow(at) % 5));
        let legal: Vec<_> = (0..5usize.pow(WORDS as u32)).map(sequence).filter(is_legal).collect();
        for seed in 1..30 {
            let logits = Vec::from_iter((0..5 * WORDS).map(|at| ((seed * (at * at + 1)) as f32).sin()));
            let total = |tags: &&Vec<usize>| (0..WORDS).map(|at| logits[5 * at + tags[at]]).sum::<f32>();
            let best = legal.iter().max_by(|a, b| total(a).total_cmp(&total(b))).unwrap();
            let found = likeliest_legal_tags(logits.chunks(5), &classes);
            assert_eq!(&Vec::from_iter(found.iter().map(|class| class.index)), best, "seed {seed}");
        }
    }
}
