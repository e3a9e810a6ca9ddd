//! The thread pool and its limits.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::time::Duration;

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{AttentionOptions, Result, Tensor};
use sinew_ops_cpu::toolkit::for_each_index;
use sinew_ops_cpu::{cpu, threads, with_threads};
use sinew_testkit::{assert_close, assert_error, in_own_process, noise};

/// The threads that take part in slow tasks.
fn helpers() -> HashSet<ThreadId> {
    let seen = Mutex::new(HashSet::new());
    for_each_index(40, |_| {
        seen.lock().unwrap().insert(thread::current().id());
        thread::sleep(Duration::from_millis(1));
    });
    seen.into_inner().unwrap()
}

#[test]
fn many_callers_share_the_allowed_workers() {
    in_own_process(&[("SINEW_THREADS", "4")], || {
        let x = noise(&[64, 64]).to_device(cpu()).unwrap();
        let want = with_threads(1, || x.matmul(&x)).unwrap();
        let call = || {
            (0..20).for_each(|_| assert_close(&x.matmul(&x).unwrap(), &want, 0.0));
            helpers().into_iter().filter(|&id| id != thread::current().id()).collect::<Vec<_>>()
        };
        let workers: HashSet<_> = thread::scope(|scope| {
            [(); 16].map(|()| scope.spawn(call)).into_iter().flat_map(|caller| caller.join().unwrap()).collect()
        });
        assert!((1..=3).contains(&workers.len()), "{} workers", workers.len());
    });
}

#[test]
fn a_limit_of_one_stays_on_the_calling_thread() {
    let caller_only = || assert_eq!((threads(), helpers()), (1, HashSet::from([thread::current().id()])));
    with_threads(1, caller_only);
    in_own_process(&[("SINEW_THREADS", "1")], caller_only);
}

#[test]
fn a_misspelt_setting_is_an_error() {
    in_own_process(&[("SINEW_ISA", "avx3")], || {
        assert_error(Tensor::new(1.0, cpu()), "SINEW_ISA: expected avx512, avx2-vnni, avx2 or baseline, got \"avx3\"");
    });
}

#[test]
fn each_task_runs_once_also_when_nested() {
    for count in (0..300).map(|round| round % 23) {
        let runs: Vec<_> = (0..count * 3).map(|_| AtomicUsize::new(0)).collect();
        for_each_index(count, |outer| {
            for_each_index(3, |inner| _ = runs[outer * 3 + inner].fetch_add(1, Ordering::Relaxed))
        });
        assert!(runs.into_iter().all(|runs| runs.into_inner() == 1));
    }
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
    in_own_process(&[("SINEW_THREADS", "2")], || {
        assert!(std::panic::catch_unwind(|| for_each_index(8, |index| assert_ne!(index, 7))).is_err());
        assert!((0..50).any(|_| helpers().len() == 2));
    });
}

#[test]
fn thirty_two_threads_give_the_bits_of_one() {
    in_own_process(&[("SINEW_THREADS", "32")], || {
        let input = |shape: &[usize]| noise(shape).to_device(cpu()).unwrap();
        let (x, images) = (input(&[300, 3, 24]), input(&[1, 40, 30, 30]));
        let attend = |options: AttentionOptions| x.attention(&x, &x, &options);
        let ops: [&dyn Fn() -> Result<Tensor>; 4] = [
            &|| attend(AttentionOptions::new()),
            &|| attend(AttentionOptions::new().causal(true)),
            &|| input(&[200, 300]).matmul(&input(&[300, 500])),
            &|| images.conv2d(&input(&[40, 40, 3, 3]), None, ConvOptions::new()),
        ];
        for op in ops {
            assert_close(&op().unwrap(), &with_threads(1, op).unwrap(), 0.0);
        }
    });
}
