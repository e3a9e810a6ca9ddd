//! Trains a text classifier that pools its words by attention.
//!
//! `cargo run --release -p sinew-layers --example text_classifier -- TEXTS.tsv`
//!
//! Each line of the file is a label, a tab and a text; every fifth is held out. Without a file it makes up reviews in
//! which one word decides the label, for the attention to find.

use std::{env, fs};

use sinew_layers::*;
use sinew_ops_core::{Device, Key, Ragged, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Dataset, Optimizer, Trainer};

const WIDTH: usize = 64;

fn classifier(classes: usize) -> Model {
    let vectors = chain((hash_embed(WIDTH, 20_000, None).column(0), maxout(WIDTH, 3).normalize(true).dropout(0.3)));
    let words = chain((strings2arrays(), list2ragged(), with_array(vectors)));
    chain((words, parametric_attention_with(None, gelu(None)), reduce_sum(), softmax(classes)))
}

/// The words of each text, and the number of its label.
struct Texts(Vec<(Vec<String>, i64)>);

impl Dataset for Texts {
    fn count(&self) -> Result<usize> {
        Ok(self.0.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let (words, labels): (Vec<_>, Vec<_>) = indices.iter().map(|&index| self.0[index].clone()).unzip();
        Ok((words.into(), Tensor::from_vec(labels, [indices.len()], device)?.into()))
    }
}

fn made_up_reviews() -> Result<String> {
    let filler = ["the", "film", "was", "a", "story", "about", "and", "its", "cast", "ending", "rather", "very"];
    let verdicts = [("good", "superb"), ("good", "moving"), ("bad", "dull"), ("bad", "clumsy")];
    let draws = Key::new(0, cpu())?.integers(filler.len(), [1000, 12])?.to_vec::<i64>()?;
    let review = |(draws, (label, verdict)): (&[i64], (&str, &'static str))| {
        let mut words: Vec<_> = draws.iter().map(|&draw| filler[draw as usize]).collect();
        words[draws[0] as usize] = verdict;
        format!("{label}\t{}\n", words.join(" "))
    };
    Ok(draws.chunks(12).zip(verdicts.into_iter().cycle()).map(review).collect())
}

fn main() -> Result<()> {
    let text = match env::args().nth(1) {
        Some(path) => fs::read_to_string(&path).map_err(|error| Error::io(path, error))?,
        None => made_up_reviews()?,
    };
    let (mut labels, mut train, mut dev) = (Vec::new(), Texts(Vec::new()), Texts(Vec::new()));
    for (number, line) in
        (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty())
    {
        let (label, words) =
            line.split_once('\t').ok_or_else(|| Error::invalid(format!("line {number} has no tab")))?;
        let label = label.trim();
        let class = labels.iter().position(|&known| known == label).unwrap_or_else(|| {
            labels.push(label);
            labels.len() - 1
        });
        let example = (words.split_whitespace().map(str::to_lowercase).collect(), class as i64);
        if number % 5 == 0 { dev.0.push(example) } else { train.0.push(example) }
    }

    let mut model = classifier(labels.len());
    model.initialize(Init::new().input([["sample"]]))?;
    println!("{model}\n\nlabels: {labels:?}");
    let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.003)).with_epochs(5);
    let best = trainer.fit(&mut model, &train, Some(&dev))?;
    let accuracy = best.dev.and_then(|dev| dev.accuracy).unwrap_or_default();
    println!("{:.1}% of held-out texts right, after epoch {}\n", 100.0 * accuracy, best.number);

    // The attention layer scales each word's vector, so the ratio of their lengths is the word's weight.
    let (words, _) = &dev.0[0];
    let before: Ragged = model.at("0")?.predict([words])?;
    let after: Ragged = model.at("1")?.predict(&before)?;
    let length = |x: &Ragged| x.data().pow(2.0)?.sum(1)?.sqrt();
    for (word, weight) in words.iter().zip((length(&after)? / length(&before)?)?.to_vec::<f32>()?) {
        println!("{weight:.2} {word}");
    }
    let class = model.predict::<Tensor>([words])?.argmax(..)?.item::<i64>()?;
    println!("label: {}", labels[class as usize]);
    Ok(())
}
