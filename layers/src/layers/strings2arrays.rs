//! Hashing words into ids.

use sinew_ops_core::Tensor;
use sinew_ops_core::sequence::murmur;
use sinew_ops_cpu::cpu;

use crate::{Model, Result, Value};

/// Takes a list of lists of strings, and gives each inner list a `[words, 1]` array of `u64` hashes.
pub fn strings2arrays() -> Model {
    // Thinc's hash passes through a signed 32-bit integer, and trained tables depend on that.
    let hash = |word: &Value| Ok(murmur::x86_32(word.text()?.as_bytes(), 0) as i32 as u64);
    Model::built_in_fn("strings2arrays", move |x, pass| {
        let array = |words: &Value| {
            let ids = words.list()?.iter().map(hash).collect::<Result<Vec<_>>>()?;
            Tensor::from_vec(ids, [words.list()?.len(), 1], cpu())
        };
        x.list()?.iter().map(array).collect::<Result<Vec<_>>>().map(Value::from)?.to_device(pass.device())
    })
}
