use super::run;
use crate::float::{BF16, F16, Rounding};
use crate::memory::POISON;

#[test]
fn instructions_give_the_bits_that_ptx_defines() {
    let cases: &[(&str, u32)] = &[
        ("mul.hi.s32 %r0, -2, 0x40000001", 0xffff_ffff),
        ("mul.hi.u32 %r0, -2, 0x40000001", 0x4000_0000),
        ("div.s32 %r0, -7, 2", -3i32 as u32),
        ("rem.s32 %r0, -7, 2", -1i32 as u32),
        ("div.u32 %r0, -1, 1", u32::MAX),
        ("rem.u32 %r0, -1, 10", 5),
        ("min.s32 %r0, -1, 1", u32::MAX),
        ("min.u32 %r0, -1, 1", 1),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 2, 3", 6),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 3", 1),
        ("shr.s32 %r0, -8, 99", u32::MAX),
        ("shr.u32 %r0, -8, 32", 0),
        ("shf.l.wrap.b32 %r0, 0x80000001, 0x80000001, 33", 3),
        ("bfe.s32 %r0, 0xf0, 4, 4", u32::MAX),
        ("bfi.b32 %r0, 0xff, 0x1000, 4, 4", 0x10f0),
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x7810", 0x77ff_1180),
        ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96", 0x96),
        ("clz.b32 %r0, 1", 31),
        ("dp4a.u32.s32 %r0, 0xff000002, 0xff000003, 1000", 751),
        ("add.rp.f32 %r0, 0f3F800000, 0f00000001", 0x3f80_0001),
        ("fma.rm.f32 %r0, 0f3F800000, 0f3F800000, 0f80000001", 0x3f7f_ffff),
        ("sub.rm.f32 %r0, 0f3F800000, 0f3F800000", 0x8000_0000),
        ("mul.rz.f32 %r0, 0f7F000000, 0f7F000000", 0x7f7f_ffff),
        ("div.rz.f32 %r0, 0f3F800000, 0f40400000", 0x3eaa_aaaa),
        ("add.ftz.f32 %r0, 0f00000001, 0f00000001", 0),
        ("max.f32 %r0, 0fFFC00000, 0f3F800000", 0x3f80_0000),
        ("max.NaN.f32 %r0, 0fFFC00000, 0f3F800000", 0x7fff_ffff),
        ("max.f32 %r0, 0fBF800000, 0fC0000000", 0xbf80_0000),
        ("ex2.approx.f32 %r0, 0fC3150000", 1),
        ("cvt.rmi.u8.f32 %r0, 0fBF000000", 0),
        ("min.f32 %r0, 0f00000000, 0f80000000", 0x8000_0000),
        ("setp.ne.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 2, %p", 2),
        ("setp.neu.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 2, %p", 1),
        ("cvt.rni.s32.f32 %r0, 0f40200000", 2),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7fff_ffff),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x8000_0000),
        ("cvt.rz.f32.u64 %r0, -1", 0x5f7f_ffff),
        ("cvt.sat.s8.s32 %r0, -300", -128i32 as u32),
        ("cvt.rn.f16.f32 %r0, 0f477FF000", 0x7c00),
        ("cvt.rz.f16.f32 %r0, 0f477FF000", 0x7bff),
        ("cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000", 0x3f80_3f82),
        ("cvt.f32.f16 %r0, 1", 0x3380_0000),
        ("cvt.pack.sat.s8.s32.b32 %r0, 300, -2, 0xabcd", 0xabcd_7ffe),
        ("ld.const.u32 %r0, [table+4]", 6),
        ("ld.const.u32 %r0, [table+8]", 0),
        ("ld.local.u32 %r0, [frame+4]", POISON as u32),
        ("st.local.u8 [frame], 200; cvta.local.u64 %d0, frame; ld.s8 %r0, [%d0]", -56i32 as u32),
        ("{ .param .b32 a; .param .b32 b; st.param.b32 [a], 21; call (b), double, (a); ld.param.b32 %r0, [b]; }", 42),
    ];
    for &(code, expected) in cases {
        assert_eq!(run(&format!("{code}; cvt.u64.u32 %x, %r0;"), 1), Ok(vec![expected.into()]), "{code}");
    }
}

