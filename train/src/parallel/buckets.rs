//! Sums many tensors over the ranks in few messages.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Result, Tensor};

use super::Collective;

/// A bucket is sent once it holds this many elements.
const FULL: usize = 1 << 20;
/// A tensor of this many goes alone, since copying it into a bucket would cost more than a message does.
const LARGE: usize = 1 << 18;

/// Replaces each tensor with the sum over the ranks of `weight` times it.
pub(super) fn weighted_sums(collective: &dyn Collective, tensors: Vec<&mut Tensor>, weight: f64) -> Result<()> {
    let (mut bucket, mut len) = (Vec::<&mut Tensor>::new(), 0);
    for tensor in tensors.into_iter().filter(|tensor| !tensor.is_empty()) {
        if tensor.len() >= LARGE {
            weighted_sum(collective, tensor, weight)?;
            continue;
        }
        let kind = |x: &Tensor| (x.dtype(), x.device());
        if len >= FULL || bucket.first().is_some_and(|first| kind(first) != kind(tensor)) {
            empty(collective, &mut bucket, weight)?;
            len = 0;
        }
        len += tensor.len();
        bucket.push(tensor);
    }
    empty(collective, &mut bucket, weight)
}

/// The tensors become views of the sum.
fn empty(collective: &dyn Collective, bucket: &mut Vec<&mut Tensor>, weight: f64) -> Result<()> {
    if bucket.is_empty() {
        return Ok(());
    }
    let flat = bucket.iter().map(|tensor| tensor.reshape([tensor.len()])).collect::<Result<Vec<_>>>()?;
    let mut joined = Tensor::concat(&flat, 0)?;
    weighted_sum(collective, &mut joined, weight)?;
    let parts = joined.split(flat.iter().map(Tensor::len).collect::<Vec<_>>(), 0)?;
    for (tensor, part) in bucket.drain(..).zip(parts) {
        *tensor = part.reshape(tensor.shape())?;
    }
    Ok(())
}

fn weighted_sum(collective: &dyn Collective, x: &mut Tensor, weight: f64) -> Result<()> {
    static WEIGH: Formula<2> = Formula::new("all_reduce", ["x", "weight"], |[x, weight]| [x * weight]);
    let dtype = x.dtype();
    // A sum in half precision would round away its small terms.
    *x = x.widen()?;
    if weight != 1.0 {
        WEIGH.update([x], &[weight.into()])?;
    }
    collective.all_reduce(x)?;
    *x = x.cast(dtype)?;
    Ok(())
}
