//! Training on tables as people have them.

use sinew_tasks::{Cell, CrossValidation, Destination, Pipeline, ReadOptions, Result, Source, Training};

use crate::scores::skewed;
use crate::{fixture, on_table};

/// The kind follows from the island, and on Dream from the mass.
fn birds() -> String {
    let row = |i: usize| {
        let (island, mass) = (["Biscoe", "Dream", "Dream"][i % 3], 3000 + i % 2 * 2000 + i);
        let kind = if island == "Biscoe" { "gentoo" } else { ["small", "large"][i % 2] };
        let mass = if i % 12 == 3 { "NA".to_owned() } else { mass.to_string() };
        format!("{i},{island},{mass},{kind}\n")
    };
    format!("id,island,mass,label\n{}", String::from_iter((0..90).map(row)))
}

#[test]
fn rows_with_text_and_gaps_are_classified_after_a_save() -> Result<()> {
    let (folder, settings) = on_table(&birds(), "Softmax.v2", "training.epochs=30");
    let training = Training::new(settings, Destination::new(folder.path().join("model")))?;
    assert!(training.describe_inputs()[0].starts_with("column \"id\": left out: an identifier"));
    assert_eq!(training.fit()?.score.unwrap().get("accuracy"), Some(1.0));

    let birds = Pipeline::open(folder.path().join("model"))?;
    assert_eq!(birds.classify([("mass", Cell::Missing), ("island", "Biscoe".into())])?.label, "gentoo");
    assert_eq!(birds.classify([("island", "Dream"), ("mass", "5050")])?.label, "large");
    assert_eq!(birds.classify([Cell::from("Dream"), Cell::from(3050.0)])?.label, "small");
    assert!(birds.classify([Cell::from("Atlantis"), Cell::Missing])?.probability.is_finite());
    Ok(())
}

#[test]
fn nothing_is_learnt_from_held_out_rows() -> Result<()> {
    let state = |held_out: &str| -> Result<String> {
        let row =
            |i: usize| if i % 5 == 4 { held_out.to_owned() } else { format!("{},{}.5", ["red", "blue"][i % 2], i % 7) };
        let rows = String::from_iter((0..40).map(|i| format!("{},{}\n", row(i), ["a", "b"][i % 2])));
        let (folder, settings) = on_table(&rows, "Softmax.v2", "data.hold_out_every=5 training.epochs=1");
        Training::new(settings, None)?.fit()?.pipeline.save(folder.path().join("model"))?;
        Ok(std::fs::read_to_string(folder.path().join("model/meta.json")).unwrap())
    };
    assert_eq!(state("red,1.5")?, state("green,900.5")?);
    assert_eq!(state("red,1.5")?, state("?,NA")?);
    Ok(())
}

#[test]
fn a_model_without_means_refuses_a_gap() -> Result<()> {
    let line = Pipeline::open(fixture("line-v1"))?;
    let file = Source::from_reader("new.csv", "metres\nNA".as_bytes(), ReadOptions::default())?;
    for answer in [line.predict([Cell::Missing]), line.predict_source(file)?.next().unwrap()] {
        assert!(answer.unwrap_err().to_string().contains("saved without a mean"));
    }
    Ok(())
}

#[test]
fn a_sigmoid_with_two_labels_is_a_classifier() -> Result<()> {
    let table = |labels: &[&str]| {
        String::from_iter((0..40).map(|i| format!("{}.5,{}\n", i % labels.len(), labels[i % labels.len()])))
    };
    let heads = [("Sigmoid.v1", ""), ("Linear.v1", "loss.@losses=binary_cross_entropy_with_logits.v1")];
    for (labels, (head, overrides)) in
        [["no", "yes"], ["0", "1"]].into_iter().flat_map(|it| heads.map(|head| (it, head)))
    {
        let (folder, settings) = on_table(&table(&labels), head, &format!("training.epochs=30 {overrides}"));
        let trained = Training::new(settings, Destination::new(folder.path().join("model")))?.fit()?;
        assert_eq!(trained.best.dev.unwrap().accuracy, Some(1.0));
        let model = Pipeline::open(folder.path().join("model"))?;
        assert_eq!(model.model()?.param_count(), 2);
        for (input, label) in [0.5, 1.5].into_iter().zip(labels) {
            let class = model.classify([input])?;
            assert!(class.label == label && class.probability > 0.8, "{head}: {class}");
        }
    }
    let (_folder, shares) = on_table(&table(&["0", "0.5", "1"]), "Sigmoid.v1", "");
    assert!(Training::new(shares, None)?.describe().starts_with("regression"));
    let (_folder, three) = on_table(&table(&["a", "b", "c"]), "Sigmoid.v1", "");
    assert!(Training::new(three, None).unwrap_err().to_string().ends_with("tells two classes apart, but there are 3"));
    Ok(())
}

#[test]
fn class_weights_find_a_rare_class() -> Result<()> {
    for head in ["Softmax.v2", "Sigmoid.v1"] {
        let recall = |overrides: &str| -> Result<f64> {
            let (_folder, settings) = on_table(&skewed(), head, &format!("training.epochs=4 {overrides}"));
            Ok(Training::new(settings, None)?.fit()?.score.unwrap().get("classes.rare.recall").unwrap())
        };
        assert!(recall("")? < 0.6, "{head}");
        for weights in ["training.class_weights=balanced", "training.class_weights.rare=8"] {
            assert!(recall(weights)? > 0.8, "{head}: {weights}");
        }
    }
    let (_folder, settings) = on_table(&skewed(), "Softmax.v2", r#"training.class_weights={"rate":2}"#);
    assert!(Training::new(settings, None).unwrap_err().to_string().contains("there is no class `rate`"));
    Ok(())
}

#[test]
fn folds_score_every_row_once_and_leave_the_model_alone() -> Result<()> {
    let (_folder, plain) = on_table(&skewed(), "Softmax.v2", "training.epochs=2");
    let (_folder, folded) = on_table(&skewed(), "Softmax.v2", "training.epochs=2 data.folds=4");
    let folds = CrossValidation::run(&plain, 4)?;
    for score in &folds.scores {
        assert_eq!([score.get("count"), score.get("classes.rare.support")], [Some(60.0), Some(10.0)]);
    }
    let correct: f64 = folds.scores.iter().filter_map(|score| score.get("correct")).sum();
    assert!((folds.mean("accuracy").unwrap() - correct / 240.0).abs() < 1e-12);
    assert!(folds.to_string().starts_with("over 4 folds: accuracy "), "{folds}");

    let [plain, folded] = [Training::new(plain, None)?.fit()?, Training::new(folded, None)?.fit()?];
    assert_eq!(folded.cross_validation, Some(folds));
    assert_eq!(plain.pipeline.predict([70.0])?, folded.pipeline.predict([70.0])?);
    Ok(())
}
