//! Loads a module: places its tables in device memory and builds its kernels.

use std::collections::HashMap;
use std::sync::Arc;

use super::builder::Builder;
use super::kernel::quote;
use super::syntax::{Source, Variable};
use super::tokens::Tokens;
use super::{Kernel, Operand, Parsed, Space};
use crate::memory::Memory;

#[derive(Default)]
pub(crate) struct Module {
    pub(crate) kernels: Vec<Arc<Kernel>>,
    /// The address of each variable in device memory.
    globals: HashMap<String, u64>,
}

impl Module {
    pub(crate) fn load(text: &str, memory: &mut Memory, device: usize) -> Parsed<Self> {
        let mut tokens = Tokens::new(text);
        let source = tokens.source().map_err(|error| format!("{error}, near {}", quote(text, tokens.line())))?;
        let mut module = Self::default();
        for variable in source.variables.iter().filter(|variable| variable.space != Space::Shared) {
            module.place(variable, memory, device)?;
        }
        module.build(&source, &text.into())?;
        Ok(module)
    }

    fn place(&mut self, variable: &Variable, memory: &mut Memory, device: usize) -> Parsed {
        let size = variable.size.ok_or(format!("`{}` has no size", variable.name))?;
        let address = memory.reserve(device, size).map_err(|_| "too many allocations")?;
        memory.make_live(address);
        self.globals.insert(variable.name.into(), address);
        let bytes = memory.bytes(device, address, size).map_err(|fault| fault.message)?;
        bytes.fill(0);
        for (element, value) in bytes.chunks_mut(variable.element_size).zip(&variable.values) {
            let value = match *value {
                Operand::Number(value) => Some(value),
                Operand::Name(name, offset) => self.globals.get(name).map(|global| global.wrapping_add(offset)),
                _ => None,
            };
            let value = value.ok_or_else(|| format!("unknown initial value of `{}`", variable.name))?;
            element.copy_from_slice(&value.to_le_bytes()[..element.len()]);
        }
        Ok(())
    }

    fn build(&mut self, source: &Source, text: &Arc<str>) -> Parsed {
        for function in source.functions.iter().filter(|function| function.is_kernel) {
            let kernel = Builder::build(source, &self.globals, function, text.clone());
            self.kernels.push(Arc::new(kernel.map_err(|error| format!("kernel `{}`: {error}", function.name))?));
        }
        Ok(())
    }
}
