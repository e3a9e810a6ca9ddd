//! The lengths of a batch's sequences.

use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::row_numbers;
use crate::extend::MAX_ELEMENTS;
use crate::memo::Memo;
use crate::{DType, Device, Error, Index, Result, Tensor};

/// The number of rows in each sequence of a batch. It reads as a slice, and cloning it copies nothing.
#[derive(Clone)]
pub struct Lengths(Arc<Shared>);

struct Shared {
    each: Vec<usize>,
    total: usize,
    /// What has been uploaded, so that all the ops on a batch share one copy.
    tables: Memo<(Table, Tensor)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Table {
    Offsets,
    Order,
    Positions,
}

impl Lengths {
    /// Checks that no length is negative.
    pub fn new<I: Index>(lengths: impl AsRef<[I]>) -> Result<Self> {
        Self::checked("lengths", lengths.as_ref())
    }

    /// Reads a vector of integers. `jit` and `vmap` must not be tracing it, since lengths decide shapes.
    pub fn from_tensor(lengths: &Tensor) -> Result<Self> {
        if lengths.rank() != 1 || !lengths.dtype().is_integer() {
            return Err(Error::argument("lengths", "lengths", "a vector of integers", lengths.meta()));
        }
        Self::new(lengths.concrete("lengths")?.cast(DType::I64)?.to_vec::<i64>()?)
    }

    /// The lengths as an `i64` vector.
    pub fn to_tensor(&self, device: Device) -> Result<Tensor> {
        self.ends(device)? - self.starts(device)?
    }

    /// The first row of each sequence and then the total, as an `i64` vector. Clones share one copy on each device.
    pub fn offsets(&self, device: Device) -> Result<Tensor> {
        let offsets = std::iter::once(0).chain(self.ranges().map(|rows| rows.end));
        self.kept(Table::Offsets, device, || row_numbers(self.len() + 1, offsets, device))
    }

    /// The position of each row in its sequence, as an `i64` vector. Clones share one copy on each device.
    pub fn positions(&self, device: Device) -> Result<Tensor> {
        let positions = self.iter().flat_map(|&length| 0..length);
        self.kept(Table::Positions, device, || row_numbers(self.total(), positions, device))
    }

    /// [`longest_first`](Self::longest_first) as an `i64` vector. Clones share one copy on each device.
    pub fn order(&self, device: Device) -> Result<Tensor> {
        self.kept(Table::Order, device, || row_numbers(self.len(), self.longest_first().into_iter(), device))
    }

    fn kept(&self, table: Table, device: Device, upload: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        let is_it = |(kind, tensor): &(Table, Tensor)| *kind == table && tensor.device() == device;
        Ok(match self.0.tables.find(is_it) {
            Some((_, tensor)) => tensor.clone(),
            None => self.0.tables.insert((table, upload()?), is_it).1.clone(),
        })
    }

    /// The number of rows in all sequences together.
    pub fn total(&self) -> usize {
        self.0.total
    }

    /// The greatest length, or 0 if there are no sequences.
    pub fn longest(&self) -> usize {
        self.iter().copied().max().unwrap_or(0)
    }

    /// The rows of each sequence, when they are stored end to end.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        let mut end = 0;
        self.iter().map(move |length| {
            end += length;
            end - length..end
        })
    }

    /// The numbers of the sequences from the longest to the shortest, the later one first on a tie.
    pub fn longest_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_unstable_by_key(|&sequence| std::cmp::Reverse((self[sequence], sequence)));
        order
    }

    /// For each step, the row that each unfinished sequence is at. Sequences come
    /// [longest first](Self::longest_first), so each step's are the first few of the step before.
    pub fn steps(&self, reversed: bool) -> Vec<Vec<usize>> {
        let ranges: Vec<_> = self.ranges().collect();
        let order = self.longest_first();
        let row_at = |step, sequence: usize| {
            let mut rows = ranges[sequence].clone();
            if reversed { rows.nth_back(step) } else { rows.nth(step) }
        };
        let rows_at = |step| order.iter().map_while(|&sequence| row_at(step, sequence)).collect();
        (0..self.longest()).map(rows_at).collect()
    }

    pub(super) fn checked<I: Index>(op: &str, lengths: &[I]) -> Result<Self> {
        let check = |(sequence, length): (usize, &I)| {
            usize::try_from(length.to_isize()).map_err(|_| {
                let got = format_args!("{} for sequence {sequence}", length.to_isize());
                Error::argument(op, "lengths", "no negative length", got)
            })
        };
        let each = lengths.iter().enumerate().map(check).collect::<Result<Vec<_>>>()?;
        let total = each.iter().fold(0usize, |total, &length| total.saturating_add(length));
        if total as u64 > MAX_ELEMENTS {
            return Err(Error::argument(op, "lengths", "at most 2^40 rows in all", total));
        }
        Ok(Self(Arc::new(Shared { each, total, tables: Memo::new() })))
    }

    pub(super) fn single(rows: usize) -> Self {
        Self(Arc::new(Shared { each: vec![rows], total: rows, tables: Memo::new() }))
    }

    /// The lengths that aren't zero.
    pub(super) fn filled(&self) -> Result<Self> {
        if !self.contains(&0) {
            return Ok(self.clone());
        }
        Self::new(self.iter().copied().filter(|&length| length > 0).collect::<Vec<_>>())
    }

    pub(super) fn expect_total(&self, op: &str, rows: usize) -> Result<()> {
        if self.total() == rows {
            return Ok(());
        }
        let expected = format_args!("lengths that add up to the {rows} rows");
        Err(Error::argument(op, "lengths", expected, format_args!("a total of {}", self.total())))
    }

    pub(super) fn expect_filled(&self, op: &str) -> Result<()> {
        let Some(empty) = self.iter().position(|&length| length == 0) else { return Ok(()) };
        Err(Error::argument(op, "lengths", "no empty sequence", format_args!("0 for sequence {empty}")))
    }

    /// The first row of each sequence.
    pub(super) fn starts(&self, device: Device) -> Result<Tensor> {
        self.offsets(device)?.narrow(0, 0, self.len())
    }

    /// The row after the last of each sequence.
    pub(super) fn ends(&self, device: Device) -> Result<Tensor> {
        self.offsets(device)?.narrow(0, 1, self.len())
    }

    /// The sequence that each row belongs to.
    pub(super) fn owners(&self, device: Device) -> Result<Tensor> {
        let owners = self.iter().enumerate().flat_map(|(sequence, &length)| std::iter::repeat_n(sequence, length));
        row_numbers(self.total(), owners, device)
    }
}

impl Deref for Lengths {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0.each
    }
}

impl AsRef<[usize]> for Lengths {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl PartialEq for Lengths {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.each == other.0.each
    }
}

impl Eq for Lengths {}

impl Hash for Lengths {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.each.hash(state);
    }
}

impl Debug for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.each)
    }
}
