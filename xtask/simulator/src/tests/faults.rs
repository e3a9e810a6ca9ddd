use super::run;
use crate::memory::Memory;

#[test]
fn a_bad_kernel_is_stopped_with_the_cause() {
    let cases = [
        ("ld.global.u8 %r0, [%out+8];", "thread [63, 0, 0]: 1 bytes at"),
        ("ld.global.u8 %r0, [%out+-1];", "offset -1 in 512 bytes"),
        ("ld.global.v2.u32 {%r0, %r1}, [%out+4];", "not aligned to 8 bytes"),
        ("ld.global.u32 %r0, [%x];", "0x0 is in no allocation"),
        ("st.shared.u32 [tile+512], 1;", "offset 512 in 512 bytes"),
        ("st.local.u32 [frame+8], 1;", "offset 8 in 8 bytes"),
        ("ld.param.u32 %r0, [buffer+8];", "offset 8 in 8 bytes"),
        ("st.shared.u32 [tile], %t;", "races in shared memory with a write"),
        ("setp.eq.u32 %p, %t, 40; @%p st.shared.u32 [tile], 1; @!%p ld.shared.u32 %r0, [tile];", "races in shared"),
        ("ld.shared.u32 %r0, [tile]; setp.eq.u32 %p, %t, 0; bar.warp.sync -1; @%p st.shared.u32 [tile], 1;", "races"),
        ("setp.lt.u32 %p, %t, 32; @%p bar.sync 0; bar.sync 0;", "while other threads wait at"),
        (
            "setp.lt.u32 %p, %t, 4; @%p shfl.sync.idx.b32 %r0, %t, 0, 31, -1; bar.sync 0;",
            "lanes 0xfffffff0 never reach",
        ),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;", "not in its own member mask"),
        ("trap;", "trapped, in PTX line 22: `trap;`"),
        ("frobnicate.b32 %r0, 1;", "unknown instruction, in PTX line 22: `frobnicate.b32 %r0, 1;`"),
        ("add.oddly.s32 %r0, 1, 2;", "unknown modifier `.oddly`"),
    ];
    for (code, expected) in cases {
        let message = run(code, 64).expect_err(code);
        assert!(message.starts_with("kernel `test`") && message.contains(expected), "{code}: {message}");
    }
}

#[test]
fn memory_belongs_to_one_device_until_it_is_freed() {
    let mut memory = Memory::default();
    let address = memory.reserve(1, 4).unwrap();
    memory.make_live(address);
    assert!(f32::from_le_bytes(memory.bytes(1, address, 4).unwrap().as_chunks().0[0]).is_nan());
    assert!(memory.bytes(0, address, 4).unwrap_err().message.ends_with("is on device 1, not 0"));
    memory.release(address);
    assert!(memory.bytes(1, address, 4).unwrap_err().message.ends_with("is in a freed allocation of 4 bytes"));
}