#[test]
fn half_formats_round_trip_every_number() {
    for format in [F16, BF16] {
        for bits in (0..1 << 16).filter(|&bits| !format.decode(bits).is_nan()) {
            assert_eq!(format.encode(format.decode(bits), Rounding::NearestEven), bits);
        }
    }
}

#[test]
fn threads_work_together() {
    const OWN_WORD: &str = "mad.lo.u32 %r7, %t, 4, tile;";
    type Expected = fn(u32) -> u32;
    let cases: &[(&str, &str, Expected)] = &[
        ("butterfly", "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", |t| t ^ 5),
        ("down in eights", "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;", |t| if t % 8 < 5 { t + 3 } else { t }),
        ("up", "shfl.sync.up.b32 %r0, %t, 1, 0, -1;", |t| if t % 32 == 0 { t } else { t - 1 }),
        ("ballot", "setp.lt.u32 %p, %t, 35; vote.sync.ballot.b32 %r0, !%p, -1;", |t| if t < 32 { 0 } else { !7 }),
        ("match", "shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;", |t| 15 << (t % 32 / 4 * 4)),
        ("reduce", "redux.sync.max.u32 %r0, %t, -1;", |t| t | 31),
        ("count", "setp.lt.u32 %p, %t, 40; bar.red.popc.u32 %r0, 0, %p;", |_| 40),
        (
            "loops of different lengths meet again",
            "mov.u32 %r1, 0; again: add.u32 %r1, %r1, 1; setp.le.u32 %p, %r1, %t; @%p bra again; \
             shfl.sync.idx.b32 %r0, %r1, 31, 31, -1;",
            |t| (t | 31) + 1,
        ),
        (
            "a shuffle waits for lanes in later code",
            "mov.u32 %r1, 1; setp.eq.u32 %p, %t, 0; @%p bra cold; back: shfl.sync.idx.b32 %r0, %r1, 0, 31, -1; \
             bra end; cold: mov.u32 %r1, 9; bra back; end:",
            |t| if t < 32 { 9 } else { 1 },
        ),
        (
            "through shared memory",
            "st.shared.u32 [%r7], %t; bar.sync 0; mad.lo.u32 %r1, %t, -4, tile; ld.shared.u32 %r0, [%r1+252];",
            |t| 63 - t,
        ),
        (
            "atomic sum",
            "st.shared.u32 [%r7], 0; bar.sync 0; red.shared.add.u32 [tile], %t; bar.sync 0; ld.shared.u32 %r0, [tile];",
            |_| 2016,
        ),
        (
            "a copy lands only when waited for",
            "st.global.u32 [%out], %t; cp.async.ca.shared.global [%r7], [%out], 4; cp.async.commit_group; \
             cp.async.wait_group 1; ld.shared.u32 %r1, [%r7]; cp.async.wait_group 0; ld.shared.u32 %r0, [%r7]; \
             xor.b32 %r0, %r0, %r1;",
            |t| t ^ POISON as u32,
        ),
        (
            "ldmatrix",
            "st.shared.u32 [%r7], %t; bar.sync 0; and.b32 %r1, %t, 15; mad.lo.u32 %r1, %r1, 16, tile; \
             ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r0}, [%r1];",
            |t| 32 + t % 32,
        ),
        (
            // A is t / 4 in its upper right quarter, and B is -(t / 4) in its lower half.
            "mma",
            "shr.u32 %r1, %t, 2; mul.lo.u32 %r2, %r1, 0x01010101; neg.s32 %r3, %r1; prmt.b32 %r3, %r3, 0, 0; \
             mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%r4, %r0, %r5, %r6}, {0, 0, %r2, 0}, {0, %r3}, \
             {0, 9000, 0, 0};",
            |t| 9000 - 16 * (t / 4) * (t / 32 * 8 + t % 4 * 2 + 1),
        ),
    ];
    for (name, code, expected) in cases {
        let expected = (0..64).map(|thread| expected(thread).into()).collect();
        assert_eq!(run(&format!("{OWN_WORD} {code} cvt.u64.u32 %x, %r0;"), 64), Ok(expected), "{name}");
    }
}
