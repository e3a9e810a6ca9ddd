//! The short way that small element-wise ops take.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::internal::Builder;
use sinew_ops_core::{DType, Operand, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{noise, values};

fn on_cpu(shape: &[usize]) -> Tensor {
    noise(shape).to_device(cpu()).unwrap()
}

#[test]
fn small_ops_give_the_bits_of_large_ones() -> Result<()> {
    static MIXED: Formula<3> = Formula::new("mixed", ["x", "y", "k"], |[x, y, k]| [x.gt(y).select(x * k, y - 2.0) + x]);
    let cases: [(&[usize], &[usize]); 9] = [
        (&[], &[]),
        (&[3, 5], &[3, 5]),
        (&[3, 5], &[5]),
        (&[3, 5], &[3, 1]),
        (&[3, 5], &[]),
        (&[3, 1], &[3, 5]),
        (&[2, 1, 2, 3, 2], &[2, 1, 1]),
        (&[8, 16], &[1, 16]),
        (&[32, 32], &[32, 32]),
    ];
    for (left, right) in cases {
        for dtype in [DType::F32, DType::F64, DType::F16, DType::I8] {
            let (x, y) = (on_cpu(left).mul(9)?.cast(dtype)?, on_cpu(right).mul(9)?.cast(dtype)?);
            let mixed = |x: &Tensor| MIXED.apply([x.into(), (&y).into(), 3.into()]);
            let large = mixed(&x.broadcast_to([&[1025], left].concat())?)?.narrow(0, 1024, 1)?;
            assert_eq!(values(&mixed(&x)?), values(&large), "{left:?} and {right:?} of {dtype}");
        }
    }
    Ok(())
}

#[test]
fn operands_that_do_not_fit_are_declined() -> Result<()> {
    let builder = Builder::new("sum");
    let program = builder.finish(&[builder.input(DType::F32) + builder.input(DType::F32)])?;
    let run = |operands: &[Operand<'_>]| cpu().backend().run_directly(&program, operands);
    let x = on_cpu(&[2, 3]);
    assert_eq!(run(&[(&x).into(), (&x).into()]).map(|sum| values(&sum)), Some(values(&x.mul(2)?)));
    for other in [x.cast(DType::U8)?, on_cpu(&[3]).cast(DType::U8)?, on_cpu(&[2]), on_cpu(&[3, 2]), on_cpu(&[1, 2, 3])]
    {
        assert!(run(&[(&x).into(), (&other).into()]).is_none(), "{}", other.meta());
    }
    assert!(run(&[(&x).into()]).is_none() && run(&[1.into(), 2.into()]).is_none());
    Ok(())
}
