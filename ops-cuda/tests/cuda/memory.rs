use std::{env, fs, process};

use sinew_autodiff::grad;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};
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

const FREE_LIST: (&str, &str) = ("SINEW_CUDA_FREE_LIST", "1");

fn bytes(count: usize) -> Tensor {
    Cuda::of(gpu()).unwrap().empty(&Meta::new([count], DType::U8, gpu())).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn a_repeated_step_asks_the_driver_for_no_memory() {
    in_own_process(&[FREE_LIST], || {
        let weight = on_gpu([[1.0f32, 2.0], [3.0, 4.0]]);
        let gradient = grad(|weight: &Tensor| weight.matmul(weight)?.sum(..));
        let step = || assert_eq!(gradient(&weight).unwrap().to_vec::<f32>().unwrap(), [7.0, 11.0, 9.0, 13.0]);
        step();
        let warm = usage().allocations;
        (0..10).for_each(|_| step());
        assert!(warm > 0 && usage().allocations == warm);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn sizes_that_are_not_used_again_leave_the_free_list() {
    in_own_process(&[FREE_LIST], || {
        (1..=10_000).for_each(|count| drop(bytes(count)));
        bytes(10_000);
        assert_eq!(usage().allocations, 10_000);
        bytes(1);
        assert_eq!(usage().allocations, 10_001);
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_full_gpu_empties_the_free_list() {
    in_own_process(&[FREE_LIST, ("SINEW_SIMULATOR_MEMORY", "1000")], || {
        bytes(600);
        assert_eq!(bytes(700).len(), 700);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn uploads_of_more_than_the_pinned_memory_arrive_whole() {
    const LENGTH: usize = 9 << 20;
    let upload = |mark: u8| {
        let mut elements = vec![mark; LENGTH];
        elements[LENGTH - 1] += 100;
        Tensor::from_vec(elements, [LENGTH], gpu()).unwrap()
    };
    let uploaded: Vec<_> = (0..8).map(upload).collect();
    for (mark, x) in (0..).zip(uploaded) {
        let read = |at| x.narrow(0, at, 1).unwrap().to_vec::<u8>().unwrap()[0];
        assert_eq!([0, LENGTH / 2, LENGTH - 1].map(read), [mark, mark, mark + 100]);
    }
}

/// The simulator runs a kernel only when something waits for it.
#[test]
#[ignore = "needs the simulator"]
fn simulated_upload_does_not_wait_for_the_stream() {
    static SOURCE: Source = Source::new("fail.cu", "__global__ void fail() { __trap(); }");
    in_own_process(&[], || {
        let kernel = Cuda::of(gpu()).unwrap().kernel(&SOURCE, "fail").unwrap();
        // SAFETY: the kernel touches no memory.
        unsafe { launch!(kernel, Grid::for_each(1)) }.unwrap();
        assert!(Tensor::new([1.0f32], gpu()).is_ok());
        assert!(gpu().synchronize().is_err());
    });
}
