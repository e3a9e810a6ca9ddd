//! Running a plan over tensors, tile by tile.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use sinew_ops_core::extend::Primitive;
use sinew_ops_core::internal::Stored;
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::{DType, Element, Error, Result, Scalar, Tensor, with_dtype};
use smallvec::SmallVec;

use super::loops::Spans;
use super::plan::Plan;
use crate::toolkit::strided::{Runs, copy_run, reorder};
use crate::toolkit::{for_each_index, rows_per_task};
use crate::vectorize;

/// The registers of a tile should fit in the first-level cache, beside what streams through it.
const REGISTER_BYTES: usize = 24 << 10;
/// A tile's length is a multiple of this, so that registers of any dtype start on a cache line.
const TILE_UNIT: usize = 64;

/// Elements that follow each other in writable memory.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Target {
    first: *mut u8,
    element_size: usize,
}

// SAFETY: a target is only an address. Those who run with it promise that threads write different parts.
unsafe impl Sync for Target {}

impl Target {
    /// The memory of a tensor from its first element on, unless something shares it.
    #[inline]
    pub(super) fn of(tensor: &mut Tensor) -> Option<Self> {
        let (layout, dtype) = (&tensor.stored().ok()?.layout, tensor.dtype());
        let span = layout.offset..layout.end(tensor.shape());
        Some(Self { first: tensor.memory_mut()?.host_mut()?.address(dtype, span)?, element_size: dtype.size() })
    }

    pub(in crate::kernels) fn from_slice<T: Element>(elements: &mut [T]) -> Self {
        Self { first: elements.as_mut_ptr().cast(), element_size: size_of::<T>() }
    }

    #[inline]
    pub(in crate::kernels) fn skip(self, count: usize) -> Self {
        Self { first: self.first.wrapping_add(count * self.element_size), ..self }
    }

    #[inline]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn prefetch(self, count: usize) {
        #[cfg(target_arch = "x86_64")]
        for offset in (0..count * self.element_size).step_by(size_of::<CacheLine>()) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch never faults, and x86-64 includes SSE.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.first.wrapping_add(offset).cast()) };
        }
    }
}

/// Where an input's elements come from. The addresses come with the size of an element.
enum Source {
    /// The elements lie in the order of the walk, and are read in place.
    Dense(*const u8, usize),
    /// The elements are copied into a register for each tile.
    Copied(*const u8, usize, Box<Runs<1>>),
    Scalar(Scalar, DType),
}

/// How a broadcast source, such as a bias, repeats: with a `period`, throughout each `stretch` of the walk.
#[derive(Clone, Copy)]
struct Cycle {
    period: usize,
    stretch: usize,
}

impl Cycle {
    /// Whether `positions` have the same elements as those from an `earlier` one on.
    #[inline]
    fn repeats(self, earlier: usize, positions: Range<usize>) -> bool {
        (positions.start - earlier).is_multiple_of(self.period)
            && earlier / self.stretch == (positions.end - 1) / self.stretch
    }
}

/// A program bound to its inputs.
pub(in crate::kernels) struct Runner<'a> {
    plan: &'a Plan,
    sources: SmallVec<[Source; 4]>,
    /// The plan's registers, and one for each source that isn't dense.
    registers: usize,
    len: usize,
    inputs: PhantomData<&'a Tensor>,
}

// SAFETY: the sources are borrowed, immutable tensors, or targets, of which each thread reads only the part it writes.
unsafe impl Sync for Runner<'_> {}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct CacheLine(#[expect(dead_code, reason = "it is read as elements")] [u8; 64]);

thread_local! {
    static REGISTERS: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) };
}

