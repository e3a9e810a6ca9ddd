use sinew_data::{Classes, Example, Fingerprint, Label, Scaling, split};

fn labelled<'a>(labels: impl IntoIterator<Item = &'a str>) -> Vec<Example> {
    labels.into_iter().map(|label| Example::new([0.0], Label::Class(label.into()))).collect()
}

#[test]
fn classes_sort_by_value_and_then_as_text() {
    assert_eq!(Classes::of(&labelled(["b", "10", "9", "a", "9", "-1"])).names(), ["-1", "9", "10", "a", "b"]);
}

#[test]
fn spellings_that_mean_the_same_are_one_class() {
    let classes = Classes::of(&labelled(["TRUE", "False", "true", "e\u{301}", "é", "FALSE"]));
    assert_eq!(classes.names(), ["False", "TRUE", "é"]);
    assert_eq!(
        ["false", "True", "e\u{301}", "É"].map(|label| classes.position(label)),
        [Some(0), Some(1), Some(2), None]
    );
}

#[test]
fn only_words_that_people_would_take_for_one_look_alike() {
    let look_alike = |pair: [&str; 2]| Classes::new(pair.map(String::from).into()).look_alikes().is_some();
    for pair in [
        ["cat", "CAT"],
        ["cat", "cat."],
        ["cat", "ｃａｔ"],
        ["cat", "cat\0"],
        ["1", "+1"],
        ["0.5", "0.50"],
        ["1", "TRUE"],
    ] {
        assert!(look_alike(pair), "{pair:?}");
    }
    for pair in [[".", "..."], ["a", "A"], ["PRP", "PRP$"], ["1", "-1"], ["--", "--."]] {
        assert!(!look_alike(pair), "{pair:?}");
    }
}

#[test]
fn a_fifth_of_each_class_is_held_out_by_the_seed() {
    let cycle = ["a", "b", "c", "d", "e"].into_iter().cycle().take(100);
    let examples = labelled(cycle.chain(["rare", "rare", "rare", "alone"]));
    for seed in 0..20 {
        let is_held_out = split::stratified(&examples, 5, seed);
        let count =
            |class| examples.iter().zip(&is_held_out).filter(|(it, out)| **out && it.classes() == [class]).count();
        assert_eq!(["a", "b", "c", "d", "e", "rare", "alone"].map(count), [4, 4, 4, 4, 4, 1, 0]);
        assert_eq!(is_held_out, split::stratified(&examples, 5, seed));
        assert_ne!(is_held_out, split::stratified(&examples, 5, seed + 1));
    }
}

#[test]
fn a_rare_tag_is_never_held_out() {
    let sentence = |tag: &str| Example::new(["a", "b"], Label::Tags(vec!["DET".into(), tag.into()]));
    let examples: Vec<_> =
        ["X", "NOUN", "NOUN", "NOUN", "SYM", "NOUN", "NOUN", "NOUN", "NOUN", "NOUN"].map(sentence).into();
    for seed in 0..20 {
        let is_held_out = split::stratified(&examples, 5, seed);
        assert!(!is_held_out[0] && !is_held_out[4]);
        assert_eq!(is_held_out.iter().filter(|&&out| out).count(), 2);
    }
}

#[test]
fn scaling_keeps_seconds_and_ignores_rounding() {
    let scalings = Scaling::fit([[1_700_000_000.0, 0.3], [1_700_000_002.0, 0.1 + 0.2]]);
    assert_eq!((scalings[0].apply(1_700_000_002.0), scalings[0].undo(-1.0)), (1.0, 1_700_000_000.0));
    assert_eq!(scalings[1].deviation(), 1.0);
}

#[test]
fn the_exact_fingerprint_sees_what_f32_rounds_away() {
    let [one, other] = [1_700_000_000.0, 1_700_000_001.0].map(|date| Fingerprint::of(&[Example::new([date], None)]));
    assert!(one.rounded() == other.rounded() && one.exact() != other.exact());
}
