use std::thread;

use sinew_tasks::{Answer, Pipeline, ReadOptions, Result, Source, Training};

use crate::{fixture, settings};

fn line() -> Result<Pipeline> {
    let settings = settings("line", "data.label=price training.epochs=12");
    Ok(Training::new(settings, None)?.fit()?.pipeline)
}

#[test]
fn raw_rows_are_scaled_as_in_training_after_a_save_too() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    line()?.save(folder.path())?;
    let line = Pipeline::open(folder.path())?;
    assert!((line.regress([11.0])? - 1220.5).abs() < 0.01);
    assert_eq!(line.regress([("note", 5.0), ("Metres", 11.0)])?, line.regress([11.0])?);
    let score = line.evaluate(Source::open(fixture("line.csv"), ReadOptions::default())?)?;
    assert!(score.get("rmse") < Some(0.01) && score.get("count") == Some(20.0), "{score}");
    Ok(())
}

#[test]
fn a_folder_in_the_second_format_opens() -> Result<()> {
    assert!((Pipeline::open(fixture("line-v2"))?.regress([11.0])? - 1220.5).abs() < 0.01);
    Ok(())
}

#[test]
fn a_bad_input_costs_only_its_own_answer() -> Result<()> {
    let line = line()?;
    let rows = [vec![0.0], vec![1.0, 2.0], vec![f64::NAN], vec![11.0]];
    let answers: Vec<_> = line.predict_all(rows).map(|answer| answer.map_err(|error| error.to_string())).collect();
    assert_eq!(answers[0], Ok(line.predict([0.0])?));
    assert_eq!(answers[1], Err("the model takes a row of 1 numbers, but got a row of 2 numbers".into()));
    assert!(answers[2].as_ref().is_err_and(|error| error.contains("not a finite number")));
    assert_eq!(answers[3], Ok(line.predict([11.0])?));

    assert!(line.predict("a text").unwrap_err().to_string().ends_with("but got a text"));
    assert!(line.classify([0.0]).unwrap_err().to_string().starts_with("this model is no classifier"));
    assert!(line.predict([("meters", 1.0)]).unwrap_err().to_string().starts_with("there is no column `metres`"));
    Ok(())
}

#[test]
fn one_pipeline_serves_many_threads() -> Result<()> {
    let tagger = Pipeline::open(fixture("tagger-v1"))?;
    let alone: Vec<Answer> = tagger.predict_file(fixture("bank.conllu"))?.collect::<Result<_>>()?;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let sentences = ["the walk", "we walk", "we like the walk"].repeat(2);
                assert_eq!(tagger.predict_all(sentences).map(Result::unwrap).collect::<Vec<_>>(), alone);
            });
        }
    });
    Ok(())
}

#[test]
fn an_empty_sentence_has_no_tags() -> Result<()> {
    let tagger = Pipeline::open(fixture("tagger-v1"))?;
    let answers = tagger.predict_all(["we walk", "", "the walk"]).map(|answer| Ok(answer?.to_string()));
    assert_eq!(answers.collect::<Result<Vec<_>>>()?, ["we/PRON walk/VERB", "", "the/DET walk/NOUN"]);
    assert!(tagger.tag("")?.tags.is_empty());
    Ok(())
}

#[test]
fn typeset_punctuation_is_tagged_as_it_is_typed() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    Training::new(settings("tagger", ""), None)?.fit()?.pipeline.save(folder.path())?;
    let tagger = Pipeline::open(folder.path())?;
    let typeset = tagger.tag("“ it’s ” – ‘we’ — the … walk")?;
    assert_eq!(typeset.tags, tagger.tag("\" it's \" - 'we' - the ... walk")?.tags);
    assert_eq!(typeset.words[1], "it’s");
    Ok(())
}
