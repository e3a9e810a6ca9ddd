//! Running sums.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Cumsum;
use sinew_ops_core::{Result, Tensor};

use super::copy::copy;
use super::number::with_number;
use super::totals::Term;
use super::{Outputs, one};
use crate::toolkit::{for_each_chunk, rows_per_task};

pub(super) fn cumsum(op: &Cumsum, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    one(with_number!(inputs[0].dtype(), T => scan::<T>(op, inputs[0])?))
}

fn scan<T: Term>(op: &Cumsum, x: &Tensor) -> Result<Tensor> {
    let (count, inner) = (x.shape()[op.axis], x.shape()[op.axis + 1..].iter().product::<usize>());
    let mut sums = copy::<T>(x)?;
    for_each_chunk(&mut sums, rows_per_task(4 * count * inner) * count * inner, |_, slabs| {
        let mut totals = Vec::new();
        for slab in slabs.chunks_exact_mut(count * inner) {
            match (inner, op.reverse) {
                (1, false) => scan_line(slab.iter_mut()),
                (1, true) => scan_line(slab.iter_mut().rev()),
                (_, false) => scan_rows(slab.chunks_exact_mut(inner), &mut totals),
                (_, true) => scan_rows(slab.rchunks_exact_mut(inner), &mut totals),
            }
        }
    });
    sums.into_tensor(x.shape())
}

fn scan_line<'a, T: Term>(mut line: impl Iterator<Item = &'a mut T>) {
    let Some(mut total) = line.next().map(|first| first.to_total()) else { return };
    line.for_each(|element| advance(&mut total, element));
}

fn scan_rows<'a, T: Term>(mut rows: impl Iterator<Item = &'a mut [T]>, totals: &mut Vec<T::Total>) {
    totals.clear();
    totals.extend(rows.next().unwrap_or_default().iter().map(|first| first.to_total()));
    for row in rows {
        totals.iter_mut().zip(row).for_each(|(total, element)| advance(total, element));
    }
}

#[inline(always)]
fn advance<T: Term>(total: &mut T::Total, element: &mut T) {
    *total = element.added_to(*total);
    *element = T::from_total(*total);
}
