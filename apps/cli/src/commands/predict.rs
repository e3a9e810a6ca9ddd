//! `sinew predict`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use sinew_tasks::{Answer, DocumentRecord, Environment, Error, Pipeline, Result, Source, Weights, onnx};

use super::transcribe::Speech;
use crate::options::Reading;
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a saved model, a spaCy pipeline or a model of timm or transformers, hf:OWNER/NAME, or an .onnx file
    model: PathBuf,
    /// CSV, JSON Lines, IDX images, CoNLL, CoNLL-U or plain text, gzipped or not; or PNG and JPEG images and folders of
    /// them; or WAV, FLAC, MP3 and Ogg recordings; or for ONNX a safetensors file; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print a JSON object for each row, sentence, text, image or recording
    #[arg(long)]
    json: bool,
    /// Put this one of a sentence-transformers model's prompts, such as query, before each text
    #[arg(long, value_name = "NAME")]
    prompt_name: Option<String>,
    /// Convert a transformer's weights as it loads, which is faster: bf16 or int8, which are nearly as exact, or int4
    #[arg(long, value_name = "FORM")]
    weights: Option<Weights>,
    /// The safetensors file for the outputs of an ONNX file, which are printed otherwise
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    speech: Speech,
    #[command(flatten)]
    spacy: Spacy,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For spaCy pipelines")]
struct Spacy {
    /// Run only these components, such as tagger,ner [default: those that the config enables]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    enable: Option<Vec<String>>,
    /// Print CoNLL-U
    #[arg(long, conflicts_with = "json")]
    conllu: bool,
    /// Add each text's vector to its JSON
    #[arg(long, requires = "json")]
    vector: bool,
}

impl Arguments {
    fn open(&self, environment: &Environment) -> Result<Pipeline> {
        let Some(names) = &self.spacy.enable else { return Pipeline::open_in(&self.model, environment) };
        let names: Vec<&str> = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        Pipeline::open_only(&self.model, &names, environment)
    }

    fn form(&self, pipeline: &Pipeline) -> Result<Form> {
        let Spacy { conllu, vector, .. } = self.spacy;
        if (conllu || vector) && !pipeline.gives_documents() {
            return Err(Error::invalid("--conllu and --vector are for spaCy pipelines, and this model is none"));
        }
        Ok(match self.json {
            true if vector => Form::JsonWithVector,
            true => Form::Json,
            false if conllu => Form::Conllu,
            false => Form::Text,
        })
    }
}

/// Goes on after a bad input, but not once the results cannot be written.
pub(crate) fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    if onnx::is_source(&arguments.model) {
        return run_onnx(arguments, environment);
    }
    if arguments.output.is_some() {
        return Err(Error::invalid("--output is for ONNX files; other models print their answers"));
    }
    let options = arguments.reading.options()?;
    let mut pipeline = arguments.open(environment)?;
    let form = arguments.form(&pipeline)?;
    if let Some(name) = &arguments.prompt_name {
        pipeline = pipeline.with_prompt_name(name)?;
    }
    if let Some(weights) = arguments.weights {
        pipeline = pipeline.with_weights(weights)?;
    }
    if pipeline.takes_audio() || arguments.speech.is_given() {
        return arguments.speech.run(&pipeline, &arguments.inputs, arguments.json);
    }
    let mut printer = Printer { output: BufWriter::with_capacity(1 << 16, io::stdout().lock()), form, printed: 0 };
    let mut count = 0;
    let mut failures = 0;
    let is_alone = matches!(&arguments.inputs[..], [path] if !path.is_dir());
    let mut fail = |error: Error| {
        if is_alone {
            return Err(error);
        }
        report::note(format_args!("error: {error}"));
        failures += 1;
        Ok(())
    };
    for path in &arguments.inputs {
        let mut answered = 0;
        match Source::open(path, options.clone()).and_then(|source| pipeline.predict_source(source)) {
            Ok(mut answers) => {
                while let Some(answer) = answers.next() {
                    answered += 1;
                    match answer {
                        Ok(answer) => printer.print(&answer, answers.is_between_batches())?,
                        Err(error) => printer.flush().and_then(|()| fail(error))?,
                    }
                }
                if answered == 0 {
                    report::note(format_args!("warning: {}: there are no examples", path.display()));
                }
            }
            Err(error) => fail(error)?,
        }
        // Each image of a folder is an input.
        count += if path.is_dir() { answered.max(1) } else { 1 };
    }
    if failures == 0 { Ok(()) } else { Err(Error::invalid(format!("{failures} of {count} inputs failed"))) }
}

fn run_onnx(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let is_for_spacy = arguments.spacy.enable.is_some() || arguments.spacy.conllu;
    let has_option = arguments.json || arguments.prompt_name.is_some() || arguments.weights.is_some() || is_for_spacy;
    let ([inputs], false) = (&arguments.inputs[..], has_option || arguments.speech.is_given()) else {
        return Err(Error::invalid("an ONNX file takes one safetensors file of inputs, and --output"));
    };
    let outputs = onnx::predict_file(&arguments.model, inputs, environment)?;
    if let Some(path) = &arguments.output {
        let is_same = |other: &PathBuf| path.canonicalize().is_ok_and(|path| other.canonicalize().ok() == Some(path));
        if is_same(inputs) || is_same(&arguments.model) {
            return Err(Error::invalid(format!(
                "{}: the outputs would replace what they are made from",
                path.display()
            )));
        }
        return sinew_registry::files::save_safetensors(path, &outputs);
    }
    outputs.iter().try_for_each(|(name, tensor)| report::result(format_args!("{}:\n{tensor:?}", name.escape_debug())))
}

#[derive(Clone, Copy)]
enum Form {
    Text,
    Json,
    JsonWithVector,
    Conllu,
}

struct Printer<W> {
    output: W,
    form: Form,
    printed: usize,
}

impl<W: Write> Printer<W> {
    fn print(&mut self, answer: &Answer, and_flush: bool) -> Result<()> {
        self.printed += 1;
        let output = &mut self.output;
        let written = match (self.form, answer) {
            (Form::Conllu, Answer::Document(document)) => output.write_all(document.to_conllu(self.printed).as_bytes()),
            (Form::JsonWithVector, Answer::Document(document)) => {
                let record = DocumentRecord::with_vector(document)?;
                serde_json::to_writer(&mut *output, &record).map_err(io::Error::from).and_then(|()| writeln!(output))
            }
            (Form::Json, _) => {
                serde_json::to_writer(&mut *output, answer).map_err(io::Error::from).and_then(|()| writeln!(output))
            }
            _ => writeln!(output, "{answer}"),
        };
        written.map_err(report::output_error)?;
        if and_flush { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(report::output_error)
    }
}
