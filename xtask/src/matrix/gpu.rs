//! The legs for CUDA: compiling the kernels, and running everything on a GPU and on `xtask/simulator`.

use std::process::Command;
use std::{env, fs};

use sinew_ops_core::{Error, Result};
use sinew_ops_cuda::toolkit::Source;

use super::workspace::{Package, cargo, conformance, test_everything, xtask};
use super::{Leg, Obstacle};

/// The files that the simulator stands in for.
const SIMULATED: [&str; 8] = [
    "libcuda.so",
    "libcublasLt.so.12",
    "libcublasLt.so.13",
    "libcudnn.so.9",
    "libcudnn_graph.so.9",
    "libcudnn_ops.so.9",
    "libcudnn_cnn.so.9",
    "libnccl.so.2",
];

pub(super) fn legs(packages: &[Package]) -> Result<Vec<Leg>> {
    let has_nvrtc = Source::new("probe.cu", "__global__ void probe() {}").check("probe", 80).is_ok();
    let nvrtc = || (!has_nvrtc).then_some(Obstacle::Library("NVRTC on the library path (PyPI: nvidia-cuda-nvrtc)"));
    let compiling = vec![xtask("kernels")?, test_everything(packages, &["--ignored", "compiles"])];
    let no_gpu = sinew_ops_cuda::cuda(0).err().map(|error| Obstacle::Hardware(error.to_string()));
    let no_linux = (!cfg!(target_os = "linux")).then(|| Obstacle::Hardware("the simulator needs Linux".into()));
    Ok(vec![
        Leg { name: "cuda kernels compile".into(), commands: compiling, obstacle: nvrtc() },
        Leg {
            name: "all on simulated cuda".into(),
            commands: on_simulator(packages)?,
            obstacle: no_linux.or_else(nvrtc),
        },
        Leg { name: "all on a GPU".into(), commands: on_cuda(packages, &["--skip", "simulated"])?, obstacle: no_gpu },
    ])
}

/// Tests that are only for CUDA are marked as ignored, so that they never pass by doing nothing.
fn on_cuda(packages: &[Package], filter: &[&str]) -> Result<Vec<Command>> {
    let mut tests = test_everything(packages, &[&["--include-ignored", "--skip", "compiles"], filter].concat());
    // Memory that is used again would hide a read of what nothing wrote. The conformance cases run with the free list.
    tests.env("SINEW_TEST_DEVICE", "cuda").env("SINEW_CUDA_FREE_LIST", "0");
    Ok(vec![tests, conformance("cuda")?])
}

fn on_simulator(packages: &[Package]) -> Result<Vec<Command>> {
    // This program is in `release`, and the simulator will be in `debug`.
    let program = env::current_exe().map_err(|source| Error::io("xtask", source))?;
    let folder = program.ancestors().nth(2).unwrap_or(&program).join("simulator");
    fs::create_dir_all(&folder).map_err(|source| Error::io(&folder, source))?;
    let mut commands = vec![cargo(&["build", "--quiet", "--locked", "--package", "sinew-simulator"])];
    for library in SIMULATED {
        let mut link = Command::new("ln");
        link.args(["-sf", "../debug/libsinew_simulator.so"]).arg(folder.join(library));
        commands.push(link);
    }
    let usual = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let path = env::join_paths([folder].into_iter().chain(env::split_paths(&usual))).map_err(Error::invalid)?;
    for mut command in on_cuda(packages, &[])? {
        command.env("LD_LIBRARY_PATH", &path);
        commands.push(command);
    }
    Ok(commands)
}
