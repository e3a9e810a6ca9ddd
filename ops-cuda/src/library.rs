//! Finding NVIDIA's libraries, and the functions in them.
//!
//! Only names with a version are tried, so an old toolkit's `libnvrtc.so` never hides the library that suits the driver.

use std::env::consts::OS;
use std::error::Error as _;

use sinew_ops_core::{Error, Result};

use crate::driver::Version;
use crate::open::driver_version;

/// The CUDA whose libraries are tried first where there is no driver to ask.
const NEWEST_CUDA: u32 = 13;

/// One of the libraries that sinew loads, beside the driver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Component {
    Nvrtc,
    CublasLt,
    Cudnn,
    /// A file that cuDNN loads by itself, such as `graph`.
    CudnnPart(&'static str),
    Nccl,
}

impl Component {
    fn name(self) -> &'static str {
        match self {
            Self::Nvrtc => "NVRTC",
            Self::CublasLt => "cuBLASLt",
            Self::Cudnn => "cuDNN",
            Self::CudnnPart(_) => "a part of cuDNN",
            Self::Nccl => "NCCL",
        }
    }

    /// Its file for one major version of CUDA.
    fn file(self, cuda: u32, os: &str) -> String {
        let (stem, version) = match self {
            Self::Nvrtc if os == "windows" => return format!("nvrtc64_{cuda}0_0.dll"),
            Self::Nvrtc => ("nvrtc".into(), cuda),
            Self::CublasLt => ("cublasLt".into(), cuda),
            Self::Cudnn => ("cudnn".into(), 9),
            Self::CudnnPart(part) => (format!("cudnn_{part}"), 9),
            Self::Nccl => ("nccl".into(), 2),
        };
        if os == "windows" { format!("{stem}64_{version}.dll") } else { format!("lib{stem}.so.{version}") }
    }

    /// The files that a driver for this major version of CUDA can use, best first.
    fn files(self, cuda: u32, os: &str) -> Vec<String> {
        let mut files: Vec<_> = (Version::OLDEST_CUDA.0..=cuda).rev().map(|cuda| self.file(cuda, os)).collect();
        files.dedup();
        files
    }

    /// Its package on PyPI.
    fn package(self, cuda: u32) -> String {
        match self {
            Self::Nvrtc if cuda == 12 => "nvidia-cuda-nvrtc-cu12".into(),
            Self::Nvrtc => "nvidia-cuda-nvrtc".into(),
            Self::CublasLt if cuda == 12 => "nvidia-cublas-cu12".into(),
            Self::CublasLt => "nvidia-cublas".into(),
            Self::Cudnn | Self::CudnnPart(_) => format!("nvidia-cudnn-cu{cuda}"),
            Self::Nccl => format!("nvidia-nccl-cu{cuda}"),
        }
    }

    /// Loads it for good.
    pub(crate) fn load(self) -> Result<Library> {
        let cuda = driver_version().map_or(NEWEST_CUDA, |version| version.0);
        let mut causes = Vec::new();
        for file in self.files(cuda, OS) {
            // SAFETY: loading one of NVIDIA's libraries runs only its own initializers.
            match unsafe { libloading::Library::new(file.as_str()) } {
                Ok(loaded) => return Ok(Library { file, loaded: Box::leak(Box::new(loaded)) }),
                Err(error) => causes.push(error.source().map_or_else(|| error.to_string(), ToString::to_string)),
            }
        }
        Err(Error::invalid(format_args!(
            "{} was not found; install it (on PyPI: {}), and put the folder of {} on the library path ({})",
            self.name(),
            self.package(cuda),
            self.file(cuda, OS),
            causes.join("; "),
        )))
    }
}

/// A library that is never unloaded.
pub(crate) struct Library {
    file: String,
    loaded: &'static libloading::Library,
}

impl Library {
    /// # Safety
    /// `F` is the type of the function.
    pub(crate) unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: as the caller says.
        match unsafe { self.loaded.get::<F>(name.as_bytes()) } {
            Ok(function) => Ok(*function),
            Err(_) => Err(Error::invalid(format_args!("{} is too old: it has no function {name}", self.file))),
        }
    }
}

/// Declares a library's functions as its header does, and `load`, which must succeed before any of them is called.
macro_rules! functions {
    ($component:expr; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        static FUNCTIONS: std::sync::OnceLock<Functions> = std::sync::OnceLock::new();

        pub(super) fn load() -> sinew_ops_core::Result<()> {
            if FUNCTIONS.get().is_none() {
                let library = $component.load()?;
                // SAFETY: each type is that of the function in the library's header.
                let functions = unsafe { Functions { $($name: library.function(stringify!($name))?,)* } };
                FUNCTIONS.get_or_init(|| functions);
            }
            Ok(())
        }

        $(
            #[allow(non_snake_case, clippy::too_many_arguments)]
            pub(super) unsafe fn $name($($argument: $type),*) $(-> $result)? {
                // SAFETY: the caller keeps the library's rules for this function.
                unsafe { (FUNCTIONS.get().expect("the library was loaded").$name)($($argument),*) }
            }
        )*
    };
}
pub(crate) use functions;

#[cfg(test)]
mod tests {
    use super::Component::*;

    #[test]
    fn files_and_packages_follow_the_drivers_major_version() {
        assert_eq!(Nvrtc.files(13, "linux"), ["libnvrtc.so.13", "libnvrtc.so.12"]);
        assert_eq!(Nvrtc.files(13, "windows"), ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]);
        assert_eq!(CublasLt.files(12, "linux"), ["libcublasLt.so.12"]);
        assert_eq!(CublasLt.files(12, "windows"), ["cublasLt64_12.dll"]);
        assert_eq!(Cudnn.files(13, "linux"), ["libcudnn.so.9"]);
        assert_eq!(CudnnPart("graph").files(13, "windows"), ["cudnn_graph64_9.dll"]);
        assert_eq!([12, 13].map(|cuda| Nvrtc.package(cuda)), ["nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"]);
        assert_eq!([12, 13].map(|cuda| Cudnn.package(cuda)), ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"]);
    }
}
