//! The inputs of one call, by sequence and head.

use std::ops::Range;

use sinew_ops_core::internal::primitives::{Attention, AttentionInputs};
use sinew_ops_core::{Result, Tensor};

use super::tile::Rows;
use crate::toolkit::rows_per_task;

/// A tensor of four axes whose last is contiguous. An axis of size 1 repeats.
struct Strided {
    tensor: Tensor,
    strides: [usize; 3],
}

impl Strided {
    fn new(x: &Tensor) -> Result<Self> {
        let has_rows = x.as_strided::<f32>()?.1[3] == 1;
        let tensor = if has_rows { x.clone() } else { x.contiguous()? };
        let (_, strides) = tensor.as_strided::<f32>()?;
        let strides = std::array::from_fn(|axis| if x.shape()[axis] == 1 { 0 } else { strides[axis] });
        Ok(Self { tensor, strides })
    }

    fn view(&self) -> Result<View<'_>> {
        Ok(View { data: self.tensor.as_strided()?.0, strides: self.strides })
    }
}

#[derive(Clone, Copy)]
struct View<'a> {
    data: &'a [f32],
    strides: [usize; 3],
}

impl<'a> View<'a> {
    /// The rows along `axis`, from `first` on. Those of an empty sequence may start past the end.
    #[inline(always)]
    fn rows(&self, first: [usize; 3], axis: usize) -> Rows<'a> {
        let start = first[0] * self.strides[0] + first[1] * self.strides[1] + first[2] * self.strides[2];
        Rows { data: self.data.get(start..).unwrap_or_default(), stride: self.strides[axis] }
    }
}

/// The inputs in layouts that the kernels can read. Only what lacks such a layout is copied.
pub(super) struct Operands {
    queries: Strided,
    keys: Strided,
    values: Strided,
    bias: Option<Strided>,
    seeds: Option<Tensor>,
}

impl Operands {
    pub(super) fn new(op: &Attention, inputs: AttentionInputs<&Tensor>) -> Result<Self> {
        let longest = op.lengths.as_ref().map_or(inputs.keys.shape()[1], |[_, keys]| keys.longest());
        let for_each_key = |bias: &Tensor| match bias.shape()[3] {
            1 => Strided::new(&bias.broadcast_to(bias.meta().shape.with(3, longest))?),
            _ => Strided::new(bias),
        };
        Ok(Self {
            queries: Strided::new(inputs.queries)?,
            keys: Strided::new(inputs.keys)?,
            values: Strided::new(inputs.values)?,
            bias: inputs.bias.map(for_each_key).transpose()?,
            seeds: inputs.seeds.map(Tensor::contiguous).transpose()?,
        })
    }

    pub(super) fn problem<'a>(&'a self, op: &'a Attention) -> Result<Problem<'a>> {
        let (queries, values) = (self.queries.tensor.shape(), self.values.tensor.shape());
        let steps = op.sequences(queries[1], values[1]);
        let sequences_of = |batch: usize| {
            steps.iter().map(move |(queries, keys)| Sequence {
                batch,
                first_query: queries.start,
                first_key: keys.start,
                queries: queries.len(),
                keys: keys.len(),
            })
        };
        Ok(Problem {
            op,
            sequences: (0..queries[0]).flat_map(sequences_of).collect(),
            time: queries[1],
            heads: queries[2],
            group: queries[2] / values[2],
            width: queries[3],
            value_width: values[3],
            queries: self.queries.view()?,
            keys: self.keys.view()?,
            values: self.values.view()?,
            bias: self.bias.as_ref().map(Strided::view).transpose()?,
            seeds: self.seeds.as_ref().map(Tensor::as_slice).transpose()?,
        })
    }
}

/// Where a sequence lies, and how many queries and keys it has.
#[derive(Clone, Copy)]
pub(super) struct Sequence {
    pub(super) batch: usize,
    pub(super) first_query: usize,
    pub(super) first_key: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
}

pub(super) struct Problem<'a> {
    pub(super) op: &'a Attention,
    pub(super) sequences: Vec<Sequence>,
    time: usize,
    pub(super) heads: usize,
    /// How many heads share one head of keys and values.
    pub(super) group: usize,
    pub(super) width: usize,
    pub(super) value_width: usize,
    queries: View<'a>,
    keys: View<'a>,
    values: View<'a>,
    bias: Option<View<'a>>,
    seeds: Option<&'a [u32]>,
}

