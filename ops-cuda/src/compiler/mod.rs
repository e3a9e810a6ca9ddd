//! From CUDA source to a kernel on a card. Each is compiled once per machine, and loaded once per process.

mod cache;
pub(crate) mod nvrtc;
mod target;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUfunction};
use sinew_ops_core::Result;
pub(crate) use target::Target;

use crate::Cuda;
use crate::driver::{Handle, written};

/// A loaded kernel.
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) handle: Handle<CUfunction>,
    /// The bytes of each parameter.
    pub(crate) parameters: Vec<usize>,
}

/// The kernels that one card has loaded, by their source and name. Equal programs thus share one.
pub(crate) struct Modules {
    target: Target,
    loaded: Mutex<HashMap<cache::Key, &'static Function>>,
}

impl Modules {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, loaded: Mutex::default() }
    }
}

pub(crate) fn load(gpu: &Cuda, file: &str, text: &str, name: &str) -> Result<&'static Function> {
    let Modules { target, loaded } = &gpu.modules;
    let key = cache::Key::of((cache::FORMAT, nvrtc::version()?, target, nvrtc::HEADER, nvrtc::OPTIONS, text, name));
    let loaded = || loaded.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(function) = loaded().get(&key) {
        return Ok(function);
    }
    let compiled = match cache::read(key) {
        Some(compiled) => compiled,
        None => nvrtc::compile(file, text, name, *target).inspect(|compiled| cache::write(key, compiled))?,
    };
    gpu.enter()?;
    // SAFETY: the image is what NVRTC made, and each call writes its handle. The module is never unloaded.
    let handle = unsafe {
        let module = written("loading a kernel", |to| sys::cuModuleLoadData(to, compiled.image.as_ptr().cast()))?;
        written("finding a kernel", |to| sys::cuModuleGetFunction(to, module, compiled.symbol.as_ptr()))?
    };
    let size_of_parameter = |position| {
        // SAFETY: the handle is valid, and the call writes the parameter's offset and size.
        unsafe { written("asking about a kernel", |size| sys::cuFuncGetParamInfo(handle, position, &mut 0, size)) }
    };
    let parameters = (0..compiled.parameter_count.into()).map(size_of_parameter).collect::<Result<_>>()?;
    let function = Function { name: name.into(), handle: Handle(handle), parameters };
    Ok(loaded().entry(key).or_insert_with(|| Box::leak(Box::new(function))))
}
