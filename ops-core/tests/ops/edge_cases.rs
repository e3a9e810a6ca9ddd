//! Small inputs of the kinds that have broken other libraries.

use sinew_autodiff::{grad, jacfwd, jit, vjp, vmap};
use sinew_ops_core::{DType, ErrorKind, Result, Tensor};
use sinew_ops_cpu::{cpu, with_threads};
use sinew_testkit::{Check, assert_close, device, noise, tensor};

const NAN: f32 = f32::NAN;

#[test]
fn products_of_empty_matrices() {
    let product = |a: &[usize], b: &[usize]| {
        Check::new(&format!("{a:?} by {b:?}"), [noise(a), noise(b)], |[a, b]| {
            Ok([a.matmul(b)?, grad(|b| a.matmul(b)?.sum(..))(b)?])
        })
    };
    product(&[2, 0], &[0, 3]).gives(&[tensor([[0; 3]; 2]), noise(&[0, 3])]);
    product(&[0, 2], &[2, 3]).gives(&[noise(&[0, 3]), tensor([[0; 3]; 2])]);
    product(&[0, 2], &[5, 3]).fails_with("matmul: argument `b`: expected 2 rows");
}

#[test]
fn nan_wins_the_maximum_at_any_position() -> Result<()> {
    Check::new("short", [tensor([2.0, NAN, 7.0, NAN])], |[x]| Ok([x.max(..)?, x.argmax(..)?]))
        .gives(&[tensor(NAN), tensor(1)]);
    for position in [0, 15, 31, 32, 70, 5000, 9999] {
        let long = Tensor::iota(10_000, device())?.eq(position)?.select(NAN, &noise(&[10_000]))?;
        assert!(long.max(..)?.item::<f32>()?.is_nan() && long.min(..)?.item::<f32>()?.is_nan());
        assert_eq!(long.argmax(..)?.item::<i64>()?, position as i64);
        assert!(long.softmax(0)?.is_nan()?.all(..)?.item::<bool>()?);
    }
    Ok(())
}

#[test]
fn axes_and_masks_out_of_range() {
    let argmax =
        |axis: isize| Check::new("argmax", [tensor([[1.0f32, 9.0, 2.0], [8.0, 0.0, 3.0]])], move |[x]| x.argmax(axis));
    argmax(-1).gives(&[tensor([1, 0])]);
    argmax(2).fails_with("argmax: argument `axis`: expected an axis in -2..2, got 2");
    let masked = || [noise(&[5]), tensor([true; 3])];
    Check::new("cond_take", masked(), |[x, mask]| x.cond_take(mask)).fails_with("expected bool[5], got bool[3]");
    Check::new("select", masked(), |[x, mask]| mask.select(x, 0)).fails_with("broadcasts with [3], got [5]");
}

/// Each result is gigabytes to write, so the transforms take theirs together.
#[test]
fn positions_past_32_bits() -> Result<()> {
    let plus_one = |x: &Tensor| x + 1;
    for (rows, transformed) in [(32_768, false), (65_536, false), (65_536, true)] {
        let zeros = Tensor::zeros([], DType::U8, device())?.broadcast_to([rows, 65_537])?;
        match if transformed { jit(vmap(plus_one))(&zeros) } else { plus_one(&zeros) } {
            Ok(ones) => assert_eq!(ones.at(0, -1)?.at(0, -1)?.item::<u8>()?, 1),
            Err(error) => assert!(matches!(error.kind(), ErrorKind::OutOfMemory { .. }), "{error}"),
        }
    }
    Ok(())
}

/// Zeros that are never written take no memory, as long as they stay on the host.
#[test]
fn elements_past_32_bits_are_read_under_every_transform() -> Result<()> {
    let mut bytes = vec![0u8; 65_536 * 65_537];
    (bytes[32_768 * 65_537 - 1], bytes[65_536 * 65_537 - 1]) = (3, 5);
    let table = Tensor::from_vec(bytes, [65_536, 65_537], cpu())?;
    let inputs = [tensor([32_767, 65_535]), tensor([1.0f32, 2.0])];
    Check::new("last cells", inputs, |[rows, factors]| {
        let (rows, column) = (rows.to_device(cpu())?, table.at(1, -1)?);
        let places = ((rows.cast(DType::I64)? * 65_537)? + 65_536)?;
        let cells =
            [table.take(&rows, 0)?.at(1, -1)?, column.gather(&rows, 0)?, table.flatten(0, 1)?.take(&places, 0)?];
        Tensor::stack(&cells, 0)?.cast(DType::F32)?.to_device(factors.device())? * factors
    })
    .gives(&[tensor([[3.0, 10.0]; 3])]);
    Ok(())
}

