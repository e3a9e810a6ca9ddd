//! The kernels of models that read sequences. Lengths reach them as `Lengths::offsets`, which a batch uploads once.

pub(super) mod embed;
pub(super) mod hash;
pub(super) mod lstm;
pub(super) mod maxout;
pub(super) mod pool;
pub(super) mod seq2col;
