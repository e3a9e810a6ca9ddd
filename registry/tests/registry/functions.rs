//! The registry as another crate extends it.

use std::collections::BTreeMap;

use serde::Deserialize;
use sinew_registry::{Config, Error, Registered, Registry, Serde, json, register};
use sinew_train::Schedule;

#[derive(Debug, PartialEq)]
struct Phrase(String);

impl Registered for Phrase {
    const TABLE: &'static str = "phrases";
    const DESCRIPTION: &'static str = "a phrase";
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Case {
    Upper,
    Lower,
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    register! { registry,
        /// Repeats a word.
        "word.v1"(text: String, nTimes: Option<usize> = null, case: Serde<Case> = "lower", loud: bool = false) -> Phrase {
            if text.is_empty() {
                return Err(Error::invalid("there is nothing to say"));
            }
            let text = if matches!(case.0, Case::Upper) { text.to_uppercase() } else { text };
            Ok(Phrase(text.repeat(nTimes.unwrap_or(1)) + if loud { "!" } else { "" }))
        }
        /// Joins phrases.
        "join.v1"(*parts: Phrase, r#in: String = " ") -> Phrase {
            Ok(Phrase(parts.into_iter().map(|part| part.0).collect::<Vec<_>>().join(&r#in)))
        }
        /// The words of a vocabulary.
        "keys.v1"(table: BTreeMap<String, i32> = {}, offset: f32 = -0.5) -> Phrase {
            Ok(Phrase(format!("{:?} {offset}", table.keys())))
        }
    }
    for (name, summary) in [("yes.v1", "Agrees."), ("no.v1", "Refuses.")] {
        register! { registry, #[doc = summary] name() -> Phrase { Ok(Phrase(summary.into())) } }
    }
    registry
}

const NESTED: &str = r#"
[it]
@phrases = "join.v1"

[it.*.z]
@phrases = "word.v1"
text = "ha"
nTimes = 2

[it.*.a]
@phrases = "no.v1"
"#;

#[test]
fn functions_nest_in_the_order_written() {
    let registry = registry();
    let mut resolved = registry.resolve(&NESTED.parse().unwrap()).unwrap();
    assert_eq!(resolved.take::<Phrase>("it").unwrap().0, "haha Refuses.");
    assert_eq!(resolved.take::<Phrase>("it.*.z").unwrap().0, "haha");
    assert_eq!(resolved.take::<String>("it.in").unwrap(), " ");
    assert_eq!(resolved.take::<Option<Phrase>>("absent").unwrap(), None);
    let error = resolved.take::<Phrase>("its").unwrap_err();
    assert_eq!(error.to_string(), "`its` is missing; it must be a phrase; is it misspelt as `it`?");
}

#[test]
fn fill_adds_defaults_once() {
    let filled = registry().fill(&NESTED.parse().unwrap()).unwrap();
    let word = json!({"@phrases": "word.v1", "text": "ha", "nTimes": 2, "case": "lower", "loud": false});
    assert_eq!(filled.get("it.*.z"), Some(&word));
    assert_eq!(registry().fill(&filled).unwrap(), filled);
}

#[test]
fn a_vocabulary_may_hold_at_signs() {
    let config: Config = "[it]\n@phrases = \"keys.v1\"\ntable = {\"@user\": 1}".parse().unwrap();
    assert_eq!(registry().build::<Phrase>(&config, "it").unwrap().0, "[\"@user\"] -0.5");
}

#[test]
fn errors_name_the_line_and_the_nearest_name() {
    let word = |line: &str| format!("@phrases = \"word.v1\"\ntext = \"a\"\n{line}");
    let cases = [
        ("@phrase = \"word.v1\"".into(), "line 2: [it]: unknown registry `@phrase`; did you mean `@phrases`?"),
        (
            "@phrases = \"Word.v2\"".into(),
            "line 2: [it]: `@phrases` has no function \"Word.v2\"; did you mean `word.v1`?",
        ),
        ("@phrases = \"word.v1\"".into(), "line 1: [it]: word.v1 needs the argument `text`: a string"),
        ("@phrases = \"word.v1\"\ntext = \"\"".into(), "line 1: [it]: there is nothing to say"),
        (word("times = 2"), "line 4: [it]: word.v1 has no argument `times`; did you mean `nTimes`?"),
        (word("loud = \"false\""), "line 4: `it.loud`: expected true or false, got \"false\""),
        (word("nTimes = -1"), "line 4: `it.nTimes`: expected a whole number or null, got -1"),
        (word("case = \"x\""), "line 4: `it.case`: unknown variant `x`, expected `upper` or `lower`"),
        (
            word("loud = true # shout"),
            "line 4: `it.loud`: expected true or false, got \"true # shout\"; a comment needs a line of its own",
        ),
        (
            "@phrases = \"join.v1\"\n[it.*.a]\n@schedules = \"constant.v1\"\nrate = 1".into(),
            "line 3: `it.*.a`: expected a phrase, got @schedules = \"constant.v1\"",
        ),
    ];
    for (body, expected) in cases {
        let config: Config = format!("[it]\n{body}").parse().unwrap();
        assert_eq!(registry().resolve(&config).err().unwrap().to_string(), expected);
    }
}

#[test]
fn a_number_or_a_list_stands_for_a_schedule() {
    let config: Config = "[rates]\none = 0.5\nmany = [3, 2]\nnone = []".parse().unwrap();
    let build = |path| Registry::new().build::<Schedule>(&config, path).map(|rate| [0, 1, 2].map(|step| rate.at(step)));
    assert_eq!(build("rates.one").unwrap(), [0.5; 3]);
    assert_eq!(build("rates.many").unwrap(), [3.0, 2.0, 2.0]);
    assert!(build("rates.none").is_err());
}

#[test]
fn the_reference_lists_added_functions() {
    let page = registry().reference();
    assert!(page.contains("| `join.v1` | Joins phrases. | `*`: a list (each a phrase)<br>`in = \" \"`: a string |"));
    assert!(page.contains("`case = \"lower\"`: a `Case`"));
}

#[test]
fn arrays_small_integers_and_paths_are_arguments() {
    let (registry, config) = (Registry::new(), "[a]\nsize = [2, 300]\nfile = data/a.csv".parse().unwrap());
    assert_eq!(registry.build::<[u16; 2]>(&config, "a.size").unwrap(), [2, 300]);
    assert_eq!(registry.build::<std::path::PathBuf>(&config, "a.file").unwrap().to_str(), Some("data/a.csv"));
    assert_eq!(
        registry.build::<[u16; 3]>(&config, "a.size").unwrap_err().to_string(),
        "line 2: `a.size`: expected a list of 3 (each a 16-bit whole number), got [2,300]"
    );
    assert_eq!(
        registry.build::<[u8; 2]>(&config, "a.size").unwrap_err().to_string(),
        "line 2: `a.size.1`: expected an 8-bit whole number, got 300"
    );
}
