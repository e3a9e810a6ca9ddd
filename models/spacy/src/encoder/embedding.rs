//! `spacy.MultiHashEmbed`, with far fewer multiplications.
//!
//! Its maxout reads the embeddings of a token's features side by side, so each piece is a sum with a term for each
//! feature. A thousand tokens have only a few dozen prefixes or shapes, and each value's term is computed once.

use sinew_layers::{Model, Pass, Value};
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::Buffer;
use sinew_ops_cpu::{cpu, vectorize};

use super::layers_named;
use crate::HashMap;
use crate::architectures::{STATIC_VECTORS, vector_rows, word_vectors};
use crate::maxout::keep_largest_piece;

/// A model that gives what `embed` does, if that is a `spacy.MultiHashEmbed`.
pub(super) fn equivalent(embed: &Model) -> Result<Option<Model>> {
    // No other architecture ends in this layer.
    let is_it = embed.children().last().is_some_and(|last| last.name() == "ragged2list");
    if !is_it || layers_named(embed, "extract_features").count() != 1 || embed.maybe_dim("nO") == Some(0) {
        return Ok(None);
    }
    let embedding = Embedding::new(embed)?;
    let width = embedding.width;
    Ok(Some(Model::from_fn("embedding", move |x, pass| embedding.forward(x, pass)).with_dim("nO", width)))
}

struct Embedding {
    width: usize,
    /// Gives a column of ids for each table.
    extract: Model,
    tables: Vec<Model>,
    /// The projection of the word vectors, if they are read.
    projection: Option<Tensor>,
    /// The maxout's weights for each table, and then for the word vectors. Like the bias, they have a run of `width`
    /// outputs for each piece.
    weights: Vec<Tensor>,
    bias: Vec<f32>,
    norm: Model,
}

/// What one feature adds to the pieces.
struct Terms {
    /// A row for each of its distinct values.
    values: Tensor,
    /// Each token's row.
    rows: Vec<u64>,
}

impl Embedding {
    fn new(embed: &Model) -> Result<Self> {
        let only = |name| layers_named(embed, name).next().expect("the architecture has this layer");
        let maxout = only("maxout");
        let width = maxout.dim("nO")?;
        let weight = maxout.param("W")?.transpose(0, 1)?.flatten(0, 1)?;
        let part = |start| weight.narrow(1, start, width)?.contiguous();
        Ok(Self {
            width,
            extract: only("extract_features").clone(),
            tables: layers_named(embed, "hash_embed").cloned().collect(),
            projection: layers_named(embed, STATIC_VECTORS)
                .next()
                .map(|layer| layer.param("W").cloned())
                .transpose()?,
            weights: (0..weight.size(1)?).step_by(width).map(part).collect::<Result<_>>()?,
            bias: maxout.param("b")?.transpose(0, 1)?.to_vec()?,
            norm: only("layer_norm").clone(),
        })
    }

    fn forward(&self, documents: &Value, pass: &Pass) -> Result<Value> {
        documents.map_ragged(|batch| {
            let terms = self.terms(batch.data(), pass)?;
            let values = terms.iter().map(|terms| terms.values.as_slice()).collect::<Result<Vec<_>>>()?;
            let shape = [batch.lengths().total(), self.width];
            let mut largest = Buffer::<f32>::new(shape[0] * self.width)?;
            vectorize!(_ => self.add_up(&terms, &values, &mut largest));
            batch.with_data(self.norm.predict(largest.into_tensor(shape)?)?)
        })
    }

    fn terms(&self, features: &Tensor, pass: &Pass) -> Result<Vec<Terms>> {
        let ids = self.extract.predict::<Tensor>(features.clone())?.to_vec::<u64>()?;
        let mut terms = Vec::new();
        for (column, (table, weight)) in self.tables.iter().zip(&self.weights).enumerate() {
            let (distinct, rows) = number_distinct(ids.chunks(self.tables.len()).map(|ids| ids[column]));
            let shape = [distinct.len()];
            let embedded: Tensor = table.predict(Tensor::from_vec(distinct, shape, cpu())?)?;
            terms.push(Terms { values: embedded.linear(weight, None)?.contiguous()?, rows });
        }
        if let (Some(projection), Some(weight)) = (&self.projection, self.weights.last()) {
            let values = word_vectors(pass)?.linear(projection, None)?.linear(weight, None)?.contiguous()?;
            terms.push(Terms { values, rows: vector_rows(features)?.to_vec()? });
        }
        Ok(terms)
    }

    #[inline(always)]
    fn add_up(&self, terms: &[Terms], values: &[&[f32]], largest: &mut [f32]) {
        let mut pieces = self.bias.clone();
        for (token, largest) in largest.chunks_mut(self.width).enumerate() {
            pieces.copy_from_slice(&self.bias);
            for (terms, values) in terms.iter().zip(values) {
                let term = &values[terms.rows[token] as usize * pieces.len()..];
                pieces.iter_mut().zip(term).for_each(|(piece, term)| *piece += term);
            }
            largest.copy_from_slice(keep_largest_piece(&mut pieces, self.width));
        }
    }
}

/// The distinct ids, and for every id, which of those it is.
fn number_distinct(ids: impl Iterator<Item = u64>) -> (Vec<u64>, Vec<u64>) {
    let mut known = HashMap::default();
    let mut distinct = Vec::new();
    let mut numbers = Vec::new();
    for id in ids {
        numbers.push(*known.entry(id).or_insert_with(|| {
            distinct.push(id);
            distinct.len() as u64 - 1
        }));
    }
    (distinct, numbers)
}
