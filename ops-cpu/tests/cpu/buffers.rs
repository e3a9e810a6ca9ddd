//! The pool of buffers.

use std::thread;
use std::time::Duration;

use sinew_ops_cpu::release_buffers;
use sinew_ops_cpu::toolkit::Buffer;
use sinew_testkit::{CountingAllocator, Dice, assert_error, in_own_process, resident_bytes};

#[test]
fn a_freed_buffer_is_used_again() {
    in_own_process(&[], || {
        let mut first = Buffer::<u8>::new(5000).unwrap();
        first.fill(255);
        let address = first.as_ptr().addr();
        drop(first);
        let mask = Buffer::<bool>::new(4900).unwrap();
        assert_eq!((mask.as_ptr().addr(), address % 64), (address, 0));
        assert!(!mask.contains(&true), "old bytes are not valid as bool");
    });
}

#[test]
fn changing_sizes_do_not_pile_up() {
    in_own_process(&[], || {
        const LARGEST: usize = 8 << 20;
        let (mut dice, before) = (Dice(2), CountingAllocator::live_bytes());
        let peak = CountingAllocator::peak_bytes(|| {
            (0..300).for_each(|_| drop(Buffer::<u8>::new(dice.below(LARGEST)).unwrap()))
        });
        assert!(peak as usize <= LARGEST * 3 / 2 + (5 << 20), "{peak} bytes");
        release_buffers();
        assert!(CountingAllocator::live_bytes() - before < 10_000);
    });
}

/// Uses 96 MiB for a moment, in blocks that an allocator would keep: a live one follows them.
fn large_batch() -> Vec<u8> {
    // glibc keeps blocks up to the size of the largest that was freed.
    drop(std::hint::black_box(vec![0u8; 16 << 20]));
    let _batch = [(); 24].map(|()| Buffer::<u8>::zeroed(4 << 20).unwrap());
    vec![1; 1 << 20]
}

#[test]
fn a_peak_goes_back_to_the_system_during_small_requests() {
    in_own_process(&[], || {
        let Some(before) = resident_bytes() else { return };
        let _kept = large_batch();
        (0..400).for_each(|_| drop(Buffer::<f32>::zeroed(1000).unwrap()));
        let held = resident_bytes().unwrap() - before;
        assert!(held < 12 << 20, "{held} bytes");
    });
}

#[test]
fn a_peak_goes_back_to_the_system_when_no_op_follows() {
    in_own_process(&[], || {
        let Some(before) = resident_bytes() else { return };
        let _kept = large_batch();
        let is_back = |_| {
            thread::sleep(Duration::from_millis(50));
            resident_bytes().unwrap() - before < 12 << 20
        };
        assert!((0..1200).any(is_back));
    });
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [1 << 58, usize::MAX] {
        assert_error(Buffer::<f32>::new(len).map(drop), "cpu: out of memory");
    }
}
