//! Sources, and the kernels in them.

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt::Display;
use std::ptr;
use std::sync::{PoisonError, RwLock};

use cudarc::driver::sys::{self, CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES};
use sinew_ops_core::{Error, Result};
use smallvec::SmallVec;

use super::memory::Buffer;
use super::{Argument, Grid};
use crate::Cuda;
use crate::compiler::{self, Function, Target, nvrtc};
use crate::driver::Status;

/// Shared memory beyond this has to be asked for.
const USUAL_SHARED_BYTES: usize = 48 << 10;

/// A file of CUDA C++. Keep it in a `static`, since it remembers the kernels that were found in it.
pub struct Source {
    file: Cow<'static, str>,
    text: Cow<'static, str>,
    /// The name and the text of a header of its own.
    header: Option<(&'static str, &'static str)>,
    found: RwLock<Vec<Kernel>>,
}

impl Source {
    /// A source with this text. The compiler's messages call it `file`.
    pub const fn new(file: &'static str, text: &'static str) -> Self {
        Self { file: Cow::Borrowed(file), text: Cow::Borrowed(text), header: None, found: RwLock::new(Vec::new()) }
    }

    /// A source whose text is made at run time.
    pub fn generated(file: impl Into<String>, text: String) -> Self {
        Self { file: Cow::Owned(file.into()), text: Cow::Owned(text), header: None, found: RwLock::default() }
    }

    /// Lets the text say `#include "NAME"` for one header of its own.
    #[must_use]
    pub const fn with_header(mut self, name: &'static str, text: &'static str) -> Self {
        self.header = Some((name, text));
        self
    }

    fn whole_text(&self) -> Cow<'_, str> {
        match self.header {
            Some((name, text)) => self.text.replace(&format!("#include \"{name}\""), text).into(),
            None => Cow::Borrowed(&self.text),
        }
    }

    /// Checks that the kernel `name` compiles for an architecture, such as 90. This needs NVRTC, but no GPU.
    pub fn check(&self, name: &str, architecture: u32) -> Result<()> {
        nvrtc::compile(&self.file, &self.whole_text(), name, Target::Machine(architecture)).map(drop)
    }
}

impl Cuda {
    /// The kernel `name` of a source, such as `softmax<f32, 16>`. It is compiled if it isn't in the cache.
    pub fn kernel(&'static self, source: &Source, name: impl Display) -> Result<Kernel> {
        let name = name.to_string();
        let is_it = |kernel: &&Kernel| kernel.gpu.index == self.index && kernel.function.name == name;
        if let Some(&kernel) = source.found.read().unwrap_or_else(PoisonError::into_inner).iter().find(is_it) {
            return Ok(kernel);
        }
        let kernel = Kernel { gpu: self, function: compiler::load(self, &source.file, &source.whole_text(), &name)? };
        source.found.write().unwrap_or_else(PoisonError::into_inner).push(kernel);
        Ok(kernel)
    }
}

/// A kernel that is loaded on a card. [`launch!`](crate::launch) runs it.
#[derive(Clone, Copy)]
pub struct Kernel {
    gpu: &'static Cuda,
    function: &'static Function,
}

impl Kernel {
    /// Starts the kernel, and doesn't wait for it. Its tensors may be dropped at once.
    ///
    /// # Safety
    /// The kernel stays inside the memory of its tensors, and writes only to those that nothing else shares.
    pub unsafe fn launch(self, grid: Grid, arguments: &[Argument<'_>]) -> Result<()> {
        let Function { name, handle, parameters } = self.function;
        if arguments.len() != parameters.len() {
            return Err(Error::argument(
                name,
                "arguments",
                format_args!("{} of them", parameters.len()),
                arguments.len(),
            ));
        }
        let (mut words, mut starts) = (SmallVec::<[u64; 64]>::new(), SmallVec::<[usize; 16]>::new());
        for (position, (argument, &size)) in arguments.iter().zip(parameters).enumerate() {
            starts.push(words.len());
            if !argument.encode(self.gpu, size, &mut words)? {
                return Err(Error::argument(name, position, format_args!("a value of {size} bytes"), argument));
            }
        }
        if arguments.iter().any(|argument| matches!(argument, Argument::Faults(_))) {
            for argument in arguments {
                if let Argument::Tensor(Some(x)) = argument
                    && let Some(origin) = &Buffer::of(self.gpu, &x.stored()?.storage)?.origin
                {
                    origin.renew();
                }
            }
        }
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let base = words.as_mut_ptr();
        let mut pointers: SmallVec<[*mut c_void; 16]> = starts.iter().map(|&at| base.wrapping_add(at).cast()).collect();
        // The driver refuses what is cut off here.
        let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
        let ([x, y, z], [tx, ty, tz], shared) =
            (grid.blocks.map(narrow), grid.threads.map(narrow), narrow(grid.shared_bytes));
        let stream = self.gpu.launch_stream()?;
        // SAFETY: each pointer leads to a parameter's bytes, which the driver copies. The caller vouches for the rest.
        unsafe {
            if grid.shared_bytes > USUAL_SHARED_BYTES {
                sys::cuFuncSetAttribute(handle.0, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared as i32)
                    .check("asking for shared memory")?;
            }
            sys::cuLaunchKernel(handle.0, x, y, z, tx, ty, tz, shared, stream, pointers.as_mut_ptr(), ptr::null_mut())
        }
        .check("launching a kernel")
        .map_err(|error| error.within(name))
    }
}

/// Calls [`Kernel::launch`](crate::toolkit::Kernel::launch) with anything that converts to an
/// [`Argument`](crate::toolkit::Argument): `launch!(kernel, grid, &y, &x, count)`.
#[macro_export]
macro_rules! launch {
    ($kernel:expr, $grid:expr $(, $argument:expr)* $(,)?) => {
        $kernel.launch($grid, &[$($crate::toolkit::Argument::from($argument)),*])
    };
}
