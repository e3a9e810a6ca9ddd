//! Trains a bidirectional LSTM to tag parts of speech.
//!
//! `cargo run --release -p sinew-layers --example bilstm_tagger -- TRAIN.conllu DEV.conllu`
//!
//! Without files it learns a few built-in sentences, in which only the context tells "fish" the noun from the verb.

use std::{env, fs};

use sinew_layers::{Init, Model, chain, concatenate, hash_embed, lstm, softmax, with_array};
use sinew_ops_core::sequence::murmur;
use sinew_ops_core::{Error, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Event, Optimizer, Trainer};

const TAGS: [&str; 17] = [
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ",
    "SYM", "VERB", "X",
];

const BUILT_IN: [&str; 4] = [
    "They/PRON fish/VERB in/ADP the/DET river/NOUN",
    "The/DET fish/NOUN swim/VERB slowly/ADV",
    "We/PRON fish/VERB often/ADV",
    "Small/ADJ fish/NOUN hide/VERB",
];

/// Each word with its tag.
type Sentence<'a> = Vec<(&'a str, &'a str)>;

fn tagger() -> Model {
    let table = |column, rows| hash_embed(48, rows, None).column(column).dropout(0.1);
    let embed = concatenate((table(0, 10_000), table(1, 2500), table(2, 100)));
    chain((with_array(embed), lstm(192).bidirectional(true), with_array(softmax(TAGS.len()))))
}

/// Ids for the word in lower case, its last three letters, and whether it starts with a capital or a digit.
fn features(word: &str) -> [u64; 3] {
    let lower = word.to_lowercase();
    let suffix = &lower[lower.char_indices().nth_back(2).map_or(0, |(start, _)| start)..];
    let shape = u64::from(word.starts_with(char::is_uppercase)) + 2 * u64::from(word.starts_with(char::is_numeric));
    [murmur::hash64a(lower.as_bytes(), 0), murmur::hash64a(suffix.as_bytes(), 0), shape]
}

/// A `[words, 3]` array of features and a vector of tag numbers for each sentence.
fn dataset(sentences: &[Sentence]) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let number = |tag: &str| {
        let found = TAGS.iter().position(|&known| known == tag);
        found.map(|number| number as i64).ok_or_else(|| Error::invalid(format!("{tag:?} is not a universal tag")))
    };
    let example = |words: &Sentence| {
        let ids = words.iter().flat_map(|(word, _)| features(word)).collect();
        let tags = words.iter().map(|&(_, tag)| number(tag)).collect::<Result<_>>()?;
        Ok((Tensor::from_vec(ids, [words.len(), 3], cpu())?, Tensor::from_vec(tags, [words.len()], cpu())?))
    };
    sentences.iter().map(example).collect()
}

fn read_conllu(path: &str) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let text = fs::read_to_string(path).map_err(|error| Error::io(path, error))?;
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split('\t').collect()).collect();
    // Comments, ranges such as `1-2` and empty nodes such as `8.1` have no plain number in front.
    let is_word = |fields: &&Vec<&str>| fields.len() == 10 && fields[0].parse::<u32>().is_ok();
    let blocks = lines.split(|fields| fields[0].trim().is_empty());
    let sentences = blocks.map(|block| block.iter().filter(is_word).map(|fields| (fields[1], fields[3])).collect());
    dataset(&sentences.filter(|words: &Sentence| !words.is_empty()).collect::<Vec<_>>()).map_err(|e| e.within(path))
}

fn main() -> Result<()> {
    let (train, dev) = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [train, dev] => (read_conllu(train)?, read_conllu(dev)?),
        [] => {
            let sentences = BUILT_IN.map(|text| text.split(' ').filter_map(|word| word.split_once('/')).collect());
            (dataset(&vec![sentences.clone(); 100].concat())?, dataset(&sentences)?)
        }
        _ => return Err(Error::invalid("usage: bilstm_tagger [TRAIN.conllu DEV.conllu]")),
    };
    let mut model = tagger();
    model.initialize(Init::new().input([Tensor::new([features("sample")], cpu())?]))?;
    println!("{model}\n");

    let mut trainer = Trainer::new(CategoricalCrossentropy::over_sequences(), Optimizer::adam(0.003)).with_epochs(5);
    trainer.fit_with(&mut model, &train, Some(&dev), |event| {
        if let Event::Epoch { epoch, .. } = event {
            let accuracy = epoch.dev.and_then(|dev| dev.accuracy).unwrap_or_default();
            println!("epoch {}: loss {:.3}, {:.1}% of tags right", epoch.number, epoch.loss, 100.0 * accuracy);
        }
        Ok(())
    })?;

    let words = ["They", "fish", "in", "the", "river"];
    let scores: Vec<Tensor> = model.predict([Tensor::new(words.map(features), cpu())?])?;
    let tags = scores[0].argmax(1)?.to_vec::<i64>()?;
    let tagged = words.iter().zip(tags).map(|(word, tag)| format!("{word}/{}", TAGS[tag as usize]));
    println!("\n{}", tagged.collect::<Vec<_>>().join(" "));
    Ok(())
}