#[test]
fn select_picks_values_and_gradients() {
    Check::new("sides", [tensor([true, false]), tensor([1.0, NAN]), tensor([f32::INFINITY, 2.0])], |[mask, x, y]| {
        let (picked, pullback) = vjp(|(x, y)| mask.select(x, y), &(x.clone(), y.clone()))?;
        Ok((pullback.call(&picked.ones_like()?)?, picked))
    })
    .gives(&[tensor([1, 0]), tensor([0, 1]), tensor([1, 2])]);

    let unguarded = grad(|x: &Tensor| x.gt(0)?.select(&x.log()?, 0)?.sum(..));
    let guarded = grad(|x: &Tensor| x.gt(0)?.select(&x.gt(0)?.select(x, 1)?.log()?, 0)?.sum(..));
    Check::new("log", [tensor([0.0f32, 2.0])], |[x]| Ok([unguarded(x)?, guarded(x)?]))
        .gives(&[tensor([NAN, 0.5]), tensor([0.0, 0.5])]);
}

#[test]
fn derivatives_at_kinks() {
    type Slope = fn(&Tensor) -> Result<Tensor>;
    let cases: [(&str, Slope, f32); 5] = [
        ("relu", |x| grad(Tensor::relu)(x), 0.0),
        ("relu, forwards", |x| jacfwd(Tensor::relu)(x), 0.0),
        ("abs", |x| grad(Tensor::abs)(x), 0.0),
        ("softplus", |x| grad(grad(Tensor::softplus))(x), 0.25),
        ("first power", |x| grad(grad(|x: &Tensor| x.pow(1)))(x), 0.0),
    ];
    for (name, slope, want) in cases {
        Check::new(name, [tensor(0.0f32)], |[x]| slope(x)).gives(&[tensor(want)]);
    }
}

#[test]
fn activations_survive_extreme_inputs() -> Result<()> {
    let x = tensor([-1e12f32, -1e4, 1e4, 1e12]);
    for activation in [Tensor::mish, Tensor::swish, Tensor::gelu, Tensor::gelu_approx, Tensor::softplus] {
        assert_close(&activation(&x)?, &x.relu()?, 1e-6);
        assert_close(&grad(|x| activation(x)?.sum(..))(&x)?, &tensor([0.0f32, 0.0, 1.0, 1.0]), 1e-6);
    }
    Ok(())
}

#[test]
fn repeated_rows_add_up_to_the_same_bits() -> Result<()> {
    let terms = tensor([1e8f32, 1.0, -1e8]).broadcast_to([1000, 3])?.reshape([3000, 1])?.broadcast_to([3000, 32])?;
    type Lookup = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let lookups: [Lookup; 3] = [
        |table, ids| table.take(ids, 0),
        |table, ids| table.gather_add(&ids.unsqueeze(1)?),
        |table, ids| table.hash_embed(ids, 0),
    ];
    let (table, ids) = (noise(&[50, 32]), tensor([0; 3000]));
    for lookup in lookups {
        let gradient = |terms: &Tensor| vjp(|table| lookup(table, &ids), &table)?.1.call_once(terms);
        let (first, jitted) = (with_threads(1, || gradient(&terms))?.to_le_bytes()?, jit(gradient));
        for run in 0..20 {
            let again = with_threads(1 + run % 3, || if run % 2 == 0 { gradient(&terms) } else { jitted(&terms) })?;
            assert!(again.to_le_bytes()? == first, "run {run}");
        }
    }
    Ok(())
}

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    let tenths = Tensor::full([3_000_000, 2], 0.1, DType::F32, device())?;
    assert_close(&tenths.sum(..)?, &tensor(600_000.0f32), 2e-6);
    assert_close(&tenths.sum(0)?, &tensor([300_000.0f32; 2]), 2e-6);
    Ok(())
}
