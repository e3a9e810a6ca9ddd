//! `sinew predict`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use sinew_tasks::{Answer, Environment, Error, Pipeline, Result, Source, Weights, onnx};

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
    /// Convert a transformer's weights as it loads, which is faster: int8, which is nearly as exact, or int4
    #[arg(long, value_name = "FORM")]
    weights: Option<Weights>,
    /// The safetensors file for the outputs of an ONNX file, which are printed otherwise
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    speech: Speech,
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
    let mut pipeline = Pipeline::open_in(&arguments.model, environment)?;
    if let Some(name) = &arguments.prompt_name {
        pipeline = pipeline.with_prompt_name(name)?;
    }
    if let Some(weights) = arguments.weights {
        pipeline = pipeline.with_weights(weights)?;
    }
    if pipeline.takes_audio() || arguments.speech.is_given() {
        return arguments.speech.run(&pipeline, &arguments.inputs, arguments.json);
    }
    let mut printer =
        Printer { output: BufWriter::with_capacity(1 << 16, io::stdout().lock()), as_json: arguments.json };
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
    let has_option = arguments.json || arguments.prompt_name.is_some() || arguments.weights.is_some();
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

struct Printer<W> {
    output: W,
    as_json: bool,
}

impl<W: Write> Printer<W> {
    fn print(&mut self, answer: &Answer, and_flush: bool) -> Result<()> {
        let written = if self.as_json {
            serde_json::to_writer(&mut self.output, answer).map_err(io::Error::from)
        } else {
            write!(self.output, "{answer}")
        };
        written.and_then(|()| writeln!(self.output)).map_err(report::output_error)?;
        if and_flush { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(report::output_error)
    }
}
