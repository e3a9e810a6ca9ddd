//! The kit's steps that are more than one command. They run in the unpacked kit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value as Json;
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cuda::{Cuda, cuda};

use super::{output_of, read, write};

/// How far a number of a tiny transformer may be from the CPU's, absolutely and relatively.
const TOLERANCE: f64 = 1e-4;
/// The same after training, which magnifies roundings.
const TRAINED_TOLERANCE: f64 = 1e-3;

#[derive(clap::Args)]
pub(crate) struct Options {
    probe: Probe,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Probe {
    Opening,
    Training,
    Transformers,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    match options.probe {
        Probe::Opening => opening().map(|()| true),
        Probe::Training => training().map(|()| true),
        Probe::Transformers => transformers(),
    }
}

fn opening() -> Result<()> {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unknown");
    println!("cpu: {model}, {}, {} threads", sinew_ops_cpu::instruction_set(), sinew_ops_cpu::threads());
    let query = ["--query-gpu=name,compute_cap,memory.total,driver_version", "--format=csv"];
    if let Ok(cards) = output_of(Command::new("nvidia-smi").args(query)) {
        print!("{cards}");
    }
    let device = cuda(0)?;
    println!("{}", Cuda::of(device).expect("it is a GPU").versions()?);
    let sum = (Tensor::new(1.0f32, device)? + 2)?.item::<f32>()?;
    println!("a kernel says that 1 + 2 is {sum}");
    if sum == 3.0 { Ok(()) } else { Err(Error::invalid("the first kernel is wrong")) }
}

fn training() -> Result<()> {
    // Probabilities, since a label may flip at a near tie.
    let probabilities = |device: &str| -> Result<Vec<f64>> {
        let model = format!("digits-{device}");
        let train = ["train", "digits.cfg", "--set", "training.epochs=2", "--output", &model, "--device", device];
        let log = output_of(Command::new("./sinew").args(train))?;
        println!("{}", log.lines().last().unwrap_or_default());
        let answers = sinew(&["predict", &model, "data/digits.csv.gz"], device)?;
        let all = answers.as_array().into_iter().flatten().map(|answer| answer["probability"].as_f64());
        all.collect::<Option<_>>()
            .ok_or_else(|| Error::invalid(format_args!("an answer on {device} has no probability")))
    };
    let on_cpu = probabilities("cpu")?;
    let on_gpu = probabilities("cuda")?;
    agree(&on_gpu.into(), &on_cpu.clone().into(), TRAINED_TOLERANCE).map_err(|error| error.within("a probability"))?;
    println!("{} probabilities agree with the CPU", on_cpu.len());
    Ok(())
}

fn transformers() -> Result<bool> {
    let models = [folders("fixtures")?, folders("decoders")?].concat();
    let mut agreeing = 0;
    for model in &models {
        match transformer(model) {
            Ok(()) => agreeing += 1,
            Err(error) => println!("{}: {error}", model.display()),
        }
    }
    println!("{agreeing}/{} models agree with the CPU", models.len());
    Ok(agreeing == models.len() && agreeing > 0)
}

fn transformer(folder: &Path) -> Result<()> {
    let model = &*folder.to_string_lossy();
    let has = |file| folder.join(file).exists();
    let arguments = if has("preprocessor_config.json") {
        vec!["predict", model, "fixtures/wide.png"]
    } else if has("answers.jsonl") {
        let mut texts = String::new();
        for line in read(&folder.join("answers.jsonl"))?.lines().take(3) {
            texts += &format!("{}\n", serde_json::from_str::<Json>(line).map_err(Error::invalid)?["input"]);
        }
        write(Path::new("texts.jsonl"), &texts)?;
        vec!["predict", model, "texts.jsonl"]
    } else if has("modules.json") {
        write(Path::new("texts.txt"), "the cat sat\n")?;
        vec!["predict", model, "texts.txt"]
    } else {
        vec!["generate", model, "--raw", "--prompt", "the cat sat", "--temperature", "0", "--max-tokens", "6"]
    };
    agree(&sinew(&arguments, "cuda")?, &sinew(&arguments, "cpu")?, TOLERANCE)
}

fn folders(parent: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(parent).map_err(|source| Error::io(parent, source))?;
    let mut found: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    found.sort();
    Ok(found)
}

/// The command's lines of JSON, as an array.
fn sinew(arguments: &[&str], device: &str) -> Result<Json> {
    let output = output_of(Command::new("./sinew").args(arguments).args(["--json", "--device", device]))?;
    if output.is_empty() {
        return Err(Error::invalid(format_args!("no answer on {device}")));
    }
    output.lines().map(|line| serde_json::from_str::<Json>(line).map_err(Error::invalid)).collect()
}

/// Floats must be close, and all else equal.
fn agree(on_gpu: &Json, on_cpu: &Json, tolerance: f64) -> Result<()> {
    let is_close = |(got, want): (f64, f64)| (got - want).abs() <= tolerance * (1.0 + want.abs());
    match (on_gpu, on_cpu) {
        (Json::Array(got), Json::Array(want)) if got.len() == want.len() => {
            got.iter().zip(want).try_for_each(|(got, want)| agree(got, want, tolerance))
        }
        (Json::Object(got), Json::Object(want)) if got.len() == want.len() => want
            .iter()
            .try_for_each(|(key, want)| agree(&on_gpu[key], want, tolerance).map_err(|error| error.within(key))),
        _ if on_cpu.is_f64() && on_gpu.as_f64().zip(on_cpu.as_f64()).is_some_and(is_close) => Ok(()),
        _ if on_gpu == on_cpu => Ok(()),
        _ => Err(Error::invalid(format_args!("{on_gpu} on cuda, but {on_cpu} on the CPU"))),
    }
}
