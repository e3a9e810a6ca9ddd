//! One instruction's modifiers and operands, as the code that gives it meaning asks for them.

use super::builder::{Builder, Symbol};
use super::syntax::Instruction;
use super::{Action, Operand, Parsed, Region, Register, Space, Type};
use crate::machine::{LANES, Machine, Mask, Row, lanes};
use crate::simd::vectorised;
use crate::status::Outcome;

/// An address operand.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) space: Space,
    pub(crate) base: Register,
    pub(crate) offset: u64,
}

pub(crate) struct Decoder<'a, 'b> {
    builder: &'b mut Builder<'a>,
    pub(crate) name: &'a str,
    /// Those not yet understood. One that is left at the end is an error.
    modifiers: Vec<&'a str>,
    pub(crate) operands: &'a [Operand<'a>],
}

impl<'a, 'b> Decoder<'a, 'b> {
    pub(super) fn decode(builder: &'b mut Builder<'a>, instruction: &'a Instruction<'a>) -> Parsed {
        let mut parts = instruction.opcode.split('.');
        let name = parts.next().unwrap_or_default();
        let mut decoder = Self { builder, name, modifiers: parts.collect(), operands: &instruction.operands };
        crate::instructions::decode(&mut decoder)?;
        decoder.modifiers.first().map_or(Ok(()), |modifier| Err(format!("unknown modifier `.{modifier}`")))
    }

    pub(crate) fn unknown<T>(&self) -> Parsed<T> {
        Err("unknown instruction".into())
    }

