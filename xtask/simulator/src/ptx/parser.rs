//! Reads tokens into declarations and statements.

use super::syntax::{Function, Instruction, Operand, Source, Space, Statement, Variable};
use super::tokens::Tokens;
use super::{Parsed, Type};

impl<'a> Tokens<'a> {
    pub(super) fn source(&mut self) -> Parsed<Source<'a>> {
        let mut source = Source::default();
        while !self.peek().is_empty() {
            match self.next()? {
                ".version" | ".target" | ".address_size" | "," => _ = self.next()?,
                ".visible" | ".extern" | ".weak" | ".common" => {}
                ".section" => self.skip_past("}")?,
                ".pragma" => self.skip_past(";")?,
                ".entry" => source.functions.extend(self.function(true)?),
                ".func" => source.functions.extend(self.function(false)?),
                space => {
                    source.variables.push(self.variable(space)?);
                    self.expect(";")?;
                }
            }
        }
        Ok(source)
    }

    /// Items separated by commas, up to and including `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn variable(&mut self, space: &str) -> Parsed<Variable<'a>> {
        let space = space.strip_prefix('.').and_then(Space::named).ok_or(format!("unknown directive `{space}`"))?;
        let (mut align, mut element_size, mut is_pointer) = (None, None, false);
        while self.peek().starts_with('.') {
            match self.next()? {
                // What follows describes the pointer's target.
                ".ptr" => is_pointer = true,
                ".align" => align = Some(self.number()? as usize).filter(|_| !is_pointer).or(align),
                _ if is_pointer => {}
                name => element_size = Some(Type::named(&name[1..]).ok_or(format!("unknown type `{name}`"))?.bytes()),
            }
        }
        let element_size = element_size.ok_or("a variable needs a type")?;
        let name = self.next()?;
        let mut size = Some(element_size);
        while self.eat("[") {
            let count = if self.at_number() { Some(self.number()? as usize) } else { None };
            size = size.zip(count).map(|(size, count)| size * count);
            self.expect("]")?;
        }
        let values = match self.eat("=").then(|| self.operand()).transpose()? {
            Some(Operand::List(values)) => values,
            value => value.into_iter().collect(),
        };
        Ok(Variable { space, name, align: align.unwrap_or(element_size), element_size, size, values })
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable<'a>>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |tokens| tokens.next().and_then(|space| tokens.variable(space)))
    }

    /// `None` for a declaration without a body.
    fn function(&mut self, is_kernel: bool) -> Parsed<Option<Function<'a>>> {
        let (results, name, parameters) = (self.parameters()?, self.next()?, self.parameters()?);
        let mut max_threads = None;
        loop {
            match self.next()? {
                ";" => return Ok(None),
                "{" => break,
                ".noreturn" => {}
                ".pragma" => self.skip_past(";")?,
                ".minnctapersm" | ".maxnreg" => _ = self.number()?,
                ".maxntid" => max_threads = Some(self.number()?),
                "," => max_threads = Some(max_threads.unwrap_or(1) * self.number()?),
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        Ok(Some(Function { name, is_kernel, results, parameters, max_threads, body: self.block()? }))
    }

    fn block(&mut self) -> Parsed<Vec<Statement<'a>>> {
        let mut statements = Vec::new();
        loop {
            let line = self.line();
            let guard = self.eat("@").then(|| self.operand()).transpose()?;
            match self.next()? {
                "}" => return Ok(statements),
                ";" => {}
                "{" => statements.push(Statement::Block(self.block()?)),
                ".pragma" => self.skip_past(";")?,
                word if word == ".reg" || word.starts_with(".reg.") => {
                    if word == ".reg" {
                        self.next()?;
                    }
                    statements.extend(self.list(";", Self::registers)?);
                }
                space if space.starts_with('.') => statements.push(Statement::Variable(self.variable(space)?)),
                label if self.eat(":") => statements.push(Statement::Label(label)),
                opcode => {
                    let operands = self.list(";", Self::operand)?;
                    statements.push(Statement::Instruction(Instruction { guard, opcode, operands, line }));
                }
            }
        }
    }

    fn registers(&mut self) -> Parsed<Statement<'a>> {
        let name = self.next()?;
        if !self.eat("<") {
            return Ok(Statement::Registers(name, None));
        }
        let count = self.number()? as u32;
        self.expect(">")?;
        Ok(Statement::Registers(name, Some(count)))
    }

    fn operand(&mut self) -> Parsed<Operand<'a>> {
        if self.at_number() {
            return Ok(Operand::Number(self.number()?));
        }
        let mut name = self.next()?;
        match name {
            "{" => return Ok(Operand::List(self.list("}", Self::operand)?)),
            "(" => return Ok(Operand::List(self.list(")", Self::operand)?)),
            "!" => return Ok(Operand::Not(self.next()?)),
            "[" => {
                let address = self.operand()?;
                self.expect("]")?;
                return Ok(Operand::Address(Box::new(address)));
            }
            "generic" if self.eat("(") => {
                name = self.next()?;
                self.expect(")")?;
            }
            _ => {}
        }
        if self.eat("|") {
            return Ok(Operand::List(vec![Operand::Name(name, 0), self.operand()?]));
        }
        Ok(Operand::Name(name, if self.eat("+") { self.number()? } else { 0 }))
    }
}
