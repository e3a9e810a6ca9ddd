//! Static word vectors. Their table stays in its file, and only the rows in use are read.

use std::path::Path;

use serde::Deserialize;
use sinew_ops_core::sequence::murmur;
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_registry::Json;
use sinew_registry::files::{load_regular, map_npy};

use super::id;
use crate::HashMap;
use crate::attribute::Attribute;
use crate::load::read_json;

pub(crate) struct Vectors {
    table: Tensor,
    index: Index,
}

/// How a word finds its rows.
enum Index {
    /// One row for each listed word, by its id.
    Words(HashMap<u64, usize>),
    Floret(Floret),
}

/// floret's vectors give any word the mean of some rows for itself and for each of its character n-grams.
#[derive(Deserialize)]
struct Floret {
    #[serde(rename = "minn")]
    shortest: usize,
    #[serde(rename = "maxn")]
    longest: usize,
    hash_count: usize,
    hash_seed: u32,
    #[serde(rename = "bow")]
    start_mark: String,
    #[serde(rename = "eow")]
    end_mark: String,
}

impl Vectors {
    /// `None` if the `vocab` folder has no table, or an empty one.
    pub(super) fn load(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join("vectors");
        if !path.exists() {
            return Ok(None);
        }
        let table = map_npy(&path, cpu())?;
        let &[rows, width] = table.shape() else {
            return Err(Error::invalid(format_args!("expected a matrix, got {}", table.meta())).within(path.display()));
        };
        if rows == 0 || width == 0 {
            return Ok(None);
        }
        let index = match read_floret(&folder.join("vectors.cfg"))? {
            Some(floret) => Index::Floret(floret),
            None => Index::Words(load_regular(&folder.join("key2row"), |bytes| read_rows(bytes, rows))?),
        };
        Ok(Some(Self { table: table.cast(DType::F32)?.contiguous()?, index }))
    }

    pub(crate) fn width(&self) -> usize {
        self.table.shape()[1]
    }

    /// The mean of the words' vectors. A word that has none counts as zeros.
    pub(crate) fn mean<'a>(&self, words: impl ExactSizeIterator<Item = &'a str>) -> Result<Vec<f32>> {
        let count = words.len().max(1) as f32;
        let mut sum = vec![0.0; self.width()];
        for word in words {
            self.add(word, &mut sum)?;
        }
        Ok(sum.into_iter().map(|sum| sum / count).collect())
    }

    /// A matrix with each word's vector.
    pub(crate) fn table_of(&self, words: &[&str]) -> Result<Tensor> {
        let mut table = vec![0.0; words.len() * self.width()];
        for (word, row) in words.iter().zip(table.chunks_mut(self.width())) {
            self.add(word, row)?;
        }
        Tensor::from_vec(table, [words.len(), self.width()], cpu())
    }

    fn add(&self, word: &str, sum: &mut [f32]) -> Result<()> {
        let rows = match &self.index {
            Index::Words(rows) => Vec::from_iter(rows.get(&id(word)).copied()),
            Index::Floret(floret) => floret.rows(word, self.table.shape()[0]),
        };
        let table = self.table.as_slice::<f32>()?;
        let share = 1.0 / rows.len() as f32;
        for row in rows {
            sum.iter_mut().zip(&table[row * self.width()..]).for_each(|(sum, value)| *sum += share * value);
        }
        Ok(())
    }
}

impl Floret {
    fn rows(&self, word: &str, row_count: usize) -> Vec<usize> {
        let marked = format!("{}{word}{}", self.start_mark, self.end_mark);
        let edges: Vec<usize> = marked.char_indices().map(|(start, _)| start).chain([marked.len()]).collect();
        let sizes = self.shortest..=self.longest.min(edges.len());
        let ngrams =
            sizes.flat_map(|size| edges.windows(size + 1)).map(|edges| &marked[edges[0]..edges[edges.len() - 1]]);
        let hashes = |ngram: &str| murmur::x64_128(ngram.as_bytes(), self.hash_seed).into_iter().take(self.hash_count);
        std::iter::once(marked.as_str()).chain(ngrams).flat_map(hashes).map(|hash| hash as usize % row_count).collect()
    }
}

/// The settings of floret's vectors, or `None` for plain ones.
fn read_floret(path: &Path) -> Result<Option<Floret>> {
    if !path.exists() {
        return Ok(None);
    }
    let settings: Json = read_json(path)?;
    let parse = || {
        let key = settings.get("attr").map_or(Ok(Attribute::Orth), Attribute::from_json)?;
        if key != Attribute::Orth {
            return Err(Error::invalid(format_args!("vectors must be looked up by ORTH, not by {key}")));
        }
        match settings["mode"].as_str().unwrap_or("default") {
            "default" => Ok(None),
            "floret" => Floret::deserialize(&settings).map(Some).map_err(Error::invalid),
            mode => Err(Error::invalid(format_args!("the mode {mode:?} is not supported"))),
        }
    };
    parse().map_err(|error| error.within(path.display()))
}

/// Reads `key2row` entry by entry, since a tree of its half a million values would outweigh the rest of a pipeline.
fn read_rows(mut bytes: &[u8], row_count: usize) -> Result<HashMap<u64, usize>> {
    let broken = |error: &dyn std::error::Error| Error::invalid(format!("cut short, or not a map of numbers: {error}"));
    let count = rmp::decode::read_map_len(&mut bytes).map_err(|error| broken(&error))? as usize;
    // An id takes nine bytes.
    let mut rows = HashMap::with_capacity_and_hasher(count.min(bytes.len() / 10), Default::default());
    for _ in 0..count {
        let key = rmp::decode::read_int(&mut bytes).map_err(|error| broken(&error))?;
        let row: usize = rmp::decode::read_int(&mut bytes).map_err(|error| broken(&error))?;
        if row >= row_count {
            return Err(Error::invalid(format_args!("a word has row {row}, but there are {row_count} vectors")));
        }
        rows.insert(key, row);
    }
    Ok(rows)
}
