//! The folders `NAME-v1` were saved by the first release, from `NAME.cfg`. The figures are what it printed.

use std::fs;

use sinew_tasks::{Destination, Pipeline, Result, Training};

use crate::{fixture, settings};

#[test]
fn its_tagger_predicts_the_same() -> Result<()> {
    let tagger = Pipeline::open(fixture("tagger-v1"))?;
    assert_eq!(tagger.tag("we like the walk")?.to_string(), "we/PRON like/VERB the/DET walk/NOUN");
    assert_eq!(tagger.tag(["we", "walk"])?.tags, ["PRON", "VERB"]);
    Ok(())
}

#[test]
fn its_regression_predicts_the_same() -> Result<()> {
    let line = Pipeline::open(fixture("line-v1"))?;
    assert!((line.regress([1.1])? - 1022.4258).abs() < 2e-4);
    Ok(())
}

#[cfg(feature = "images")]
#[test]
fn its_image_model_predicts_the_same() -> Result<()> {
    let picture = sinew_tasks::data::images::Picture::open(fixture("photos/red/0.png"))?;
    let class = Pipeline::open(fixture("colours-v1"))?.classify(picture)?;
    assert!(class.label == "red" && (class.probability - 0.9996859).abs() < 1e-6, "{class}");
    Ok(())
}

/// They held out every fifth example by default, and took the last column of a header for the label.
#[test]
fn its_checkpoints_resume() -> Result<()> {
    let cases = [
        ("tagger", "", 1.777e-4),
        ("line", "data.label=price", 0.0),
        #[cfg(feature = "images")]
        ("colours", "", 4.53e-6),
    ];
    for (name, overrides, loss) in cases {
        let folder = tempfile::tempdir().unwrap();
        for file in fs::read_dir(fixture(&format!("{name}-v1"))).unwrap().flatten() {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        // The second time, the checkpoint is the one that the first has written.
        for epochs in [13, 14] {
            let settings = settings(name, &format!("training.epochs={epochs} {overrides}"));
            let trained = Training::new(settings, Destination::new(folder.path()).with_resume(true))?.fit()?;
            assert!(trained.history[2].duration.is_zero(), "{name} started again");
            let last = trained.history[epochs - 1].loss;
            assert!(epochs == 13 || (last - loss).abs() < 5e-7, "{name}: {last}");
        }
        let other = settings(name, &format!("training.epochs=15 optimizer.learn_rate=0.2 {overrides}"));
        let refusal = Training::new(other, Destination::new(folder.path()).with_resume(true))?.fit().unwrap_err();
        assert!(refusal.to_string().contains("`optimizer.learn_rate` is 0.2 here"), "{refusal}");
    }
    Ok(())
}
