//! What training needs from a transport.

use sinew_ops_core::{Error, Result, Tensor};

/// Moves tensors between the processes of a job, which are called ranks. [`Ranks`](crate::Ranks) builds on it.
///
/// Every rank makes the same calls in the same order, with tensors of the same shape and dtype. A tensor may be on any
/// device, and stays there.
pub trait Collective: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Replaces `x` with the `x` of rank `root`.
    fn broadcast(&self, x: &mut Tensor, root: usize) -> Result<()>;

    /// Replaces `x`, which is `f32` or `f64`, with the sum of every rank's. All must get the same bits.
    fn all_reduce(&self, x: &mut Tensor) -> Result<()>;

    /// Ends the job. This rank has failed where it cannot tell the others, who would otherwise wait for ever.
    fn abort(&self, cause: &Error);
}
