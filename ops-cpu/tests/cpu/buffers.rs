//! The pool of buffers.

use sinew_ops_cpu::release_buffers;
use sinew_ops_cpu::toolkit::Buffer;
use sinew_testkit::{CountingAllocator, Dice, assert_error, in_own_process};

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

#[test]
fn an_impossible_size_is_an_error() {
    for len in [1 << 58, usize::MAX] {
        assert_error(Buffer::<f32>::new(len).map(drop), "cpu: out of memory");
    }
}
