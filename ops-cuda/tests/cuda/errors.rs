use std::sync::mpsc;
use std::thread;

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, cuda, device_count, launch};
use sinew_testkit::in_own_process;

use crate::{gpu, on_gpu};

#[track_caller]
fn message<T>(result: Result<T>) -> String {
    result.map(drop).unwrap_err().to_string()
}

#[test]
fn a_card_that_cannot_be_had_is_an_error_and_the_cpu_still_works() {
    let cause = match device_count() {
        Ok(0) => "the driver sees no GPU".into(),
        Ok(count) => format!("the last GPU here is cuda:{}", count - 1),
        Err(error) => error.to_string(),
    };
    assert_eq!(message(cuda(1000)), format!("cannot open cuda:1000: {cause}"));
    assert_eq!(Tensor::ones([3], DType::F32, cpu()).unwrap().sum(..).unwrap().item::<f32>().unwrap(), 3.0);
}

#[test]
#[ignore = "needs a GPU"]
fn devices_are_not_mixed() {
    let error = message(on_gpu(1.0f32) + Tensor::new(1.0f32, cpu()).unwrap());
    assert!(error.contains("expected tensors on one device, got cuda:0 and cpu"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn an_uploaded_index_is_checked_at_once() {
    let error = message(on_gpu([1.0f32, 2.0]).take(&on_gpu([1, -1]), 0));
    assert_eq!(error, "take: argument `index`: expected entries in 0..2, got -1 at position 1");
    // A view may leave the bad entry out, and a change in place may bring one in.
    let (x, mut index) = (on_gpu([1.0f32, 2.0]), on_gpu([1i64, 0]));
    assert_eq!(x.take(&on_gpu([1, 7]).narrow(0, 0, 1).unwrap(), 0).unwrap().to_vec::<f32>().unwrap(), [2.0]);
    index.add_update(&on_gpu([0i64, 5]), 1.0, 1.0, 0.0).unwrap();
    assert!(message(x.take(&index, 0).unwrap().to_vec::<f32>()).contains("got 5 at position 1"));
}

fn bad_lookup() -> Tensor {
    on_gpu([1.0f32, 2.0]).take(&(on_gpu([0, 1]) + 1).unwrap(), 0).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn a_computed_index_fails_the_next_read_and_only_that() {
    let (other, _looked_up) = (on_gpu(4.0f32), bad_lookup());
    assert_eq!(message(other.item::<f32>()), "take: argument `index`: expected entries in 0..2, got 2 at position 1");
    assert_eq!(other.item::<f32>().unwrap(), 4.0);
}

#[test]
#[ignore = "needs a GPU"]
fn an_error_stays_with_the_thread_that_caused_it() {
    let ((send, receive), (resume, wait)) = (mpsc::channel(), mpsc::channel());
    let culprit = thread::spawn(move || {
        send.send(bad_lookup()).unwrap();
        wait.recv().unwrap();
        message(gpu().synchronize())
    });
    let looked_up = receive.recv().unwrap();
    assert_eq!((on_gpu(2.0f32) * 2).unwrap().item::<f32>().unwrap(), 4.0);
    assert!(message(looked_up.to_vec::<f32>()).contains("got 2 at position 1"));
    resume.send(()).unwrap();
    assert!(culprit.join().unwrap().contains("got 2 at position 1"));
}

fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn doubled(x: &Tensor) -> Result<Vec<f32>> {
    (x * 2)?.to_vec()
}

#[test]
#[ignore = "needs a GPU"]
fn a_thread_that_computes_on_a_bad_result_hears_of_it() {
    let bad = bad_lookup();
    assert!(message(on_another_thread(|| doubled(&bad))).contains("got 2 at position 1"));
    let passed_on = on_another_thread(|| (&bad + 1).unwrap());
    assert!(message(on_another_thread(|| doubled(&passed_on))).contains("got 2 at position 1"));
    // The same holds after the thread that caused it has heard.
    assert!(message(gpu().synchronize()).contains("got 2 at position 1"));
    assert!(message(on_another_thread(|| doubled(&bad))).contains("got 2 at position 1"));
    let in_place = on_another_thread(move || {
        let mut bad = bad;
        bad.softmax_in_place(0).and_then(|()| bad.to_vec::<f32>())
    });
    assert!(message(in_place).contains("got 2 at position 1"));
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_from_before_and_after_a_mistake_serve_other_threads() {
    let before = (on_gpu([1.0f32]) + 1).unwrap();
    bad_lookup();
    assert_eq!(on_another_thread(|| doubled(&before)).unwrap(), [4.0]);
    assert_eq!(on_another_thread(|| before.to_vec::<f32>()).unwrap(), [2.0]);
    gpu().synchronize().unwrap_err();
    let after = (&before + 1).unwrap();
    assert_eq!(on_another_thread(|| doubled(&after)).unwrap(), [6.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_outlives_a_failed_allocation() {
    assert_eq!(
        message(Tensor::zeros([1 << 40], DType::F64, gpu())),
        "cuda:0: out of memory allocating 8796093022208 bytes"
    );
    assert_eq!((on_gpu(2.0f32) * 2).unwrap().item::<f32>().unwrap(), 4.0);
}

#[test]
#[ignore = "needs a GPU"]
fn launches_are_checked_against_the_kernel() {
    static SOURCE: Source = Source::new("set.cu", "__global__ void set(int* to, int value) { *to = value; }");
    let (card, x, grid) = (Cuda::of(gpu()).unwrap(), on_gpu(0), Grid::new([1; 3], [1; 3]));
    let (kernel, on_cpu) = (card.kernel(&SOURCE, "set").unwrap(), Tensor::new(0, cpu()).unwrap());
    // SAFETY: the kernel writes the one element of `x`, which nothing shares.
    unsafe {
        assert!(message(launch!(kernel, grid, &x)).contains("expected 2 of them, got 1"));
        assert!(message(launch!(kernel, grid, &x, 1usize << 31)).contains("expected a value of 4 bytes"));
        assert!(message(launch!(kernel, grid, &on_cpu, 1)).contains("another device's memory"));
        launch!(kernel, grid, &x, -7).unwrap();
    }
    assert_eq!(x.item::<i32>().unwrap(), -7);
    let broken = Source::new("broken.cu", "__global__ void broken() { nonsense(); }");
    assert!(message(card.kernel(&broken, "broken")).contains("broken.cu(1): error: identifier \"nonsense\""));
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_old_driver() {
    in_own_process(&[("SINEW_SIMULATOR_DRIVER_VERSION", "12020")], || {
        assert_eq!(
            message(cuda(0)),
            "cannot open cuda:0: the driver's CUDA is version 12.2, but sinew needs 12.4 or later"
        );
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_machine_without_a_card() {
    in_own_process(&[("SINEW_SIMULATOR_DEVICES", "0")], || {
        assert_eq!(message(cuda(0)), "cannot open cuda:0: the driver sees no GPU");
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_second_card() {
    let (here, second) = (on_gpu([1.0f32, 2.0]), cuda(1).unwrap());
    let there = (here.to_device(second).unwrap() * 2).unwrap();
    assert!(message(&here + &there).contains("cuda:0 and cuda:1"));
    assert_eq!((&here + there.to_device(gpu()).unwrap()).unwrap().to_vec::<f32>().unwrap(), [3.0, 6.0]);
}
