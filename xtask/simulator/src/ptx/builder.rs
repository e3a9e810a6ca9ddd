//! Walks a kernel's statements: resolves names, lays out variables and inlines calls.

use std::collections::HashMap;
use std::sync::Arc;

use super::kernel::{Operation, quote};
use super::syntax::{Function, Instruction, Source, Statement, Variable};
use super::{Action, Decoder, Kernel, Operand, Parsed, Register, Space};
use crate::machine::{LANES, MAX_PARAMETER_BYTES, MAX_STATIC_SHARED, MAX_THREADS, Mask, Row};
use crate::status::{LAUNCH_FAILED, fault};

const DEEPEST_CALL: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Symbol {
    Register(Register),
    /// The first and the count of `name<count>`.
    Registers(u32, u32),
    Label(usize),
    Variable(Space, u64),
}

type Scope<'a> = Vec<(&'a str, Symbol)>;

pub(super) struct Builder<'a> {
    source: &'a Source<'a>,
    globals: &'a HashMap<String, u64>,
    pub(super) kernel: Kernel,
    /// The names in scope, innermost last. Labels are apart because they are many.
    names: Scope<'a>,
    labels: Vec<HashMap<&'a str, usize>>,
    /// Shared variables by name. All dynamic ones are the same memory, and go by the empty name.
    shared: HashMap<&'a str, u64>,
    constants: HashMap<u64, Register>,
    next_register: u32,
    /// The label that ends each call being inlined.
    returns: Vec<usize>,
    guard: Option<(Register, Mask)>,
    line: u32,
}

impl<'a> Builder<'a> {
    pub(super) fn build(
        source: &'a Source<'a>,
        globals: &'a HashMap<String, u64>,
        function: &'a Function<'a>,
        text: Arc<str>,
    ) -> Parsed<Kernel> {
        let max_threads = function.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        let mut builder = Self {
            source,
            globals,
            kernel: Kernel { name: function.name.into(), max_threads, text, ..Kernel::default() },
            names: Vec::new(),
            labels: Vec::new(),
            shared: HashMap::new(),
            constants: HashMap::new(),
            next_register: 0,
            returns: Vec::new(),
            guard: None,
            line: 0,
        };
        builder.registers(Register::SINK.0 + 1);
        builder.names.push(("_", Symbol::Register(Register::SINK)));
        for parameter in &function.parameters {
            let address = builder.kernel.parameters.add(parameter.size, parameter.align);
            builder.names.push((parameter.name, Symbol::Variable(Space::Param, address)));
        }
        builder.block(&function.body).map_err(|error| format!("{error}, in {}", builder.quote()))?;
        builder.push(Action::Exit);
        let kernel = builder.kernel;
        match (kernel.shared.size, kernel.parameters.size) {
            (bytes, _) if bytes > MAX_STATIC_SHARED => Err(format!("{bytes} bytes of static shared memory")),
            (_, bytes) if bytes > MAX_PARAMETER_BYTES => Err(format!("{bytes} bytes of parameters")),
            _ => Ok(kernel),
        }
    }

    fn quote(&self) -> String {
        quote(&self.kernel.text, self.line)
    }

    pub(super) fn push(&mut self, action: Action) {
        self.kernel.operations.push(Operation { guard: self.guard, action, line: self.line });
    }

    /// Takes `count` registers until the scope ends, and returns the first.
    pub(super) fn registers(&mut self, count: u32) -> Register {
        self.next_register += count;
        self.kernel.registers = self.kernel.registers.max(self.next_register as usize);
        Register(self.next_register - count)
    }

    pub(super) fn constant(&mut self, value: u64) -> Register {
        *self.constants.entry(value).or_insert_with(|| {
            self.kernel.constants.push(Row([value; LANES]));
            Register(Register::CONSTANT | (self.kernel.constants.len() as u32 - 1))
        })
    }

    fn new_label(&mut self) -> usize {
        self.kernel.labels.push(0);
        self.kernel.labels.len() - 1
    }

