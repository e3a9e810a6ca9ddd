//! PTX as it is written.

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Space {
    Generic,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Param,
            _ => return None,
        })
    }

    /// What makes an address in this space generic.
    pub(crate) fn base(self) -> u64 {
        match self {
            Self::Generic | Self::Global | Self::Const => 0,
            Self::Shared => 1 << 52,
            Self::Local => 2 << 52,
            Self::Param => 3 << 52,
        }
    }

    pub(crate) fn of_generic(address: u64) -> Self {
        let windows = [Self::Shared, Self::Local, Self::Param];
        windows.into_iter().find(|space| space.base() >> 52 == address >> 52).unwrap_or(Self::Global)
    }
}

pub(crate) enum Operand<'a> {
    Number(u64),
    /// A register, label or variable, and an offset from it.
    Name(&'a str, u64),
    Not(&'a str),
    Address(Box<Operand<'a>>),
    /// `{a, b}`, `(a, b)` or `a|b`.
    List(Vec<Operand<'a>>),
}

pub(super) struct Variable<'a> {
    pub(super) space: Space,
    pub(super) name: &'a str,
    pub(super) align: usize,
    pub(super) element_size: usize,
    /// `None` for `name[]`, which is dynamic shared memory.
    pub(super) size: Option<usize>,
    pub(super) values: Vec<Operand<'a>>,
}

pub(super) struct Instruction<'a> {
    pub(super) guard: Option<Operand<'a>>,
    pub(super) opcode: &'a str,
    pub(super) operands: Vec<Operand<'a>>,
    pub(super) line: u32,
}

pub(super) enum Statement<'a> {
    /// `name`, or `name<count>`.
    Registers(&'a str, Option<u32>),
    Variable(Variable<'a>),
    Label(&'a str),
    Instruction(Instruction<'a>),
    Block(Vec<Statement<'a>>),
}

pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) is_kernel: bool,
    pub(super) results: Vec<Variable<'a>>,
    pub(super) parameters: Vec<Variable<'a>>,
    pub(super) max_threads: Option<u64>,
    pub(super) body: Vec<Statement<'a>>,
}

#[derive(Default)]
pub(super) struct Source<'a> {
    pub(super) variables: Vec<Variable<'a>>,
    pub(super) functions: Vec<Function<'a>>,
}
