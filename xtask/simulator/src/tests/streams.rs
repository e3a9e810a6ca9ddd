use super::api::{call, download, make, ok, open, upload};
use crate::status::*;

const RELAXED: u32 = 2;

/// A kernel that adds one to each thread's number.
fn increment() -> usize {
    let text = super::kernel("ld.global.u64 %x, [%out]; add.u64 %x, %x, 1;") + "\0";
    let module = make!(cuModuleLoadData(text.as_ptr()));
    make!(cuModuleGetFunction(module, c"test".as_ptr()))
}

fn launch(function: usize, [blocks_y, threads, shared]: [u32; 3], buffer: usize, stream: usize) -> Code {
    let arguments = [&raw const buffer];
    call!(cuLaunchKernel(function, 1, blocks_y, 1, threads, 1, 1, shared, stream, arguments.as_ptr(), 0))
}

#[test]
fn refused_calls_leave_the_context_usable() {
    let stream = open(0);
    let (function, buffer) = (increment(), upload(&[7u64], stream));
    for sizes in [[0, 1, 0], [65536, 1, 0], [1, 0, 0], [1, 65, 0], [1, 1, 48 << 10]] {
        assert_eq!(launch(function, sizes, buffer, stream), INVALID_VALUE, "{sizes:?}");
    }
    let mut address = 0usize;
    assert_eq!(call!(cuMemAllocAsync(&raw mut address, 1u64 << 40, stream)), OUT_OF_MEMORY);
    assert_eq!(download::<u64, 2>(buffer, stream), Err(INVALID_VALUE));
    assert_eq!(
        std::thread::spawn(move || launch(function, [1, 1, 0], buffer, stream)).join().unwrap(),
        INVALID_CONTEXT
    );
    assert_eq!(launch(function, [1, 1, 0], buffer, stream), 0);
    assert_eq!(download(buffer, stream), Ok([8u64]));
}

#[test]
fn a_stream_sees_another_streams_work_only_after_waiting() {
    let (first, second) = (open(0), open(0));
    let buffer = upload(&[7u64], first);
    ok!(cuStreamSynchronize(first));
    assert_eq!(launch(increment(), [1, 1, 0], buffer, first), 0);
    assert_eq!(download(buffer, second), Ok([7u64]));
    ok!(cuStreamSynchronize(first));
    assert_eq!(download(buffer, second), Ok([8u64]));
}

#[test]
fn a_capture_replays_its_launches() {
    let stream = open(0);
    let (function, buffer, mut graph) = (increment(), upload(&[0u64], stream), 0usize);
    ok!(cuStreamBeginCapture_v2(stream, RELAXED));
    assert_eq!(launch(function, [1, 1, 0], buffer, stream), 0);
    ok!(cuStreamEndCapture(stream, &raw mut graph));
    let executable = make!(cuGraphInstantiateWithFlags(graph, 0));
    (0..3).for_each(|_| ok!(cuGraphLaunch(executable, stream)));
    assert_eq!(download(buffer, stream), Ok([3u64]));
}

#[test]
fn a_call_that_cannot_be_captured_ruins_the_capture() {
    let stream = open(0);
    let (buffer, host) = (upload(&[7u64], stream), 0u64);
    let cases: [(&str, &dyn Fn() -> Code); 5] = [
        ("wait", &|| call!(cuStreamSynchronize(stream))),
        ("upload", &|| call!(cuMemcpyHtoDAsync_v2(buffer, &raw const host, 8, stream))),
        ("download", &|| download::<u64, 1>(buffer, stream).unwrap_err()),
        ("allocate", &|| call!(cuMemAllocAsync([0u64].as_mut_ptr(), 8, stream))),
        ("free", &|| call!(cuMemFreeAsync(buffer, stream))),
    ];
    for (name, attempt) in cases {
        let mut graph = 0usize;
        ok!(cuStreamBeginCapture_v2(stream, RELAXED));
        assert_eq!(attempt(), STREAM_CAPTURE_UNSUPPORTED, "{name}");
        assert_eq!(call!(cuStreamEndCapture(stream, &raw mut graph)), STREAM_CAPTURE_INVALIDATED, "{name}");
    }
    assert_eq!(download(buffer, stream), Ok([7u64]));
}

#[test]
fn modes_that_are_not_simulated_are_refused() {
    let (stream, mut word) = (open(0), 0usize);
    let pool = make!(cuDeviceGetDefaultMemPool(0));
    let cases = [
        ("the legacy stream", call!(cuStreamSynchronize(0))),
        ("a blocking stream", call!(cuStreamCreate(&raw mut word, 0))),
        ("a global capture", call!(cuStreamBeginCapture_v2(stream, 0))),
        ("a graph that frees on launch", call!(cuGraphInstantiateWithFlags(&raw mut word, 0, 1))),
        ("a pool's rules of reuse", call!(cuMemPoolSetAttribute(pool, 1, &raw const word))),
        ("a carveout", call!(cuFuncSetAttribute(increment(), 9, 50))),
    ];
    for (name, code) in cases {
        assert_eq!(code, NOT_SUPPORTED, "{name}");
    }
}

/// The only test on the second device, which it ruins.
#[test]
fn a_fault_is_sticky() {
    let stream = open(1);
    let (function, buffer) = (increment(), upload(&[0u64], stream));
    ok!(cuMemFreeAsync(buffer, stream));
    assert_eq!(launch(function, [1, 1, 0], buffer, stream), 0);
    assert_eq!(call!(cuStreamSynchronize(stream)), ILLEGAL_ADDRESS);
    assert_eq!(launch(function, [1, 1, 0], buffer, stream), ILLEGAL_ADDRESS);
}