    /// Takes the first modifier that `meaning` understands.
    pub(crate) fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|modifier| meaning(modifier).is_some())?;
        meaning(self.modifiers.remove(index))
    }

    pub(crate) fn choice(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|modifier| names.contains(&modifier).then_some(modifier))
    }

    pub(crate) fn flag(&mut self, name: &str) -> bool {
        self.choice(&[name]).is_some()
    }

    /// Drops hints that cannot change a result here.
    pub(crate) fn ignore(&mut self, is_hint: impl Fn(&str) -> bool) {
        self.modifiers.retain(|modifier| !is_hint(modifier));
    }

    pub(crate) fn ty(&mut self) -> Parsed<Type> {
        self.take(Type::named).ok_or_else(|| "unknown type".into())
    }

    pub(crate) fn operand(&self, index: usize) -> Parsed<&'a Operand<'a>> {
        self.operands.get(index).ok_or_else(|| "too few operands".into())
    }

    pub(crate) fn constant(&mut self, value: u64) -> Register {
        self.builder.constant(value)
    }

    /// A register that lasts for this instruction.
    pub(crate) fn temporary(&mut self) -> Register {
        self.builder.registers(1)
    }

    fn value(&mut self, operand: &Operand) -> Parsed<Register> {
        match *operand {
            Operand::Number(value) => Ok(self.constant(value)),
            Operand::Name(name, offset) => match self.builder.resolve(name)? {
                Symbol::Register(register) if offset == 0 => Ok(register),
                Symbol::Variable(_, address) => Ok(self.constant(address.wrapping_add(offset))),
                _ => Err(format!("`{name}` is not a value")),
            },
            Operand::Not(name) => {
                let (negated, predicate) = (self.temporary(), self.builder.register(name)?);
                self.compute(negated, [predicate], |[x]| !x);
                Ok(negated)
            }
            _ => Err("expected a single value".into()),
        }
    }

    pub(crate) fn source(&mut self, index: usize) -> Parsed<Register> {
        self.value(self.operand(index)?)
    }

    /// All the operands after the first.
    pub(crate) fn sources<const N: usize>(&mut self) -> Parsed<[Register; N]> {
        let sources: Vec<_> = (1..self.operands.len()).map(|index| self.source(index)).collect::<Parsed<_>>()?;
        sources.try_into().map_err(|_| format!("expected {} operands", N + 1))
    }

    /// The elements of an operand that may be a list.
    pub(crate) fn vector(&mut self, index: usize) -> Parsed<Vec<Register>> {
        match self.operand(index)? {
            Operand::List(elements) => elements.iter().map(|element| self.value(element)).collect(),
            single => Ok(vec![self.value(single)?]),
        }
    }

    pub(crate) fn targets(&mut self) -> Parsed<Vec<Register>> {
        let targets = self.vector(0)?;
        let writable = !targets.is_empty() && targets.iter().all(|target| target.0 < Register::CONSTANT);
        if writable { Ok(targets) } else { Err("the result needs a register".into()) }
    }

    pub(crate) fn target(&mut self) -> Parsed<Register> {
        if let [target] = self.targets()?[..] { Ok(target) } else { Err("expected one result".into()) }
    }

    pub(crate) fn location(&mut self, index: usize, space: Space) -> Parsed<Location> {
        let Operand::Address(address) = self.operand(index)? else { return Err("expected an address".into()) };
        let Operand::Name(name, offset) = **address else {
            return Ok(Location { space, base: self.value(address)?, offset: 0 });
        };
        match self.builder.resolve(name)? {
            Symbol::Variable(space, address) => Ok(Location { space, base: self.constant(address), offset }),
            _ => Ok(Location { space, base: self.builder.register(name)?, offset }),
        }
    }

    /// The kernel parameter that `location` names outright.
    pub(crate) fn parameter(&self, location: Location) -> Option<Region> {
        let kernel = &self.builder.kernel;
        let address = kernel.constants.get((location.base.0 ^ Register::CONSTANT) as usize)?[0];
        kernel.parameters.region(address).filter(|region| location.space == Space::Param && region.address == address)
    }

    pub(crate) fn push(&mut self, action: Action) {
        self.builder.push(action);
    }

    pub(crate) fn run(&mut self, step: impl Fn(&mut Machine, Mask) -> Outcome + Send + Sync + 'static) {
        self.push(Action::Run(Box::new(step)));
    }

    /// Adds a step that computes all lanes at once, and keeps the active ones.
    pub(crate) fn compute<const N: usize>(&mut self, target: Register, sources: [Register; N], f: impl Formula<N>) {
        self.run(move |machine, mask| {
            vectorised(
                #[inline(always)]
                || {
                    let mut rows = [&Row::ZERO; N];
                    for (row, source) in rows.iter_mut().zip(sources) {
                        *row = machine.read(source);
                    }
                    let mut result = Row::ZERO;
                    for lane in 0..LANES {
                        let mut arguments = [0; N];
                        for (argument, row) in arguments.iter_mut().zip(rows) {
                            *argument = row[lane];
                        }
                        result[lane] = f(arguments);
                    }
                    machine.write(target, mask, &result);
                },
            );
            Ok(())
        });
    }

    /// The whole instruction is `f` of its sources, and `f` can be vectorised.
    pub(crate) fn map<const N: usize>(&mut self, f: impl Formula<N>) -> Parsed {
        let (target, sources) = (self.target()?, self.sources()?);
        self.compute(target, sources, f);
        Ok(())
    }

    /// The whole instruction is `f` of its sources, worked out in each active lane in turn.
    pub(crate) fn each<const N: usize>(&mut self, f: impl Formula<N>) -> Parsed {
        let (target, sources) = (self.target()?, self.sources::<N>()?);
        self.run(move |machine, mask| {
            let (rows, mut result) = (sources.map(|source| machine.read(source)), Row::ZERO);
            for lane in lanes(mask) {
                result[lane] = f(rows.map(|row| row[lane]));
            }
            machine.write(target, mask, &result);
            Ok(())
        });
        Ok(())
    }
}

/// One lane's result, from its `N` sources.
pub(crate) trait Formula<const N: usize>: Fn([u64; N]) -> u64 + Send + Sync + 'static {}

impl<const N: usize, F: Fn([u64; N]) -> u64 + Send + Sync + 'static> Formula<N> for F {}
