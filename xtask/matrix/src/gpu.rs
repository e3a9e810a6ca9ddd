//! The legs for CUDA: compiling the kernels, and running everything on a GPU and on `xtask/simulator`.

use std::process::Command;
use std::{env, fs};

use xtask_matrix::{Package, Result, cargo};

use crate::matrix::Leg;
use crate::needs::Need;
use crate::programs::{conformance, debug_folder, test_everything, xtask};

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

pub(crate) fn legs(packages: &[Package]) -> Result<Vec<Leg>> {
    let compiling = vec![xtask("kernels")?, test_everything(packages, &["--ignored", "compiles"])];
    Ok(vec![
        Leg { name: "cuda kernels compile".into(), commands: compiling, needs: vec![Need::Nvrtc] },
        Leg {
            name: "all on simulated cuda".into(),
            commands: on_simulator(packages)?,
            needs: vec![Need::Linux, Need::Nvrtc],
        },
        Leg {
            name: "all on a GPU".into(),
            commands: on_cuda(packages, &["--skip", "simulated"])?,
            needs: vec![Need::Gpu],
        },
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
    let folder = debug_folder()?.with_file_name("simulator");
    fs::create_dir_all(&folder)?;
    let mut commands = vec![cargo(&["build", "--quiet", "--locked", "--package", "sinew-simulator"])];
    for library in SIMULATED {
        let mut link = Command::new("ln");
        link.args(["-sf", "../debug/libsinew_simulator.so"]).arg(folder.join(library));
        commands.push(link);
    }
    let usual = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let path = env::join_paths([folder].into_iter().chain(env::split_paths(&usual)))?;
    for mut command in on_cuda(packages, &[])? {
        command.env("LD_LIBRARY_PATH", &path);
        commands.push(command);
    }
    Ok(commands)
}