impl<'a> Problem<'a> {
    #[inline(always)]
    pub(super) fn head(&self, sequence: Sequence, head: usize) -> Head<'_> {
        let first_key = [sequence.batch, sequence.first_key, head / self.group];
        Head {
            problem: self,
            sequence,
            number: head,
            queries: self.queries.rows([sequence.batch, sequence.first_query, head], 1),
            keys: self.keys.rows(first_key, 1),
            values: self.values.rows(first_key, 1),
            bias: self.bias.map(|bias| bias.rows([sequence.batch, head, 0], 2)),
        }
    }

    /// Asks for some heads of a sequence a step at a time, which is the order that they usually have in memory.
    pub(super) fn prefetch(&self, sequence: Sequence, heads: Range<usize>) {
        let key_heads = heads.start / self.group..heads.end.div_ceil(self.group);
        let heads_at = |view: &View<'a>, step: usize| view.rows([sequence.batch, step, 0], 2);
        for step in sequence.first_query..sequence.first_query + sequence.queries {
            heads_at(&self.queries, step).prefetch(heads.clone(), self.width);
        }
        for step in sequence.first_key..sequence.first_key + sequence.keys {
            heads_at(&self.keys, step).prefetch(key_heads.clone(), self.width);
            heads_at(&self.values, step).prefetch(key_heads.clone(), self.value_width);
        }
    }

    /// How many heads of this size are worth a task.
    pub(super) fn heads_per_task(&self, queries: usize, keys: usize) -> usize {
        // Reading a key costs as much as using it for several queries.
        let products = queries.max(8).saturating_mul(keys).saturating_mul(self.width + self.value_width);
        rows_per_task(products / 16)
    }
}

/// One head of one sequence. Its queries and keys are numbered from 0.
pub(super) struct Head<'a> {
    pub(super) problem: &'a Problem<'a>,
    pub(super) sequence: Sequence,
    pub(super) number: usize,
    pub(super) queries: Rows<'a>,
    pub(super) keys: Rows<'a>,
    pub(super) values: Rows<'a>,
    /// A row for each query.
    pub(super) bias: Option<Rows<'a>>,
}

impl Head<'_> {
    /// The keys that any of `queries` sees.
    #[inline(always)]
    pub(super) fn keys_seen_by(&self, queries: Range<usize>) -> Range<usize> {
        let (op, sequence) = (self.problem.op, self.sequence);
        reach(queries, sequence.queries, sequence.keys, [op.before, op.after])
    }

    /// The queries that see `key`.
    #[inline(always)]
    pub(super) fn queries_that_see(&self, key: usize) -> Range<usize> {
        let (op, sequence) = (self.problem.op, self.sequence);
        reach(key..key + 1, sequence.keys, sequence.queries, [op.after, op.before])
    }

    /// Asks for some keys and their values.
    #[inline(always)]
    pub(super) fn prefetch(&self, keys: Range<usize>) {
        let keys = keys.start..keys.end.min(self.sequence.keys);
        self.keys.prefetch(keys.clone(), self.problem.width);
        self.values.prefetch(keys, self.problem.value_width);
    }

    /// The seed of a query's dropout, if there is any.
    #[inline(always)]
    pub(super) fn seed(&self, query: usize) -> Option<u32> {
        let step = self.sequence.batch * self.problem.time + self.sequence.first_query + query;
        self.problem.seeds.map(|seeds| seeds[step * self.problem.heads + self.number])
    }
}

/// The steps of an axis of `to` steps that lie within `before` and `after` of `steps`, which are of an axis of `from`
/// steps. The two axes end together.
#[inline(always)]
fn reach(steps: Range<usize>, from: usize, to: usize, [before, after]: [Option<usize>; 2]) -> Range<usize> {
    let start = before.map_or(0, |before| (steps.start + to).saturating_sub(from).saturating_sub(before));
    let end = after.map_or(to, |after| (steps.end + to).saturating_add(after).saturating_sub(from).min(to));
    start..end.max(start)
}