impl<'a> Runner<'a> {
    /// The program's tensors are those being `updated` in place, then `inputs`. It walks `shape` with its axes in
    /// `order`, or else in row-major order.
    #[inline]
    pub(in crate::kernels) fn new(
        op: &'a Map,
        updated: &[Target],
        inputs: &[&'a Tensor],
        shape: &[usize],
        order: Option<&[usize]>,
    ) -> Result<Self> {
        let missing = || Error::unsupported(op.name(), "kernel for these dtypes on cpu");
        let (plan, len) = (Plan::of(op.program()).ok_or_else(missing)?, shape.iter().product());
        let mut runner = Self { plan, sources: SmallVec::new(), registers: plan.registers, len, inputs: PhantomData };
        let (mut updated, mut inputs) = (updated.iter().enumerate(), inputs.iter());
        for (position, (scalar, &dtype)) in op.scalars().zip(op.program().inputs()).enumerate() {
            let source = if let Some(value) = scalar {
                Source::Scalar(value, dtype)
            } else if let Some((output, target)) = updated.next() {
                match output == position && plan.may_overwrite[output] {
                    true => Source::Dense(target.first, dtype.size()),
                    false => Source::Copied(target.first, dtype.size(), Box::new(Runs::new(&[len], [&[1]]))),
                }
            } else {
                Source::of(inputs.next().ok_or_else(missing)?, shape, len, order)?
            };
            runner.registers += usize::from(!matches!(source, Source::Dense(..)));
            runner.sources.push(source);
        }
        Ok(runner)
    }

    /// Computes every element, in parallel.
    ///
    /// # Safety
    /// As in `run`.
    #[inline]
    pub(super) unsafe fn run_all(&self, targets: &[Target]) {
        let chunk = rows_per_task(self.plan.cost.div_ceil(4)).next_multiple_of(1024).max(4096);
        for_each_index(self.len.div_ceil(chunk), |index| {
            let start = index * chunk;
            // SAFETY: the caller's promise; tasks have separate ranges.
            unsafe {
                self.run(start..self.len.min(start + chunk), |output| targets[output].skip(start), targets.len())
            };
        });
    }

    /// Computes a range of positions of the walk.
    ///
    /// # Safety
    /// The range lies in the walk. For each of the program's `outputs`, `target` gives room for the range in that
    /// output's dtype, which nothing else uses meanwhile. It overlaps no input but the one that it updates.
    #[inline]
    pub(in crate::kernels) unsafe fn run(&self, range: Range<usize>, target: impl Fn(usize) -> Target, outputs: usize) {
        let mut slots = SmallVec::<[Target; 16]>::new();
        let blank = Target { first: std::ptr::dangling_mut(), element_size: 0 };
        self.sources.iter().for_each(|source| {
            slots.push(match *source {
                Source::Dense(first, element_size) => {
                    Target { first: first.cast_mut(), element_size }.skip(range.start)
                }
                _ => blank,
            })
        });
        (0..outputs).for_each(|output| slots.push(target(output)));
        // SAFETY: the caller's promise.
        unsafe {
            if self.registers == 0 {
                self.execute(&slots, range.len(), false)
            } else {
                self.run_tiles(range, &mut slots)
            }
        }
    }

    unsafe fn run_tiles(&self, range: Range<usize>, slots: &mut SmallVec<[Target; 16]>) {
        let fitting = (REGISTER_BYTES / (self.registers * self.plan.element_size)).clamp(256, 1024);
        // With tiles of whole periods, a broadcast source is staged once for many.
        let period = self.sources.iter().find_map(Source::cycle).map(|cycle| cycle.period);
        let unit = period.filter(|&period| period <= fitting).unwrap_or(TILE_UNIT);
        let tile = (fitting / unit * unit).min(range.len());
        let register_lines = tile.div_ceil(TILE_UNIT) * self.plan.element_size;
        let mut memory = REGISTERS.take();
        if memory.len() < self.registers * register_lines {
            memory.resize(self.registers * register_lines, CacheLine([0; 64]));
        }
        // Registers have element size 0 here, so that they stay put while tensors advance.
        let base = memory.as_mut_ptr();
        let mut registers =
            (0..).map(|index| Target { first: base.wrapping_add(index * register_lines).cast(), element_size: 0 });
        slots.extend(registers.by_ref().take(self.plan.registers));
        let slots = &mut slots[..];
        // SAFETY: each register has room for a tile of the widest dtype, and a source's runs stay in its memory.
        // The caller vouches for the targets.
        unsafe {
            self.plan.constants.iter().for_each(|&(slot, value, dtype)| fill(slots[slot].first, tile, value, dtype));
            let staged = slots.iter_mut().zip(&self.sources).filter(|(_, source)| !matches!(source, Source::Dense(..)));
            for ((slot, source), register) in staged.zip(registers) {
                *slot = register;
                if let Source::Scalar(value, dtype) = *source {
                    fill(register.first, tile, value, dtype);
                }
            }
            for start in range.clone().step_by(tile) {
                let positions = start..range.end.min(start + tile);
                let is_staged = |cycle: Cycle| start > range.start && cycle.repeats(start - tile, positions.clone());
                for (source, slot) in self.sources.iter().zip(&*slots) {
                    if !source.cycle().is_some_and(is_staged) {
                        source.stage(positions.clone(), slot.first);
                    }
                }
                self.execute(slots, positions.len(), range.end - positions.end >= tile);
                slots.iter_mut().for_each(|slot| *slot = slot.skip(tile));
            }
        }
        REGISTERS.set(memory);
    }

    /// If `more` tiles follow, the inputs of the next are asked for between the steps. Otherwise memory would stand
    /// idle during every step that reads only registers.
    #[inline]
    unsafe fn execute(&self, slots: &[Target], len: usize, more: bool) {
        let mut streams =
            slots[..if more { self.sources.len() } else { 0 }].iter().filter(|slot| slot.element_size > 0);
        for instruction in &self.plan.instructions {
            if let Some(stream) = streams.next() {
                stream.skip(len).prefetch(len);
            }
            let operands = instruction.operands.map(|slot| slots[slot].first.cast_const());
            // SAFETY: the plan chose the kernel for the dtypes of these slots, each of which has `len` elements.
            unsafe { (instruction.kernel)(&Spans { operands, result: slots[instruction.result].first, len }) };
        }
    }
}

impl Source {
    #[inline]
    fn of(tensor: &Tensor, shape: &[usize], len: usize, order: Option<&[usize]>) -> Result<Self> {
        let (Stored { storage, layout }, size) = (tensor.stored()?, tensor.dtype().size());
        let span = layout.offset..layout.end(tensor.shape());
        let first = storage.memory().host().and_then(|all| all.address(tensor.dtype(), span));
        let first = first.ok_or_else(|| Error::invalid("cpu: a tensor is not in host memory"))?;
        if order.is_none() && tensor.len() == len && layout.is_row_major(tensor.shape()) {
            return Ok(Self::Dense(first, size));
        }
        let strides = layout.broadcast(tensor.shape(), shape).strides;
        let runs = match order {
            Some(order) => Runs::new(&reorder(shape, order), [&reorder(&strides, order)]),
            None => Runs::new(shape, [&strides]),
        };
        Ok(match runs.axes[..] {
            [(_, [1])] => Self::Dense(first, size),
            [(_, [0])] => {
                Self::Scalar(with_dtype!(tensor.dtype(), T => tensor.as_strided::<T>()?.0[0].into()), tensor.dtype())
            }
            _ => Self::Copied(first, size, Box::new(runs)),
        })
    }

