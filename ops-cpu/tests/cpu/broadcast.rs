//! Element-wise ops on tensors of many tiles, with an operand that repeats.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{DType, Result};
use sinew_ops_cpu::cpu;
use sinew_testkit::{noise, values};

#[test]
fn a_broadcast_operand_gives_the_bits_of_its_copy() -> Result<()> {
    let cases: [(&[usize], [&[usize]; 2]); 6] = [
        (&[700, 72], [&[72], &[72]]),
        (&[5, 101, 72], [&[5, 1, 72], &[72]]),
        (&[3, 2000, 3], [&[3, 1, 3], &[3, 2000, 1]]),
        (&[9, 40, 7, 5], [&[9, 1, 1, 5], &[7, 5]]),
        (&[40, 3, 960], [&[40, 1, 960], &[3, 1]]),
        (&[2, 9, 1500], [&[2, 1, 1500], &[1500]]),
    ];
    static MIXED: Formula<3> = Formula::new("mixed", ["x", "y", "z"], |[x, y, z]| [x * y + z]);
    for (shape, repeated) in cases {
        for dtype in [DType::F32, DType::F64, DType::I8] {
            let draw = |shape| noise(shape).to_device(cpu())?.mul(9)?.cast(dtype);
            let (x, y, z) = (draw(shape)?, draw(repeated[0])?, draw(repeated[1])?);
            let copies = [y.broadcast_to(shape)?.contiguous()?, z.broadcast_to(shape)?.contiguous()?];
            let expected = MIXED.apply([&x, &copies[0], &copies[1]].map(Into::into))?;
            assert!(values(&MIXED.apply([&x, &y, &z].map(Into::into))?) == values(&expected), "{shape:?} of {dtype}");
        }
    }
    Ok(())
}
