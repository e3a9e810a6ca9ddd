use std::{env, fs, process};

use sinew_autodiff::grad;
use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cuda::Cuda;
use sinew_ops_cuda::toolkit::Source;
use sinew_testkit::in_own_process;

use crate::{gpu, on_gpu, usage};

#[test]
#[ignore = "needs a GPU"]
fn memory_is_level_and_nothing_is_copied() {
    in_own_process(&[], || {
        let (weight, before) = (on_gpu([[1.0f32, 2.0], [3.0, 4.0]]), usage());
        for _ in 0..100 {
            grad(|weight: &Tensor| weight.linear_relu(weight, None)?.softmax(-1)?.mean(..))(&weight).unwrap();
        }
        let after = usage();
        assert_eq!((after.live_bytes, after.uploads, after.downloads), (before.live_bytes, before.uploads, 0));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_view_moves_without_the_rest_of_its_memory() {
    in_own_process(&[], || {
        let rows = Tensor::iota(1000, cpu()).unwrap().narrow(0, 10, 2).unwrap().to_device(gpu()).unwrap();
        assert_eq!((rows.to_vec::<i64>().unwrap(), usage().live_bytes), (vec![10, 11], 16));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn updates_are_in_place_unless_the_memory_is_shared() {
    let address = |x: &Tensor| Cuda::of(gpu()).unwrap().address(x).unwrap();
    let (mut x, step) = (Tensor::zeros([3], DType::F32, gpu()).unwrap(), on_gpu(1.0f32));
    let first = address(&x);
    x.add_update(&step, 1.0, 1.0, 0.0).unwrap();
    x.softmax_in_place(0).unwrap();
    assert_eq!(address(&x), first);
    let shared = x.clone();
    x.add_update(&step, 0.0, 1.0, 0.0).unwrap();
    assert_eq!([x, shared].map(|x| x.to_vec::<f32>().unwrap()), [[1.0; 3], [1.0 / 3.0; 3]]);
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_are_cached_on_disk_and_a_damaged_file_is_replaced() {
    static SOURCE: Source = Source::new("idle.cu", "__global__ void idle() {}");
    let folder = env::temp_dir().join(format!("sinew-kernels-{}", process::id()));
    let load = || {
        in_own_process(&[("SINEW_KERNEL_CACHE", folder.to_str().unwrap())], || {
            Cuda::of(gpu()).unwrap().kernel(&SOURCE, "idle").unwrap();
        });
    };
    load();
    // Only the parent has this folder.
    let Ok(mut files) = fs::read_dir(&folder) else { return };
    let file = files.next().unwrap().unwrap().path();
    let (whole, modified) = (fs::read(&file).unwrap(), || fs::metadata(&file).unwrap().modified().unwrap());
    let written = modified();
    load();
    assert_eq!(modified(), written);
    fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    load();
    assert_eq!(fs::read(&file).unwrap(), whole);
    fs::remove_dir_all(folder).unwrap();
}
