//! `sinew init`

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use sinew_tasks::{Error, Result, printable};

use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The example to write
    #[arg(default_value = "digits")]
    example: Example,
    /// The folder to write it in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Example {
    /// A classifier of handwritten digits, with its data
    Digits,
    /// A classifier for a table of your own, in CSV or JSON Lines
    Table,
    /// A dense network for Fashion-MNIST
    FashionMlp,
    /// A convolutional network for Fashion-MNIST
    FashionCnn,
    /// A part-of-speech tagger for CoNLL-U files
    Tagger,
    /// A new head on a pretrained ResNet, for a folder of images
    Finetune,
    /// A pretrained transformer that learns to classify texts
    Text,
    /// The same with LoRA
    TextLora,
    /// A classifier of texts that needs no download
    TextFromScratch,
    /// A pretrained transformer that learns to find entities
    Entities,
    /// A pretrained embedding model that learns from pairs of texts
    Embedding,
    /// A small language model that learns conversations or texts, with LoRA
    ChatLora,
}

/// `templates` has copies of the workspace's examples, since a package can hold only what is in its own folder.
macro_rules! templates {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../templates/", $name)))),*]
    };
}

impl Example {
    fn files(self) -> &'static [(&'static str, &'static [u8])] {
        match self {
            Self::Digits => templates!("digits.cfg", "data/digits.csv.gz", "data/CREDIT.txt"),
            Self::Table => templates!("table.cfg"),
            Self::FashionMlp => templates!("fashion-mlp.cfg"),
            Self::FashionCnn => templates!("fashion-cnn.cfg"),
            Self::Tagger => templates!("tagger.cfg"),
            Self::Finetune => templates!("finetune.cfg"),
            Self::Text => templates!("text.cfg"),
            Self::TextLora => templates!("text-lora.cfg"),
            Self::TextFromScratch => templates!("text-from-scratch.cfg"),
            Self::Entities => templates!("entities.cfg"),
            Self::Embedding => templates!("embedding.cfg"),
            Self::ChatLora => templates!("chat-lora.cfg"),
        }
    }
}

pub(crate) fn run(Arguments { example, output }: &Arguments) -> Result<()> {
    let mut paths = example.files().iter().map(|(name, _)| output.join(name));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::invalid(format_args!(
            "{} is there already; choose a folder with --output",
            taken.display()
        )));
    }
    for (name, contents) in example.files() {
        let path = output.join(name);
        create(&path, contents).map_err(|source| Error::io(&path, source))?;
        report::result(printable(&path.to_string_lossy()))?;
    }
    report::note("The config's first lines say how to train it.");
    Ok(())
}

fn create(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(contents)
}
