//! Sums of many equal terms, whose rounding errors all point the same way.

use sinew_autodiff::{grad, vjp};
use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Ragged, Result, Tensor};
use sinew_ops_cpu::{cpu, with_threads};
use sinew_testkit::{device, difference, noise, tensor, values};

/// Summed in order, this many tenths are off by more than a ten-thousandth.
const MANY: usize = 100_000;

fn tenths(shape: &[usize]) -> Result<Tensor> {
    Tensor::full(shape, 0.1, DType::F32, device())
}

fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::zeros(shape, dtype, device())
}

/// The gradient of `function` at `x`, for a cotangent of tenths.
fn pulled(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    let (y, pullback) = vjp(function, x)?;
    pullback.call(&tenths(y.shape())?)
}

#[track_caller]
fn assert_all(name: &str, got: &Tensor, want: f64, tolerance: f64) {
    let want = tensor(want).broadcast_to(got.shape()).unwrap();
    assert_eq!(difference(got, &want, 0.0, tolerance), None, "{name}");
}

#[test]
fn a_running_sum_of_a_million_terms() -> Result<()> {
    assert_all("f32", &tenths(&[1_000_000])?.cumsum(0)?.at(0, -1)?, 100_000.0, 2e-7);
    assert_all("f64", &tensor(0.1).broadcast_to([MANY])?.cumsum(0)?.at(0, -1)?, 10_000.0, 1e-15);
    assert_all("columns", &tenths(&[MANY, 3])?.cumsum(0)?.at(0, -1)?, 10_000.0, 2e-7);
    assert_all("gradient", &pulled(|x| x.cumsum(0), &tenths(&[MANY])?)?.at(0, 0)?, 10_000.0, 2e-7);
    let infinite = tensor([1.0, f64::INFINITY, 1.0]).cumsum(0)?;
    assert_eq!(values(&infinite), [1.0, f64::INFINITY, f64::INFINITY]);
    Ok(())
}

#[test]
fn many_terms_for_one_target() -> Result<()> {
    let (x, table, ids) = (tenths(&[MANY, 2])?, zeros(&[1, 2], DType::F32)?, zeros(&[MANY], DType::I64)?);
    let (each, pixel) = (zeros(&[MANY, 2], DType::I64)?, tenths(&[1, 1, 1, 1])?);
    let sequence = Ragged::new(x.clone(), [MANY])?;
    let rows = [
        ("sum", x.sum(0)?),
        ("mean", x.mean(0)?.mul(MANY)?),
        ("index_add", table.index_add(&ids, &x, 0)?),
        ("scatter_add", table.scatter_add(&each, &x, 0)?),
        ("gather_add", tenths(&[1, 2])?.gather_add(&ids.unsqueeze(0)?)?),
        ("the gradient of take", pulled(|table| table.take(&ids, 0), &table)?),
        ("the gradient of gather", pulled(|table| table.gather(&each, 0), &table)?),
        ("the gradient of gather_add", pulled(|table| table.gather_add(&ids.reshape([-1, 2])?), &table)?),
        ("reduce_sum", sequence.reduce_sum()?),
        ("reduce_mean", sequence.reduce_mean()?.mul(MANY)?),
        ("avg_pool2d", x.reshape([1, 2, 1, MANY])?.avg_pool2d(PoolOptions::new([1, MANY]))?.mul(MANY)?),
        ("adaptive_avg_pool2d", x.reshape([1, 2, MANY, 1])?.adaptive_avg_pool2d(1)?.mul(MANY)?),
        ("the gradient of a pixel in many windows", pulled(|x| x.adaptive_avg_pool2d([250, 400]), &pixel)?),
        ("a layer norm's bias", pulled(|bias| x.layer_norm([2], None, Some(bias), 1e-5), &tenths(&[2])?)?),
    ];
    rows.iter().for_each(|(name, got)| assert_all(name, got, 10_000.0, 5e-6));
    Ok(())
}

#[test]
fn a_mean_is_finite_where_its_sum_is_not() -> Result<()> {
    for count in [4, 300] {
        let x = Tensor::full([count, 2], 2e38, DType::F32, device())?;
        let image = x.reshape([1, 2, 1, count])?;
        assert_all("reduce_mean", &Ragged::new(x.clone(), [count])?.reduce_mean()?, 2e38, 1e-6);
        assert_all("avg_pool2d", &image.avg_pool2d(PoolOptions::new([1, count]))?, 2e38, 1e-6);
        assert_all("adaptive_avg_pool2d", &image.adaptive_avg_pool2d(1)?, 2e38, 1e-6);
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_half_that_is_used_many_times() -> Result<()> {
    let uses = |x: &Tensor| Tensor::stack(&(0..1000).map(|_| x.neg()).collect::<Result<Vec<_>>>()?, 0)?.sum(..);
    assert_all("bf16", &grad(uses)(&tensor(1.0f32).cast(DType::BF16)?)?, -1000.0, 0.0);
    Ok(())
}

/// On a GPU the order of a product's sums is cuBLASLt's choice.
#[test]
fn long_products_on_the_cpu() -> Result<()> {
    const ROWS: usize = 4_000_000;
    let full = |shape: &[usize], value: f64| Tensor::full(shape, value, DType::F32, cpu());
    let (x, dy) = (full(&[ROWS, 2], 1.0)?, full(&[ROWS, 1], 0.1)?);
    assert_all("batch_outer", &x.batch_outer(&dy)?, 400_000.0, 2e-5);
    let maxout = |[weight, bias]: &[Tensor; 2]| x.linear_maxout(weight, bias);
    for gradient in vjp(maxout, &[full(&[1, 1, 2], 0.0)?, full(&[1, 1], 0.0)?])?.1.call(&dy)? {
        assert_all("maxout", &gradient, 400_000.0, 2e-5);
    }
    Ok(())
}

#[test]
fn crowded_and_lone_targets_mix_at_any_thread_count() -> Result<()> {
    let ids = (0..3000i64).map(|at| if at % 3 == 0 { at % 700 } else { 350 * (at % 2) + 1 }).collect();
    let ids = Tensor::from_vec(ids, [3000], device())?;
    let (x, terms) = (noise(&[2, 700, 40]), noise(&[2, 3000, 40]));
    let sums = |dtype| {
        let (x, terms) = (x.cast(dtype)?, terms.cast(dtype)?);
        let embed = |table: &Tensor| table.gather_add(&ids.reshape([-1, 2])?);
        let embedded = vjp(embed, &x.at(0, 0)?)?.1.call(&terms.at(0, 0)?.narrow(0, 0, 1500)?)?;
        Tensor::concat(&[x.index_add(&ids, &terms, 1)?, embedded.unsqueeze(0)?], 0)
    };
    let (mut want, targets) = (values(&x), values(&ids));
    for (at, term) in values(&terms).into_iter().enumerate() {
        let id = targets[at / 40 % 3000] as usize;
        want[(at / 40 / 3000 * 700 + id) * 40 + at % 40] += term;
    }
    let (got, exact) = (sums(DType::F32)?, sums(DType::F64)?);
    assert_eq!(difference(&exact.narrow(0, 0, 2)?, &Tensor::from_vec(want, x.shape(), device())?, 1e-9, 0.0), None);
    assert_eq!(difference(&got, &exact, 1e-4, 1e-6), None);
    assert_eq!(values(&got), values(&with_threads(1, || sums(DType::F32))?));
    Ok(())
}