    pub(super) fn resolve(&mut self, name: &str) -> Parsed<Symbol> {
        let (stem, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let index = digits.parse().unwrap_or(u32::MAX);
        let in_scope = self.names.iter().rev().find_map(|&(declared, symbol)| match symbol {
            Symbol::Registers(first, count) => {
                (declared == stem && index < count).then(|| Symbol::Register(Register(first + index)))
            }
            _ => (declared == name).then_some(symbol),
        });
        let label = || self.labels.iter().rev().find_map(|labels| labels.get(name)).map(|&label| Symbol::Label(label));
        let global = || self.globals.get(name).map(|&address| Symbol::Variable(Space::Global, address));
        if let Some(symbol) = in_scope.or_else(label).or_else(global) {
            return Ok(symbol);
        }
        let variable = self.source.variables.iter().find(|variable| variable.name == name);
        self.declare(variable.ok_or_else(|| format!("unknown name `{name}`"))?)
    }

    fn declare(&mut self, variable: &'a Variable<'a>) -> Parsed<Symbol> {
        let Variable { name, size, align, .. } = *variable;
        match variable.space {
            Space::Shared => {
                let entry = self.shared.entry(if size.is_some() { name } else { "" });
                Ok(Symbol::Variable(Space::Shared, *entry.or_insert_with(|| self.kernel.shared.add(size, align))))
            }
            // A call's arguments belong to the thread, as its locals do.
            Space::Local | Space::Param => Ok(Symbol::Variable(Space::Local, self.kernel.local.add(size, align))),
            _ => Err(format!("`{name}` must be declared outside the function")),
        }
    }

    fn block(&mut self, statements: &'a [Statement<'a>]) -> Parsed {
        let outer = (self.names.len(), self.next_register);
        let mut labels = HashMap::new();
        for statement in statements {
            if let Statement::Label(name) = *statement {
                labels.insert(name, self.new_label());
            }
        }
        self.labels.push(labels);
        for statement in statements {
            self.statement(statement)?;
        }
        self.labels.pop();
        self.names.truncate(outer.0);
        self.next_register = outer.1;
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Parsed {
        match statement {
            Statement::Registers(name, count) => {
                let first = self.registers(count.unwrap_or(1));
                let symbol = count.map_or(Symbol::Register(first), |count| Symbol::Registers(first.0, count));
                self.names.push((name, symbol));
            }
            Statement::Variable(variable) => {
                let symbol = self.declare(variable)?;
                self.names.push((variable.name, symbol));
            }
            Statement::Label(name) => {
                let label = self.label(name)?;
                self.kernel.labels[label] = self.kernel.operations.len();
            }
            Statement::Block(statements) => self.block(statements)?,
            Statement::Instruction(instruction) => {
                let temporaries = self.next_register;
                self.instruction(instruction)?;
                (self.guard, self.next_register) = (None, temporaries);
            }
        }
        Ok(())
    }

    fn label(&mut self, name: &str) -> Parsed<usize> {
        match self.resolve(name)? {
            Symbol::Label(label) => Ok(label),
            _ => Err(format!("`{name}` is not a label")),
        }
    }

    pub(super) fn register(&mut self, name: &str) -> Parsed<Register> {
        match self.resolve(name)? {
            Symbol::Register(register) => Ok(register),
            _ => Err(format!("`{name}` is not a register")),
        }
    }

    fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Parsed {
        self.line = instruction.line;
        self.guard = match instruction.guard {
            Some(Operand::Name(name, _)) => Some((self.register(name)?, 0)),
            Some(Operand::Not(name)) => Some((self.register(name)?, Mask::MAX)),
            _ => None,
        };
        let action = match (instruction.opcode.trim_end_matches(".uni"), &instruction.operands[..]) {
            ("bra", [Operand::Name(name, _)]) => Action::Branch(self.label(name)?),
            ("ret", []) => self.returns.last().map_or(Action::Exit, |&label| Action::Branch(label)),
            ("exit", []) => Action::Exit,
            ("trap", []) | ("call", [Operand::Name("__assertfail", _), ..]) => {
                Action::Run(Box::new(|_, mask| fault(LAUNCH_FAILED, mask.trailing_zeros() as usize, "trapped")))
            }
            ("call", [Operand::List(results), Operand::Name(name, _), rest @ ..]) => {
                return self.call(name, results, rest);
            }
            ("call", [Operand::Name(name, _), rest @ ..]) => return self.call(name, &[], rest),
            _ => return Decoder::decode(self, instruction),
        };
        self.push(action);
        Ok(())
    }

    fn call(&mut self, name: &str, results: &[Operand], rest: &[Operand]) -> Parsed {
        let callee = self.source.functions.iter().find(|function| function.name == name);
        let callee = callee.ok_or_else(|| format!("unknown function `{name}`"))?;
        if self.returns.len() == DEEPEST_CALL {
            return Err("recursion is not simulated".into());
        }
        let arguments = if let [Operand::List(arguments)] = rest { &arguments[..] } else { &[] };
        let mut bound = Scope::new();
        for (formal, actual) in callee.results.iter().zip(results).chain(callee.parameters.iter().zip(arguments)) {
            let Operand::Name(actual, _) = actual else { return Err("an argument must be a variable".into()) };
            bound.push((formal.name, self.resolve(actual)?));
        }
        let end = self.new_label();
        if let Some((_, flip)) = &mut self.guard {
            *flip = !*flip;
            self.push(Action::Branch(end));
        }
        let outer = self.names.len();
        self.names.extend(bound);
        self.returns.push(end);
        self.block(&callee.body)?;
        self.returns.pop();
        self.names.truncate(outer);
        self.kernel.labels[end] = self.kernel.operations.len();
        Ok(())
    }
}
