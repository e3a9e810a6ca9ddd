//! Greedy suppression within one class on the CPU. A box is compared with the kept ones only, a vector at a time.

use sinew_ops_cpu::toolkit::{for_each_chunk, rows_per_task};
use sinew_ops_cpu::vectorize;

use crate::real::Real;

/// The kept boxes that are compared between two chances to stop early.
const GROUP: usize = 64;
/// The candidates that are compared in parallel with the boxes kept before them, and then in turn with each other.
const ROUND: usize = 512;

pub(super) struct Candidate<T> {
    pub(super) rank: usize,
    pub(super) class: i64,
    pub(super) kept: bool,
    /// x1, y1, x2, y2 and the area.
    shape: [T; 5],
}

impl<T: Real> Candidate<T> {
    pub(super) fn new(rank: usize, class: i64, [x1, y1, x2, y2]: [T; 4]) -> Self {
        Self { rank, class, kept: false, shape: [x1, y1, x2, y2, (x2 - x1) * (y2 - y1)] }
    }
}

/// Marks the first `limit` survivors among `candidates`, which come by rank.
pub(super) fn mark_kept<T: Real>(candidates: &mut [Candidate<T>], threshold: T, limit: usize) {
    // Each number of the shape lies in its own array. Unused places hold empty boxes, which overlap nothing.
    let (mut groups, mut count) = (Vec::<[[T; GROUP]; 5]>::new(), 0);
    for round in candidates.chunks_mut(ROUND) {
        if count == limit {
            return;
        }
        let settled = count / GROUP;
        for_each_chunk(round, rows_per_task(count), |_, part| {
            vectorize!(_ => for candidate in part {
                candidate.kept = !overlaps(candidate.shape, &groups[..settled], threshold);
            });
        });
        vectorize!(_ => for candidate in round {
            candidate.kept = candidate.kept && count < limit && !overlaps(candidate.shape, &groups[settled..], threshold);
            if candidate.kept {
                groups.resize(count / GROUP + 1, [[T::default(); GROUP]; 5]);
                (groups[count / GROUP].iter_mut().zip(candidate.shape)).for_each(|(all, own)| all[count % GROUP] = own);
                count += 1;
            }
        });
    }
}

#[inline(always)]
fn overlaps<T: Real>([x1, y1, x2, y2, area]: [T; 5], groups: &[[[T; GROUP]; 5]], threshold: T) -> bool {
    let (min, max) = (|a: T, b: T| if a < b { a } else { b }, |a: T, b: T| if a > b { a } else { b });
    for [lefts, tops, rights, bottoms, areas] in groups {
        let mut above = 0u32;
        for i in 0..GROUP {
            let width = max(min(rights[i], x2) - max(lefts[i], x1), T::default());
            let height = max(min(bottoms[i], y2) - max(tops[i], y1), T::default());
            // Multiplying the threshold instead would round otherwise, and lose boxes that are exactly at it.
            above += u32::from(width * height / (areas[i] + area - width * height) > threshold);
        }
        if above > 0 {
            return true;
        }
    }
    false
}
