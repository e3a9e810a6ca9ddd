//! NVIDIA's run-time compiler, which needs no GPU.

mod api;

use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};
use sinew_ops_core::{Error, Result};

use super::Target;
use crate::driver::{Status, Version, written};

pub(super) const HEADER: &str = include_str!("../../toolkit/sinew.cuh");
pub(super) const OPTIONS: [&CStr; 2] = [c"--std=c++17", c"--device-as-default-execution-space"];

pub(crate) struct Compiled {
    /// The kernel's name in the image.
    pub(super) symbol: CString,
    /// The driver tells this only by failing past the last, which compute-sanitizer reports as an error.
    pub(super) parameter_count: u16,
    /// Machine code, or PTX that ends in a zero.
    pub(super) image: Vec<u8>,
}

impl Status for nvrtcResult {
    fn check(self, doing: &str) -> Result<()> {
        if self == Self::NVRTC_SUCCESS {
            return Ok(());
        }
        Err(Error::invalid(format_args!("NVRTC failed while {doing}: {self:?}")))
    }
}

pub(crate) fn version() -> Result<Version> {
    static FOUND: OnceLock<Version> = OnceLock::new();
    if let Some(&version) = FOUND.get() {
        return Ok(version);
    }
    api::load()?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, and the pointers are valid.
    unsafe { api::nvrtcVersion(&mut major, &mut minor) }.check("reading its version")?;
    let version = Version(major as u32, minor as u32).at_least(Version::OLDEST_CUDA, "NVRTC")?;
    Ok(*FOUND.get_or_init(|| version))
}

/// The architectures that NVRTC can compile for, such as 90. This needs no GPU.
pub fn architectures() -> Result<Vec<u32>> {
    version()?;
    // SAFETY: the library is present, and the vector has the room that it asked for.
    unsafe {
        let mut known = vec![0u32; written("listing targets", |to| api::nvrtcGetNumSupportedArchs(to))? as usize];
        api::nvrtcGetSupportedArchs(known.as_mut_ptr().cast()).check("listing targets")?;
        Ok(known)
    }
}

struct Program(nvrtcProgram);

impl Program {
    /// # Safety
    /// `size` and `contents` are the two calls for one of the program's results.
    unsafe fn result(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        contents: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        // SAFETY: the vector has the room that `size` asked for.
        unsafe {
            let mut bytes = vec![0u8; written("reading a result", |to| size(self.0, to))?];
            contents(self.0, bytes.as_mut_ptr().cast()).check("reading a result").map(|()| bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours, and nothing borrows from it any more.
        unsafe { api::nvrtcDestroyProgram(&mut self.0) };
    }
}

/// Compiles the kernel `name` of a source file. The name of a template has its arguments.
pub(crate) fn compile(file: &str, text: &str, name: &str, target: Target) -> Result<Compiled> {
    version()?;
    let c_string = |text: &str| CString::new(text).map_err(Error::invalid);
    let [c_file, text, c_name, header, option] = [file, text, name, HEADER, &target.option()].map(c_string);
    let (c_file, text, c_name, header, option) = (c_file?, text?, c_name?, header?, option?);
    let options = [OPTIONS[0].as_ptr(), OPTIONS[1].as_ptr(), option.as_ptr()];
    // SAFETY: every string outlives the program, and the counts are those of the arrays.
    unsafe {
        let (headers, names) = ([header.as_ptr()], [c"sinew.cuh".as_ptr()]);
        let create =
            |to| api::nvrtcCreateProgram(to, text.as_ptr(), c_file.as_ptr(), 1, headers.as_ptr(), names.as_ptr());
        let program = Program(written("reading a kernel", create)?);
        api::nvrtcAddNameExpression(program.0, c_name.as_ptr()).check("naming a kernel")?;
        if let Err(error) = api::nvrtcCompileProgram(program.0, 3, options.as_ptr()).check(&format!("compiling {name}"))
        {
            let log = program.result(api::nvrtcGetProgramLogSize, api::nvrtcGetProgramLog)?;
            let log = String::from_utf8_lossy(&log);
            return Err(Error::invalid(format_args!("{error}\n{}", log.trim_end_matches(['\0', '\n']))));
        }
        let symbol = written("naming a kernel", |to| api::nvrtcGetLoweredName(program.0, c_name.as_ptr(), to))?;
        let (symbol, ptx) = (CStr::from_ptr(symbol), program.result(api::nvrtcGetPTXSize, api::nvrtcGetPTX)?);
        let parameter_count = count_parameters(&ptx, symbol)
            .ok_or_else(|| Error::invalid(format_args!("{name} is not a kernel of {file}")))?;
        let image = match target {
            Target::Machine(_) => program.result(api::nvrtcGetCUBINSize, api::nvrtcGetCUBIN)?,
            Target::Portable => ptx,
        };
        Ok(Compiled { symbol: symbol.to_owned(), parameter_count, image })
    }
}

fn count_parameters(ptx: &[u8], symbol: &CStr) -> Option<u16> {
    let ptx = String::from_utf8_lossy(ptx);
    let (_, rest) = ptx.split_once(&format!(".entry {}(", symbol.to_str().ok()?))?;
    rest.split_once(')')?.0.matches(".param").count().try_into().ok()
}
