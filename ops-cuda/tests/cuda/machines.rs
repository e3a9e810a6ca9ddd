//! Machines on which something is missing, broken or stuck.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::{env, fs, process, thread};

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::{Cuda, Nccl, cuda};
use sinew_testkit::{assert_error, in_own_process, values};

use crate::{gpu, on_gpu};

/// A folder of this test's own.
fn scratch() -> PathBuf {
    let folder = env::temp_dir().join(format!("sinew-machine-{}-{:?}", process::id(), thread::current().id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs `body` with what `fill` makes first on the library path.
fn with_libraries(variables: &[(&str, &str)], fill: impl FnOnce(&Path), body: impl FnOnce()) {
    let folder = scratch();
    fill(&folder);
    let path = format!("{}:{}", folder.display(), env::var("LD_LIBRARY_PATH").unwrap());
    in_own_process(&[variables, &[("LD_LIBRARY_PATH", &path)]].concat(), body);
    fs::remove_dir_all(folder).unwrap();
}

/// An empty file ends the search for its name, wherever else that may be installed.
fn broken(file: &str) -> impl FnOnce(&Path) {
    move |folder| fs::write(folder.join(file), []).unwrap()
}

fn convolve() -> Result<Tensor> {
    let x = Tensor::ones([1, 1, 2, 2], DType::F32, gpu())?;
    x.conv2d(&x, None, ConvOptions::new())
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_toolkit_without_versions_hides_no_library() {
    // It loads, but has none of the functions.
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let decoy = maps.split_whitespace().find(|word| word.contains("/libgcc_s")).unwrap();
    let fill = |folder: &Path| {
        for name in ["libnvrtc.so", "libcublasLt.so", "libcudnn.so", "libnccl.so"] {
            std::os::unix::fs::symlink(decoy, folder.join(name)).unwrap();
        }
    };
    with_libraries(&[], fill, || {
        let x = on_gpu([[2.0f32]]);
        assert_eq!(values(&x.matmul(&x).unwrap()), [4.0]);
        assert_eq!(values(&convolve().unwrap()), [4.0]);
        let versions = Cuda::of(gpu()).unwrap().versions().unwrap();
        assert!(versions.ends_with("cuBLASLt: 13.0\ncuDNN: 9.10\nNCCL: 2.28"), "{versions}");
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_driver_for_cuda_12_asks_for_its_own_packages() {
    with_libraries(&[("SINEW_SIMULATOR_DRIVER_VERSION", "12080")], broken("libnvrtc.so.12"), || {
        let error = cuda(0).unwrap_err().to_string();
        assert!(error.contains("(on PyPI: nvidia-cuda-nvrtc-cu12), and put the folder of libnvrtc.so.12"), "{error}");
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_cudnn_without_its_parts_is_an_error() {
    with_libraries(&[], broken("libcudnn_graph.so.9"), || assert_error(convolve(), "libcudnn_graph.so.9"));
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_broken_installation_of_cudnn_is_no_refusal() {
    for status in ["3005", "3009"] {
        in_own_process(&[("SINEW_SIMULATOR_CUDNN_PLANNING", status)], || {
            let status = env::var("SINEW_SIMULATOR_CUDNN_PLANNING").unwrap();
            assert_error(convolve(), &format!("({status}): the simulator was asked to refuse; its installation is"));
        });
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_gpu_without_pools_or_pinned_memory_computes() {
    for free_list in ["0", "1"] {
        let variables =
            [("SINEW_SIMULATOR_POOLS", "0"), ("SINEW_SIMULATOR_PINNING", "0"), ("SINEW_CUDA_FREE_LIST", free_list)];
        in_own_process(&variables, || {
            // Each operand is dropped while the kernel that reads it is still queued.
            let sum = (0..10).fold(on_gpu([0.0f32; 2]), |sum, term| (sum + on_gpu([term as f32, 1.0])).unwrap());
            assert_eq!(values(&sum), [45.0, 10.0]);
        });
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_nccl_call_that_hangs_ends_the_process() {
    if env::var_os("SINEW_NCCL_TIMEOUT").is_some() {
        return sum_alone();
    }
    let folder = scratch();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--ignored"]);
    let output = command.env("SINEW_NCCL_TIMEOUT", "1").env("TMPDIR", &folder).current_dir(&folder).output().unwrap();
    fs::remove_dir_all(folder).unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(message.contains("rank 0: NCCL's all_reduce has not ended after 1 s"), "{message}");
}

/// Two ranks join, but only the first asks for a sum, and reads it.
fn sum_alone() {
    let id = Nccl::new_id().unwrap();
    let ready = Barrier::new(2);
    let join = |rank| {
        let device = cuda(rank).unwrap();
        ready.wait();
        Nccl::join(device, id, rank, 2).unwrap()
    };
    let (first, _second) = thread::scope(|scope| {
        let second = scope.spawn(|| join(1));
        (join(0), second.join().unwrap())
    });
    values(&first.all_reduce(&on_gpu([1.0f32])).unwrap());
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_nccl_limit_must_be_a_number() {
    in_own_process(&[("SINEW_NCCL_TIMEOUT", "soon")], || {
        assert_error(Nccl::join(gpu(), Nccl::new_id().unwrap(), 0, 1), "SINEW_NCCL_TIMEOUT: expected a number");
    });
}
