//! Long graphs, and memory over time.

use sinew_autodiff::{Jit, checkpoint, grad, jit, jvp, value_and_grad, vjp, vmap};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::{cpu, release_buffers};
use sinew_testkit::{CountingAllocator, in_own_process, tensor};

/// The test harness allocates a little meanwhile.
const HARNESS_BYTES: isize = 4096;

/// It is the host's allocations that are counted, so the elements stay there.
fn noise(shape: &[usize]) -> Tensor {
    sinew_testkit::noise(shape).to_device(cpu()).unwrap()
}

#[test]
fn a_million_ops_need_no_deep_stack() {
    let count_up = |x: &Tensor| (0..1_000_000).try_fold(x.clone(), |x, _| x + 1);
    let one = tensor(1.0f32);
    let run = move || value_and_grad(count_up)(&one).unwrap();
    let (value, gradient) = std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!((value.item::<f32>().unwrap(), gradient.item::<f32>().unwrap()), (1_000_001.0, 1.0));
}

/// The three transforms all see each op of one run, which keeps the test quick.
#[test]
fn a_million_ops_are_jitted_mapped_and_pushed_forward() {
    let count_up = |x: &Tensor| (0..1_000_000).try_fold(x.clone(), |x, _| x + 1);
    let one = noise(&[1]).ones_like().unwrap();
    let run = move || jvp(vmap(jit(count_up)), &one, &one).unwrap();
    let (value, slope) = std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!((value.item::<f32>().unwrap(), slope.item::<f32>().unwrap()), (1_000_001.0, 1.0));
}

/// At under 10 bytes of stack for each op, no pass over the graph can be recursive.
#[test]
fn long_graphs_are_jitted_mapped_and_dropped_unused_without_recursion() -> Result<()> {
    let count_up = |x: &Tensor| (0..30_000).try_fold(x.clone(), |x, _| x + 1);
    let run = move || {
        let one = noise(&[]).ones_like()?;
        drop(vjp(count_up, &one)?);
        let jitted = jit(count_up);
        Ok([value_and_grad(&jitted)(&one)?, jvp(vmap(&jitted), &one.unsqueeze(0)?, &one.unsqueeze(0)?)?])
    };
    let results: Result<_> = std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
    for (value, slope) in results? {
        assert_eq!((value.item::<f32>()?, slope.item::<f32>()?), (30_001.0, 1.0));
    }
    Ok(())
}

#[test]
fn repeated_passes_leave_memory_level() {
    in_own_process(&[], || {
        let (x, params) = (noise(&[4, 64]), (noise(&[64, 64]), noise(&[64])));
        let forward = |(w, b): &(Tensor, Tensor)| x.linear(w, Some(b))?.sum(..);
        let live_after = |passes: usize| {
            (0..passes).for_each(|_| drop((forward(&params).unwrap(), grad(forward)(&params).unwrap())));
            CountingAllocator::live_bytes()
        };
        let warm = live_after(10);
        assert!(live_after(10_000) - warm < HARNESS_BYTES);
    });
}

#[test]
fn the_cache_is_bounded_and_is_freed_with_the_function() {
    in_own_process(&[], || {
        let (all, sum) = (Tensor::ones([20_000], DType::F32, cpu()).unwrap(), |x: &Tensor| x.sum(..));
        let live = || {
            release_buffers();
            CountingAllocator::live_bytes()
        };
        jit(sum)(&all).unwrap();
        let (before, jitted) = (live(), Jit::new(sum));
        for len in 1..=20_000 {
            assert_eq!(jitted.call(&all.narrow(0, 0, len).unwrap()).unwrap().item::<f32>().unwrap(), len as f32);
        }
        assert_eq!(jitted.cached(), 64);
        assert!(live() - before < 200_000);
        drop(jitted);
        assert!(live() - before < HARNESS_BYTES);
    });
}

fn layers(x: &Tensor, count: usize) -> Result<Tensor> {
    (0..count).try_fold(x.clone(), |x, _| x.softmax(1))
}

/// How many arrays like `x` a function holds at once.
fn arrays_held(x: &Tensor, function: impl Fn(&Tensor) -> Result<Tensor>) -> usize {
    release_buffers();
    CountingAllocator::peak_bytes(|| drop(function(x).unwrap())) as usize / (4 * x.len())
}

#[test]
fn jit_reuses_the_buffers_of_expired_values() {
    in_own_process(&[], || assert_eq!(arrays_held(&noise(&[256, 256]), jit(|x| layers(x, 36))), 2));
}

#[test]
fn the_tape_keeps_only_what_the_derivatives_read() {
    in_own_process(&[], || {
        let (x, frozen) = (noise(&[256, 256]), noise(&[256, 256]));
        let unread = |x: Tensor, _| (x.t()?.contiguous()? + &x)?.mul(0.1)?.linear(&frozen, None);
        assert!(arrays_held(&x, grad(|x: &Tensor| (0..12).try_fold(x.clone(), unread)?.sum(..))) <= 8);
        // The derivative of an exponential is its output, and the sum before it is not needed.
        let held = arrays_held(&x, grad(|x: &Tensor| (0..12).try_fold(x.clone(), |x, _| x.sub(9)?.exp())?.sum(..)));
        assert!((12..=15).contains(&held), "{held}");
    });
}

#[test]
fn checkpoints_hold_fewer_values() {
    in_own_process(&[], || {
        let (x, block) = (noise(&[256, 256]), checkpoint(|x| layers(x, 6)));
        assert!(arrays_held(&x, grad(|x| layers(x, 36)?.sum(..))) >= 36);
        assert!(arrays_held(&x, grad(|x| (0..6).try_fold(Tensor::clone(x), |x, _| block(&x))?.sum(..))) <= 16);
        let batched = vmap(|x| (0..6).try_fold(Tensor::clone(x), |x, _| block(&x)));
        assert!(arrays_held(&x, grad(|x: &Tensor| batched(&x.unsqueeze(0)?)?.sum(..))) <= 16);
    });
}
