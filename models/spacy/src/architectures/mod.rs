//! spaCy's `@architectures`, as the trees of layers that it saves.

mod embed;
mod parser;
mod textcat;

use sinew_layers::{
    Model, chain, clone, expand_window, maxout, noop, reduce_first, reduce_last, reduce_max, reduce_mean, residual,
    softmax, sparse_linear, sparse_linear_v1, with_array, with_array_padded,
};
use sinew_ops_core::{Error, Result};
use sinew_registry::{Registered, Registry, register};

use self::embed::multi_hash_embed;
pub(crate) use self::embed::{STATIC_VECTORS, vector_rows, word_vectors};
pub(crate) use self::textcat::WORDS;

/// A deeper encoder is a mistake in the config, and building it could exhaust memory.
const MAX_DEPTH: usize = 1000;
/// Encoders can be put inside each other, and variables can copy them. The deepest has 7,000 layers.
const MAX_LAYERS: usize = 10_000;

/// What a `spacy.*` function builds from a config.
#[derive(Clone, Debug)]
pub struct Architecture {
    pub(crate) model: Model,
    pub(crate) input: Input,
}

/// What a model reads: a list with one array for each document.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// Its tokens' features. A token's result depends on `reach` tokens on each side.
    Features { reach: usize },
    /// The vectors of the `tok2vec` component with this name, or of any for `*`.
    Upstream(String),
    /// The ids of its words, and no vectors.
    Words,
}

impl Architecture {
    /// The layers, ready for [`Model::load_thinc_bytes`] to load a component's `model` file into.
    pub fn into_model(self) -> Model {
        self.model
    }
}

impl Registered for Architecture {
    const TABLE: &'static str = "architectures";
    const DESCRIPTION: &'static str = "a spaCy architecture";
}

/// Adds the spaCy architectures that this crate runs.
pub fn register(registry: &mut Registry) {
    register! { registry,
        /// Embeds tokens, then encodes them in their context.
        "spacy.Tok2Vec.v2"(embed: Architecture, encode: Architecture) -> Architecture {
            tok2vec(embed, encode)
        }
        /// Mixes a hash embedding of each of `attrs` into one vector.
        "spacy.MultiHashEmbed.v2"(width: usize, attrs: Vec<String>, rows: Vec<usize>, include_static_vectors: bool) -> Architecture {
            multi_hash_embed(width, &attrs, &rows, include_static_vectors)
        }
        /// Residual maxout layers over windows of tokens.
        "spacy.MaxoutWindowEncoder.v2"(width: usize, window_size: usize, maxout_pieces: usize, depth: usize) -> Architecture {
            window_encoder(width, window_size, maxout_pieces, depth)
        }
        /// The usual embedding and encoder in one.
        "spacy.HashEmbedCNN.v2"(
            width: usize, depth: usize, embed_size: usize, window_size: usize, maxout_pieces: usize,
            subword_features: bool, pretrained_vectors: Option<bool>,
        ) -> Architecture {
            let count = if subword_features { 4 } else { 1 };
            let attrs = ["NORM", "PREFIX", "SUFFIX", "SHAPE"].map(String::from);
            let rows = [embed_size, embed_size / 2, embed_size / 2, embed_size / 2];
            let embed = multi_hash_embed(width, &attrs[..count], &rows[..count], pretrained_vectors == Some(true))?;
            tok2vec(embed, window_encoder(width, window_size, maxout_pieces, depth)?)
        }
        /// Stands for the output of an earlier `tok2vec` component.
        "spacy.Tok2VecListener.v1"(width: usize, upstream: String = "*") -> Architecture {
            Ok(Architecture { model: noop().with_dim("nO", width), input: Input::Upstream(upstream) })
        }
        /// Scores each token's tags.
        "spacy.Tagger.v2"(tok2vec: Architecture, nO: Option<usize> = null, normalize: bool = false) -> Architecture {
            let output = softmax(nO).normalize_outputs(normalize).inputs(tok2vec.model.maybe_dim("nO"));
            let model = chain((tok2vec.model, with_array(output)));
            let model = with_refs(model, &[("tok2vec", "0"), ("softmax", "1.0"), ("output_layer", "1.0")])?;
            Ok(Architecture { model, ..tok2vec })
        }
        /// Scores the actions of a parser or an entity recognizer.
        "spacy.TransitionBasedParser.v2"(
            tok2vec: Architecture, state_type: String, extra_state_tokens: bool, hidden_width: usize,
            maxout_pieces: usize, use_upper: bool, nO: Option<usize> = null,
        ) -> Architecture {
            let slots = parser::count_slots(&state_type, extra_state_tokens)?;
            let sizes = parser::Sizes { slots, width: hidden_width, pieces: maxout_pieces, actions: nO };
            Ok(Architecture { model: parser::model(tok2vec.model, sizes, use_upper)?, ..tok2vec })
        }
    }
    register_text_classifiers(registry);
}

