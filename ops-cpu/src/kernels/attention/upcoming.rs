//! Fetching the rows of the next head while the softmax of this one, which needs no memory, is computed.
//!
//! A head's rows are short and lie far apart, so the processor cannot foresee them.

use super::tile::Rows;
use crate::toolkit::{CACHE_LINE, prefetch};

/// Evenly spaced rows, at any address.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    pub(super) next: *const f32,
    pub(super) stride: usize,
    pub(super) width: usize,
    pub(super) count: usize,
}

impl Fetch {
    pub(super) const NOTHING: Self = Self { next: std::ptr::null(), stride: 0, width: 0, count: 0 };

    #[inline(always)]
    pub(super) fn of(rows: Rows, count: usize, width: usize) -> Self {
        Self { next: rows.data.as_ptr(), stride: rows.stride, width, count }
    }

    #[inline(always)]
    pub(super) fn next_row(&mut self) {
        if self.count > 0 {
            let mut at = 0;
            while at < self.width {
                prefetch(self.next.wrapping_add(at));
                at += CACHE_LINE;
            }
            self.skip(1);
        }
    }

    #[inline(always)]
    fn skip(&mut self, rows: usize) {
        self.next = self.next.wrapping_add(rows * self.stride);
        self.count -= rows;
    }
}

/// What is left to fetch, the most urgent first.
pub(super) struct Upcoming(pub(super) [Fetch; 4]);

impl Upcoming {
    /// Up to so many `rows`.
    #[inline(always)]
    pub(super) fn take(&mut self, rows: usize) -> Fetch {
        let Some(rest) = self.0.iter_mut().find(|rest| rest.count > 0) else { return Fetch::NOTHING };
        let part = Fetch { count: rows.min(rest.count), ..*rest };
        rest.skip(part.count);
        part
    }
}
