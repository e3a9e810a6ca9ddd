//! A model with all that it takes to answer raw input.

mod answers;
mod comparison;
#[cfg(feature = "transformers")]
mod encoders;
#[cfg(any(feature = "onnx", feature = "transformers"))]
mod export;
mod network;
mod quantize;
#[cfg(feature = "spacy")]
pub(crate) mod spacy;
#[cfg(feature = "speech")]
pub(crate) mod speech;

use std::fmt::{self, Debug};
use std::path::Path;

use sinew_data::{Example, Examples, Input, ReadOptions, Source};
use sinew_registry::prelude::*;

pub use self::answers::Answers;
pub use self::comparison::Comparison;
#[cfg(any(feature = "onnx", feature = "transformers"))]
pub use self::export::ExportFormat;
pub(crate) use self::network::Network;
use crate::{Answer, Class, Entities, Environment, Score, Tagged};

/// A model that takes raw rows, texts or images. One pipeline serves any number of threads.
///
/// ```no_run
/// use sinew_tasks::Pipeline;
///
/// let tagger = Pipeline::open("models/tagger")?;
/// assert_eq!(tagger.tag("We walk")?.tags, ["PRON", "VERB"]);
/// for answer in tagger.predict_file("sentences.txt")? {
///     println!("{}", answer?); // As `sinew predict` prints it.
/// }
/// # Ok::<(), sinew_tasks::Error>(())
/// ```
pub struct Pipeline(Engine);

enum Engine {
    Network(Box<Network>),
    #[cfg(feature = "spacy")]
    Spacy(Box<sinew_spacy::Pipeline>),
    #[cfg(feature = "speech")]
    Speech(Box<sinew_transformers::SpeechModel>),
}

