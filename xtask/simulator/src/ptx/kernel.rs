//! A kernel, ready to run: its calls are inlined and each instruction is a closure.

use std::sync::Arc;

use crate::machine::{Machine, Mask, Row};
use crate::status::Outcome;

/// A row of the warp's registers or, with the top bit set, of the kernel's constants.
#[derive(Clone, Copy)]
pub(crate) struct Register(pub(crate) u32);

impl Register {
    pub(crate) const CARRY: Self = Self(0);
    /// Takes the results that nobody wants.
    pub(crate) const SINK: Self = Self(1);
    pub(crate) const CONSTANT: u32 = 1 << 31;
}

/// Does an instruction's work in the given lanes.
pub(crate) type Step = Box<dyn Fn(&mut Machine, Mask) -> Outcome + Send + Sync>;

pub(crate) enum Action {
    Run(Step),
    /// Jumps to a label.
    Branch(usize),
    Exit,
    /// Waits for the lanes that `members` names. Without a step, they may be waiting at another such instruction.
    Converge {
        members: Register,
        step: Option<Step>,
    },
    /// Waits for the block, and counts the threads in which `vote` holds.
    Barrier {
        vote: Option<Register>,
    },
}

pub(crate) struct Operation {
    /// A predicate, and what to flip its mask with.
    pub(crate) guard: Option<(Register, Mask)>,
    pub(crate) action: Action,
    pub(crate) line: u32,
}

/// One variable of a window.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) address: u64,
    /// `None` if the launch decides.
    pub(crate) len: Option<usize>,
    /// Where its bytes are in the window's storage.
    pub(crate) start: usize,
}

/// The variables of the shared, local or parameter space. Their addresses are far apart, so that an overrun of one
/// never lands in the next.
#[derive(Default)]
pub(crate) struct Window {
    pub(crate) regions: Vec<Region>,
    pub(crate) size: usize,
}

impl Window {
    const SHIFT: u32 = 21;

    /// Returns the variable's address, which is aligned no better than it asks.
    pub(super) fn add(&mut self, len: Option<usize>, align: usize) -> u64 {
        let address = ((self.regions.len() << Self::SHIFT) + (1 << (Self::SHIFT - 1)) + align) as u64;
        let start = self.size.next_multiple_of(align);
        self.regions.push(Region { address, len, start });
        self.size = start + len.unwrap_or(0);
        address
    }

    pub(crate) fn region(&self, address: u64) -> Option<Region> {
        self.regions.get((address >> Self::SHIFT) as usize).copied()
    }
}

#[derive(Default)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) operations: Vec<Operation>,
    /// The operation that each label stands before.
    pub(crate) labels: Vec<usize>,
    pub(crate) constants: Vec<Row>,
    pub(crate) registers: usize,
    pub(crate) parameters: Window,
    pub(crate) shared: Window,
    pub(crate) local: Window,
    pub(crate) max_threads: u64,
    /// The module's PTX, for quoting in faults.
    pub(crate) text: Arc<str>,
}

pub(crate) fn quote(text: &str, line: u32) -> String {
    let words: Vec<_> = text.lines().nth(line as usize).unwrap_or("").split_whitespace().collect();
    format!("PTX line {}: `{}`", line + 1, words.join(" "))
}

impl Kernel {
    pub(crate) fn quote(&self, operation: usize) -> String {
        quote(&self.text, self.operations[operation].line)
    }
}