    #[inline]
    fn cycle(&self) -> Option<Cycle> {
        let Self::Copied(_, _, runs) = self else { return None };
        let [(period, _), (count, [0]), ..] = runs.axes[..] else { return None };
        Some(Cycle { period, stretch: count * period })
    }

    /// Copies some positions of the walk into a register, if this source needs that.
    unsafe fn stage(&self, positions: Range<usize>, register: *mut u8) {
        let Self::Copied(first, size, ref runs) = *self else { return };
        // SAFETY: the register has room for the positions, and any bytes are a valid unsigned integer.
        unsafe {
            match size {
                1 => stage::<u8>(first, runs, positions, register),
                2 => stage::<u16>(first, runs, positions, register),
                4 => vectorize!(_ => stage::<u32>(first, runs, positions, register)),
                _ => stage::<u64>(first, runs, positions, register),
            }
        }
    }
}

/// Writes `tensor`, broadcast to `shape`, in row-major order.
///
/// # Safety
/// The tensor broadcasts to `shape`, and `register` is aligned and has room for the result.
#[inline(never)]
pub(super) unsafe fn gather(tensor: &Tensor, shape: &[usize], register: *mut u8) -> Result<()> {
    let len = shape.iter().product();
    // SAFETY: the caller's promise. A dense source has `len` elements.
    unsafe {
        match Source::of(tensor, shape, len, None)? {
            Source::Dense(first, size) => first.copy_to_nonoverlapping(register, len * size),
            Source::Scalar(value, dtype) => fill(register, len, value, dtype),
            copied => copied.stage(0..len, register),
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn stage<T: Copy>(first: *const u8, runs: &Runs<1>, positions: Range<usize>, register: *mut u8) {
    let ([step], mut to) = (runs.steps(), register.cast::<T>());
    runs.for_each(
        positions,
        #[inline(always)]
        // SAFETY: a run lies in its source. Only the run is borrowed, as other threads may be updating the rest.
        |[offset], len| unsafe {
            let from = slice::from_raw_parts(first.cast::<T>().add(offset), (len - 1) * step + 1);
            copy_run(from, step, slice::from_raw_parts_mut(to, len));
            to = to.add(len);
        },
    );
}

/// # Safety
/// `register` is aligned, and has room for `len` elements of `dtype`.
pub(super) unsafe fn fill(register: *mut u8, len: usize, value: Scalar, dtype: DType) {
    #[inline(always)]
    unsafe fn repeat<T: Copy>(first: *mut T, len: usize, value: T) {
        // SAFETY: as in `fill`.
        (0..len).for_each(|at| unsafe { first.add(at).write(value) });
    }
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::F32 => vectorize!(_ => repeat(register.cast(), len, f32::from_scalar(value))),
            _ => with_dtype!(dtype, T => repeat(register.cast(), len, T::from_scalar(value))),
        }
    }
}
