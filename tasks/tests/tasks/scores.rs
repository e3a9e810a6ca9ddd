//! The figures of a score, and the epoch that they choose.

use std::fs;

use sinew_tasks::data::{Classes, Label};
use sinew_tasks::registry::json;
use sinew_tasks::registry::train::Epoch;
use sinew_tasks::{Answer, Destination, Example, Pipeline, ReadOptions, Result, Score, Source, Training};

use crate::{fixture, on_table, read};

/// One row in six is rare, and the two classes overlap.
pub(crate) fn skewed() -> String {
    let row = |i: usize| match i % 6 {
        0 => format!("{}.5,rare\n", 60 + i * 37 % 50),
        _ => format!("{}.5,usual\n", i * 37 % 100),
    };
    (0..240).map(row).collect()
}

/// The tagger calls `the` DET and `we` PRON. The figures are those of scikit-learn's definitions, worked by hand.
#[test]
fn classes_have_their_precision_recall_and_confusion() -> Result<()> {
    let tagger = Pipeline::open(fixture("tagger-v1"))?;
    let cases = [("the", "DET"), ("the", "DET"), ("we", "DET"), ("we", "PRON"), ("we", "X.")];
    let outcome = |(word, tag): (&str, &str)| {
        (Example::new([word], Label::Tags(vec![tag.into()])), Answer::Tagged(tagger.tag(word).unwrap()))
    };
    let score = Score::accuracy(&mut cases.into_iter().map(outcome), &Classes::new(tagger.labels().into()), "words")?;
    assert_eq!(score.figures()["confusion"], json!([[2, 1, 0], [0, 1, 0], [0, 1, 0]]));
    assert_eq!(
        score.figures()["classes"]["PRON"],
        json!({"precision": 1.0 / 3.0, "recall": 1.0, "f1": 0.5, "support": 1})
    );
    assert_eq!(score.get("f1"), Some((0.8 + 0.5) / 3.0));
    assert_eq!(score.get("classes.X..recall"), Some(0.0));
    assert_eq!(score.figures()["baseline"], json!({"label": "DET", "accuracy": 0.6, "f1": 0.25}));
    let printed = r#"accuracy 60.00% (3 of 5 words)
macro F1 43.33%; always answering "DET" would give accuracy 60.00% and macro F1 25.00%

class  precision   recall      F1  support
DET      100.00%   66.67%  80.00%        3
PRON      33.33%  100.00%  50.00%        1
X.         0.00%    0.00%   0.00%        1

label \ answer  DET  PRON  X.
DET               2     1   0
PRON              0     1   0
X.                0     1   0"#;
    assert_eq!(score.to_string(), printed);
    Ok(())
}

#[test]
fn a_regression_is_compared_with_the_mean() -> Result<()> {
    let outcomes = [1.0, 5.0].map(|truth| (Example::new([0.0], Label::Number(truth)), Answer::Number(1.0)));
    let score = Score::errors(&mut outcomes.into_iter(), "rows")?;
    assert_eq!(score.figures()["baseline"], json!({"value": 3.0, "rmse": 2.0}));
    Ok(())
}

#[test]
fn the_named_score_chooses_the_epoch() -> Result<()> {
    let mut chosen = Vec::new();
    for (name, sign) in [("accuracy", 1.0), ("loss", -1.0), ("f1", 1.0), ("classes.rare.recall", 1.0)] {
        let (_folder, settings) = on_table(&skewed(), "Softmax.v2", &format!("training.score={name}"));
        let trained = Training::new(settings, None)?.fit()?;
        let merit = |epoch: &Epoch| sign * epoch.dev.as_ref().unwrap().get(name).unwrap();
        assert!(trained.history.iter().all(|epoch| merit(epoch) <= merit(&trained.best)), "{name}");
        assert!(name == "loss" || trained.score.unwrap().get(name) == Some(merit(&trained.best)), "{name}");
        chosen.push(trained.best.number);
    }
    assert!(chosen.iter().any(|&epoch| epoch != chosen[0]), "{chosen:?}");
    Ok(())
}

#[test]
fn less_error_is_better() -> Result<()> {
    let table = String::from_iter((0..30).map(|x| format!("{x},{}.5\n", x % 7 + x)));
    let (folder, settings) = on_table(&table, "Linear.v1", "training.score=mae");
    let trained = Training::new(settings, None)?.fit()?;
    assert_eq!(trained.best.number, 10);
    let all = trained.pipeline.evaluate(Source::open(folder.path().join("table.csv"), ReadOptions::default())?)?;
    assert_eq!((all.get("count"), trained.score.unwrap().get("count")), (Some(30.0), Some(6.0)));
    Ok(())
}

#[test]
fn a_run_that_goes_by_f1_resumes_to_the_same_bytes() -> Result<()> {
    let (folder, _) = on_table(&skewed(), "Softmax.v2", "");
    let train = |name: &str, overrides: &str| {
        let settings = read(folder.path().join("run.cfg"), &format!("optimizer.learn_rate=0.1 {overrides}"));
        Training::new(settings, Destination::new(folder.path().join(name)).with_resume(true))?.fit()
    };
    train("whole", "training.score=f1 training.epochs=6")?;
    train("parts", "training.score=f1 training.epochs=3")?;
    let refusal = train("parts", "training.epochs=6").unwrap_err().to_string();
    assert!(refusal.contains("`training.score` is null here"), "{refusal}");
    train("parts", "training.score=f1 training.epochs=6")?;
    let bytes = |run: &str, file: &str| fs::read(folder.path().join(run).join(file)).unwrap();
    for file in ["model.safetensors", "checkpoint.safetensors", "metrics.csv", "curve.svg"] {
        assert!(bytes("whole", file) == bytes("parts", file), "{file}");
    }
    assert!(bytes("whole", "metrics.csv").starts_with(b"epoch,train_loss,dev_loss,dev_accuracy,dev_f1\n"));
    Ok(())
}

#[test]
fn a_score_that_cannot_be_had_is_refused_before_training() {
    let cases = [
        ("training.score=rmse", "expected one of `loss`, `accuracy`, `f1`, got `rmse`"),
        ("training.score=f1 data.hold_out_every=null", "no examples are held out"),
    ];
    for (overrides, expected) in cases {
        let (_folder, settings) = on_table(&skewed(), "Softmax.v2", overrides);
        let refusal = Training::new(settings, None).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
