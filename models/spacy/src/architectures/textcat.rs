//! The models that classify a whole text. Their nesting is spaCy's, since a saved model's layers go by position.

use sinew_layers::{
    Model, Value, chain, concatenate, dropout, gelu, layer_norm, linear, list2ragged, logistic, maxout,
    parametric_attention, parametric_attention_with, reduce_sum, residual, resizable, softmax, softmax_activation,
    with_cpu,
};
use sinew_ops_core::{Error, Result, Tensor};

use super::{Architecture, Input, with_refs, with_saved_dropout};

/// The field of a bag of words' input: a list with the ids of each document's words.
pub(crate) const WORDS: &str = "words";

/// Longer runs of words never come twice.
const MAX_NGRAM: usize = 100;

/// `weights` is a sparse linear layer.
pub(super) fn bag_of_words(
    weights: Model,
    ngram_size: usize,
    is_exclusive: bool,
    has_output: bool,
) -> Result<Architecture> {
    if ngram_size > MAX_NGRAM {
        return Err(Error::argument("spacy.TextCatBOW", "ngram_size", format_args!("at most {MAX_NGRAM}"), ngram_size));
    }
    let ngrams = Model::from_fn("extract_ngrams", move |x, _| count_ngrams(x.field(WORDS)?, ngram_size));
    let mut model = with_cpu(chain((ngrams.with_attr("ngram_size", ngram_size), resizable(weights))));
    if has_output {
        model = chain((model, with_cpu(if is_exclusive { softmax_activation() } else { logistic() })));
    }
    Ok(Architecture { model: model.with_attr("multi_label", !is_exclusive), input: Input::Words })
}

/// The distinct n-grams of each document, how often each comes, and how many each document has.
fn count_ngrams(documents: &Value, longest: usize) -> Result<Value> {
    let mut keys = Vec::new();
    let mut counts = Vec::new();
    let mut lengths = Vec::new();
    for words in documents.tensors() {
        let mut ngrams = words.to_vec::<u64>()?;
        for size in 2..=longest {
            ngrams.extend(words.ngrams(size)?.to_vec::<u64>()?);
        }
        ngrams.sort_unstable();
        let first = keys.len();
        for repeats in ngrams.chunk_by(u64::eq) {
            keys.push(repeats[0]);
            counts.push(repeats.len() as f32);
        }
        lengths.push((keys.len() - first) as u64);
    }
    Ok(Value::from((vector(keys)?, vector(counts)?, vector(lengths)?)))
}

fn vector<T: sinew_ops_core::Element>(elements: Vec<T>) -> Result<Tensor> {
    let shape = [elements.len()];
    Tensor::from_vec(elements, shape, sinew_ops_cpu::cpu())
}

/// A layer over the scores of a bag of words and the attention-weighted sum of the tokens' vectors.
pub(super) fn ensemble(tok2vec: Architecture, bag: Architecture, labels: Option<usize>) -> Result<Architecture> {
    let Input::Words = bag.input else {
        return Err(Error::invalid("the `linear_model` of spacy.TextCatEnsemble.v2 must be a spacy.TextCatBOW"));
    };
    let is_exclusive = !bag.model.attr::<bool>("multi_label")?;
    let attention = parametric_attention(tok2vec.model.maybe_dim("nO"));
    let both = concatenate((bag.model, attention_pooling(tok2vec.model, attention)));
    let model = with_refs(chain((both, output(labels, is_exclusive))), &[("tok2vec", "0.1.0.0.0.0")])?;
    Ok(Architecture { model, input: tok2vec.input })
}

/// A layer over the attention-weighted sum of the tokens' vectors.
pub(super) fn attention(tok2vec: Architecture, is_exclusive: bool, labels: Option<usize>) -> Result<Architecture> {
    let width = tok2vec.model.maybe_dim("nO");
    let pooling = attention_pooling(tok2vec.model, parametric_attention_with(width, gelu(width).inputs(width)));
    let model = with_refs(chain((pooling, output(labels, is_exclusive))), &[("tok2vec", "0.0.0.0.0")])?;
    Ok(Architecture { model, input: tok2vec.input })
}

/// A layer over one or more `poolings` of the tokens' vectors, such as their mean.
pub(super) fn reduce(
    tok2vec: Architecture,
    poolings: Vec<Model>,
    is_exclusive: bool,
    labels: Option<usize>,
) -> Result<Architecture> {
    if poolings.is_empty() {
        return Err(Error::invalid("spacy.TextCatReduce.v1 needs at least one of its reductions"));
    }
    let pooled = in_pairs([tok2vec.model, list2ragged(), concatenate(poolings)]);
    let model = match is_exclusive {
        true => with_refs(chain((pooled, resizable(softmax(labels)))), &[("tok2vec", "0.0.0")]),
        false => with_refs(in_pairs([pooled, resizable(linear(labels)), logistic()]), &[("tok2vec", "0.0.0.0")]),
    };
    Ok(Architecture { model: model?, input: tok2vec.input })
}

fn attention_pooling(tok2vec: Model, attention: Model) -> Model {
    let width = tok2vec.maybe_dim("nO");
    let mix = in_pairs([maxout(width, 3).inputs(width).build(), layer_norm(width), dropout(0.0)]);
    in_pairs([tok2vec, list2ragged(), attention, reduce_sum(), residual(with_saved_dropout(mix))])
}

fn output(labels: Option<usize>, is_exclusive: bool) -> Model {
    if is_exclusive { softmax(labels).build() } else { chain((linear(labels), logistic())) }
}

/// The chain that Thinc makes of `a >> b >> c`, which is `(a >> b) >> c`.
fn in_pairs<const N: usize>(layers: [Model; N]) -> Model {
    layers.into_iter().reduce(|before, next| chain((before, next))).expect("there are layers")
}
