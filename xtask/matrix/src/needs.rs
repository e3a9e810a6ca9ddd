//! What a leg needs of the machine.

use std::process::Command;

use xtask_matrix::{Library, Result};

use crate::programs::xtask;

#[derive(Clone, Copy)]
pub(crate) enum Need {
    Library(&'static Library),
    Linux,
    Nvrtc,
    Gpu,
    /// An instruction set beyond AVX2, without which a leg for AVX2 would repeat that for the widest.
    WiderSet,
}

pub(crate) enum Obstacle {
    /// What to install.
    Library(&'static str),
    Hardware(String),
}

impl Need {
    /// Whether it takes the built `xtask` to find out.
    pub(crate) fn asks_xtask(self) -> bool {
        matches!(self, Self::Nvrtc | Self::Gpu | Self::WiderSet)
    }

    pub(crate) fn obstacle(self) -> Result<Option<Obstacle>> {
        Ok(match self {
            Self::Library(library) => {
                let probe = Command::new("pkg-config").args(["--exists", library.module]).status();
                (!probe.is_ok_and(|status| status.success())).then_some(Obstacle::Library(library.needs))
            }
            Self::Linux => (!cfg!(target_os = "linux")).then(|| Obstacle::Hardware("it needs Linux".into())),
            Self::Nvrtc => {
                lack("nvrtc")?.map(|_| Obstacle::Library("NVRTC on the library path (PyPI: nvidia-cuda-nvrtc)"))
            }
            Self::Gpu => lack("gpu")?.map(Obstacle::Hardware),
            Self::WiderSet => lack("beyond-avx2")?.map(Obstacle::Hardware),
        })
    }
}

fn lack(thing: &str) -> Result<Option<String>> {
    let output = xtask("lacks")?.arg(thing).env_remove("SINEW_ISA").output()?;
    if !output.status.success() {
        return Err(format!("xtask lacks {thing}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?.lines().next().map(String::from))
}