fn register_text_classifiers(registry: &mut Registry) {
    register! { registry,
        /// Classifies a text by its n-grams, whose weights the labels partly share.
        "spacy.TextCatBOW.v2"(exclusive_classes: bool, ngram_size: usize, no_output_layer: bool, nO: Option<usize> = null) -> Architecture {
            textcat::bag_of_words(sparse_linear_v1(nO, 1 << 18), ngram_size, exclusive_classes, !no_output_layer)
        }
        /// Classifies a text by its n-grams.
        "spacy.TextCatBOW.v3"(
            exclusive_classes: bool, ngram_size: usize, no_output_layer: bool, length: usize = 262144,
            nO: Option<usize> = null,
        ) -> Architecture {
            let weights = sparse_linear(nO, length.checked_next_power_of_two().unwrap_or(length));
            textcat::bag_of_words(weights, ngram_size, exclusive_classes, !no_output_layer)
        }
        /// Classifies a text by its n-grams and its tokens' vectors together.
        "spacy.TextCatEnsemble.v2"(tok2vec: Architecture, linear_model: Architecture, nO: Option<usize> = null) -> Architecture {
            textcat::ensemble(tok2vec, linear_model, nO)
        }
        /// Classifies a text by attending to its tokens' vectors.
        "spacy.TextCatParametricAttention.v1"(tok2vec: Architecture, exclusive_classes: bool, nO: Option<usize> = null) -> Architecture {
            textcat::attention(tok2vec, exclusive_classes, nO)
        }
        /// Classifies a text by the mean of its tokens' vectors.
        "spacy.TextCatCNN.v2"(tok2vec: Architecture, exclusive_classes: bool, nO: Option<usize> = null) -> Architecture {
            textcat::reduce(tok2vec, vec![reduce_mean()], exclusive_classes, nO)
        }
        /// Classifies a text by the first, last, largest or mean of its tokens' vectors.
        "spacy.TextCatReduce.v1"(
            tok2vec: Architecture, exclusive_classes: bool, use_reduce_first: bool, use_reduce_last: bool,
            use_reduce_max: bool, use_reduce_mean: bool, nO: Option<usize> = null,
        ) -> Architecture {
            let poolings = [
                use_reduce_first.then(reduce_first),
                use_reduce_last.then(reduce_last),
                use_reduce_max.then(reduce_max),
                use_reduce_mean.then(reduce_mean),
            ];
            textcat::reduce(tok2vec, poolings.into_iter().flatten().collect(), exclusive_classes, nO)
        }
    }
}

fn tok2vec(embed: Architecture, encode: Architecture) -> Result<Architecture> {
    let (Input::Features { reach: first }, Input::Features { reach: second }) = (embed.input, encode.input) else {
        return Err(Error::invalid("a listener or a bag of words cannot be part of spacy.Tok2Vec.v2"));
    };
    let model = with_refs(chain((embed.model, encode.model)), &[("embed", "0"), ("encode", "1")])?;
    if model.walk().nth(MAX_LAYERS).is_some() {
        return Err(Error::invalid(format_args!("spacy.Tok2Vec.v2 grows past the limit of {MAX_LAYERS} layers")));
    }
    Ok(Architecture { model, input: Input::Features { reach: first.saturating_add(second) } })
}

pub(crate) fn window_encoder(width: usize, window: usize, pieces: usize, depth: usize) -> Result<Architecture> {
    if depth > MAX_DEPTH {
        return Err(Error::argument(
            "spacy.MaxoutWindowEncoder.v2",
            "depth",
            format_args!("at most {MAX_DEPTH}"),
            depth,
        ));
    }
    let (span, reach) = (window.saturating_mul(2).saturating_add(1), window.saturating_mul(depth));
    let mix = maxout(width, pieces).inputs(width.saturating_mul(span)).normalize(true).dropout(0.0);
    let layers = clone(residual(chain((expand_window(window), mix))), depth).with_dim("nO", width);
    Ok(Architecture { model: with_saved_dropout(with_array_padded(layers, reach)), input: Input::Features { reach } })
}

/// spaCy sets the dropout rates as it trains, so the saved ones are not the architecture's.
fn with_saved_dropout(mut model: Model) -> Model {
    for child in model.children_mut() {
        *child = with_saved_dropout(std::mem::replace(child, noop()));
    }
    if model.has_attr("dropout_rate") { model.with_data_attr("dropout_rate", 0.0) } else { model }
}

fn with_refs(mut model: Model, refs: &[(&'static str, &str)]) -> Result<Model> {
    refs.iter().try_for_each(|&(name, path)| model.set_ref(name, path))?;
    Ok(model)
}
