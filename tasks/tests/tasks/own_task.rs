//! A task from another crate is one type and one registration.

use sinew_tasks::data::{Classes, Examples, Label, text};
use sinew_tasks::registry::prelude::*;
use sinew_tasks::{Destination, Environment, Example, Input, Pipeline, Settings, Source, Task, Training};

/// Classifies a word by how often it has each of some letters.
struct Letters(String);

impl Task for Letters {
    fn describe(&self) -> String {
        "classification of words".into()
    }

    fn read(&self, source: Source, _: &Classes, _: bool) -> Result<Examples> {
        let lines = text::read_sentences(source, None)?;
        let origin = lines.origin().clone();
        let example = |line: Result<Example>| {
            let Input::Words(words) = line?.input else { unreachable!("sentences are words") };
            Ok(Example::new(words[0].as_str(), words.get(1).cloned().map(Label::Class)))
        };
        Ok(Examples::new(origin, lines.map(example)))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let mut counts = Vec::new();
        for example in examples {
            let Input::Text(word) = &example.input else { return Err(example.input.mismatch("a word")) };
            counts.extend(self.0.chars().map(|letter| word.matches(letter).count() as f32));
        }
        Tensor::from_vec(counts, [examples.len(), self.0.len()], device).map(Value::from)
    }
}

#[test]
fn it_trains_is_saved_and_opens_where_it_is_registered() -> Result<()> {
    let mut environment = Environment::new();
    register! { environment.registry,
        /// Classifies words by their letters.
        "letters.v1"(letters: String) -> Box<dyn Task> { Ok(Box::new(Letters(letters))) }
    }
    let folder = tempfile::tempdir().unwrap();
    let words = folder.path().join("words.txt");
    std::fs::write(&words, "pizza it\nmozzarella it\nwhy en\nwindow en\n".repeat(5)).unwrap();
    let mut config: Config = "[task]\n@tasks = letters.v1\nletters = wz\n[model]\n@layers = Linear.v1".parse()?;
    config.set("data.train", words.to_string_lossy().into())?;
    config.set("optimizer.learn_rate", 0.3.into())?;

    let model = folder.path().join("model");
    let trained = Training::new(Settings::new(config, &environment)?, Destination::new(&model))?.fit()?;
    assert_eq!(trained.best.dev.and_then(|dev| dev.accuracy), Some(1.0));
    assert_eq!(Pipeline::open_in(&model, &environment)?.classify("piazza")?.label, "it");
    let refusal = Pipeline::open(&model).unwrap_err().to_string();
    assert!(refusal.contains("no function \"letters.v1\" (one of your own must be registered first)"), "{refusal}");
    Ok(())
}