impl Pipeline {
    /// Opens a folder that training saved, a model of timm or transformers, a spaCy pipeline, or `hf:OWNER/NAME`,
    /// on the CPU.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(source, &Environment::new())
    }

    /// As [`open`](Self::open), on another device or with layers and tasks of your own.
    pub fn open_in(source: impl AsRef<Path>, environment: &Environment) -> Result<Self> {
        let source = source.as_ref();
        #[cfg(feature = "onnx")]
        if crate::onnx::is_source(source) {
            let problem =
                "an ONNX file takes tensors, not raw input: run it with `sinew predict`, or with `onnx::load`";
            return Err(Error::invalid(problem).within(source.display()));
        }
        #[cfg(feature = "spacy")]
        if network::is_spacy(source) {
            return Self::open_spacy(source, environment.device);
        }
        #[cfg(feature = "speech")]
        if sinew_transformers::SpeechModel::is_source(source, environment.hub())? {
            return sinew_transformers::SpeechModel::load(source, environment.hub(), environment.device)
                .map(Self::from);
        }
        #[cfg(feature = "transformers")]
        if let Some(network) = crate::transformers::open(source, environment)? {
            return Ok(network.into());
        }
        let saved = Self::saved_model(source, environment)?;
        Network::restore(saved, &environment.registry).map(Self::from).map_err(|error| error.within(source.display()))
    }

    /// The layers and labels at `source`, which need not have a task.
    pub fn saved_model(source: impl AsRef<Path>, environment: &Environment) -> Result<SavedModel> {
        network::load(source.as_ref(), environment)
    }

    /// A pipeline from a [saved model](Self::saved_model), which may have been changed since, as by a new head.
    pub fn from_saved(mut saved: SavedModel, environment: &Environment) -> Result<Self> {
        saved.sync_config(&environment.registry)?;
        Network::restore(saved, &environment.registry).map(Self::from)
    }

    /// A pipeline from a timm model, which may have been given a new head and labels.
    #[cfg(feature = "images")]
    pub fn from_timm(pretrained: sinew_timm::Pretrained, environment: &Environment) -> Result<Self> {
        Self::from_saved(network::of_timm(pretrained, environment)?, environment)
    }

    /// Saves a folder that [`open`](Self::open) and the command take. It replaces a model that is there.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let network = self.network()?;
        network.saved.save(folder, &network.registry)
    }

    /// The layers, with their parameters. A spaCy pipeline has no single model, so there it is an error.
    pub fn model(&self) -> Result<&Model> {
        Ok(&self.network()?.saved.model)
    }

    /// The classes, in the order of the model's outputs.
    pub fn labels(&self) -> &[String] {
        self.network().map_or(&[], |network| network.classes.names())
    }

    /// The answer to one input. For many, [`predict_all`](Self::predict_all) is much faster.
    pub fn predict(&self, input: impl Into<Input>) -> Result<Answer> {
        let answers = self.answer(&[&Example::new(input, None)]);
        answers.into_iter().next().unwrap_or_else(|| Err(Error::invalid("the task gave no answer")))
    }

    /// The answer to each input, in order, in batches and in level memory. A bad input has an error in its place.
    pub fn predict_all<I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = I>,
    ) -> impl Iterator<Item = Result<Answer>> {
        let mut inputs = inputs.into_iter().map(|input| Example::new(input, None)).fuse();
        let batches = std::iter::from_fn(move || {
            let batch: Vec<_> = inputs.by_ref().take(self.batch_size(false)).collect();
            (!batch.is_empty()).then(|| self.answer(&Vec::from_iter(&batch)))
        });
        batches.flatten()
    }

    /// The answer to each row, text or image of a file or folder, as it is read. A recording has one answer.
    pub fn predict_file(&self, path: impl AsRef<Path>) -> Result<Answers<'_>> {
        #[cfg(feature = "speech")]
        if self.takes_audio() {
            let transcript = self.transcribe(crate::Recording::open(path)?, &Default::default())?;
            return Ok(Answers::of_one(self, Answer::Transcript(transcript)));
        }
        self.predict_source(Source::open(path, ReadOptions::default())?)
    }

    /// As [`predict_file`](Self::predict_file), for any stream or with options.
    pub fn predict_source(&self, source: Source) -> Result<Answers<'_>> {
        Ok(Answers::new(self, self.read(source, false)?, self.batch_size(false)))
    }

    /// The likeliest class of a row, a text, a pair of texts or an image.
    pub fn classify(&self, input: impl Into<Input>) -> Result<Class> {
        self.predict(input)?.class().cloned().ok_or_else(|| is_no("classifier"))
    }

    /// The number for a row.
    pub fn regress(&self, input: impl Into<Input>) -> Result<f64> {
        if let Answer::Number(number) = self.predict(input)? { Ok(number) } else { Err(is_no("regression")) }
    }

    /// The tag of each word, given the words or a text with spaces between them.
    pub fn tag(&self, sentence: impl Into<Input>) -> Result<Tagged> {
        if let Answer::Tagged(tagged) = self.predict(sentence)? { Ok(tagged) } else { Err(is_no("tagger")) }
    }

    /// The entities in a text, from a model that finds them.
    pub fn entities(&self, text: &str) -> Result<Entities> {
        if let Answer::Entities(entities) = self.predict(text)? { Ok(entities) } else { Err(is_no("token classifier")) }
    }

    /// Scores the model on labelled data. If any example cannot be read or answered, that is an error.
    pub fn evaluate(&self, source: Source) -> Result<Score> {
        let network = self.network()?;
        let origin = source.origin().clone();
        let mut answers = Answers::new(self, self.read(source, true)?, self.batch_size(true));
        let mut count = 0;
        let mut failures = Vec::new();
        let outcomes = std::iter::from_fn(|| answers.next_outcome()).inspect(|_| count += 1);
        let mut answered = outcomes.filter_map(|outcome| outcome.map_err(|error| failures.push(error)).ok());
        let score = network.task.score(&mut answered, &network.classes);
        // Only a folder has a count, since a file ends at its first error.
        let is_folder = origin.path().is_some_and(Path::is_dir);
        match failures.len() {
            0 => score.map_err(|error| origin.blame(error)),
            failed if is_folder => {
                Err(origin.error(format!("{failed} of {count} files cannot be scored, such as {}", failures[0])))
            }
            _ => Err(failures.swap_remove(0)),
        }
    }

    fn network(&self) -> Result<&Network> {
        match &self.0 {
            Engine::Network(network) => Ok(network),
            #[cfg(feature = "spacy")]
            Engine::Spacy(_) => Err(network::only_predicts()),
            #[cfg(feature = "speech")]
            Engine::Speech(_) => Err(speech::only_transcribes()),
        }
    }

    fn read(&self, source: Source, needs_label: bool) -> Result<Examples> {
        match &self.0 {
            Engine::Network(network) => network.task.read(source, &network.classes, needs_label),
            #[cfg(feature = "spacy")]
            Engine::Spacy(_) => sinew_data::text::read_texts(source),
            #[cfg(feature = "speech")]
            Engine::Speech(_) => Err(speech::only_transcribes()),
        }
    }

    fn batch_size(&self, is_scoring: bool) -> usize {
        match &self.0 {
            Engine::Network(network) if is_scoring => network.task.batch_size().max(1),
            Engine::Network(network) => network.task.prediction_batch_size().max(1),
            // It forms its own batches, by their length.
            #[cfg(feature = "spacy")]
            Engine::Spacy(_) => 4096 * sinew_registry::ops_cpu::threads(),
            #[cfg(feature = "speech")]
            Engine::Speech(_) => 1,
        }
    }

    /// The most text in a batch for each thread, which bounds the memory that long texts and their answers take.
    #[cfg_attr(not(feature = "spacy"), expect(unused_variables))]
    fn text_bytes(&self, is_first_batch: bool) -> usize {
        #[cfg(feature = "spacy")]
        if self.gives_documents() {
            return spacy::text_bytes(is_first_batch);
        }
        256 << 10
    }

    /// A result for each example. An error names the example's place.
    fn answer(&self, examples: &[&Example]) -> Vec<Result<Answer>> {
        let answers = match &self.0 {
            Engine::Network(network) => answer_each(examples, &|batch| network.answer(batch)),
            #[cfg(feature = "spacy")]
            Engine::Spacy(pipeline) => spacy::analyze_each(pipeline, examples),
            #[cfg(feature = "speech")]
            Engine::Speech(_) => examples.iter().map(|_| Err(speech::only_transcribes())).collect(),
        };
        let blame = |(answer, example): (Result<_>, &&Example)| answer.map_err(|error| example.origin.blame(error));
        answers.into_iter().zip(examples).map(blame).collect()
    }
}

/// A batch that fails is tried again one by one, so that only the inputs at fault lose their answers.
fn answer_each(examples: &[&Example], answer: &dyn Fn(&[&Example]) -> Result<Vec<Answer>>) -> Vec<Result<Answer>> {
    match answer(examples) {
        Ok(answers) => answers.into_iter().map(Ok).collect(),
        Err(error) if examples.len() == 1 => vec![Err(error)],
        Err(_) => examples.chunks(1).flat_map(|example| answer_each(example, answer)).collect(),
    }
}

fn is_no(kind: &str) -> Error {
    Error::invalid(format!("this model is no {kind}; `predict` gives the answer of any model"))
}

impl From<Network> for Pipeline {
    fn from(network: Network) -> Self {
        Self(Engine::Network(network.into()))
    }
}

impl Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let task = match &self.0 {
            Engine::Network(network) => network.task.describe(),
            #[cfg(feature = "spacy")]
            Engine::Spacy(_) => "a spaCy pipeline".into(),
            #[cfg(feature = "speech")]
            Engine::Speech(_) => "Whisper".into(),
        };
        f.debug_tuple("Pipeline").field(&task).finish()
    }
}
