//! Random numbers, by their moments.

use sinew_ops_core::{DType, Key, Result, Tensor};
use sinew_ops_cpu::with_threads;
use sinew_testkit::{device, values};

const COUNT: usize = 200_001;

fn moment(x: &Tensor, power: i32) -> f64 {
    values(x).iter().map(|value| value.powi(power)).sum::<f64>() / x.len() as f64
}

#[test]
fn distributions_have_their_moments() -> Result<()> {
    let key = Key::new(3, device())?;
    let cases = [
        ("uniform", key.uniform([COUNT], DType::F32)?, [0.5, 1.0 / 3.0, 0.2]),
        ("uniform f64", key.uniform([COUNT], DType::F64)?, [0.5, 1.0 / 3.0, 0.2]),
        ("normal", key.normal([COUNT], DType::F32)?, [0.0, 1.0, 3.0]),
        ("normal f64", key.normal([COUNT], DType::F64)?, [0.0, 1.0, 3.0]),
        ("bernoulli", key.bernoulli(0.2, [COUNT])?, [0.2; 3]),
        ("always", key.bernoulli(1.0, [COUNT])?, [1.0; 3]),
        ("integers", key.integers(3, [COUNT])?, [1.0, 5.0 / 3.0, 17.0 / 3.0]),
        ("dropout", Tensor::ones([COUNT], DType::F32, device())?.dropout(0.5, &key)?, [1.0, 2.0, 8.0]),
    ];
    for (name, x, moments) in cases {
        for (power, want) in [1, 2, 4].into_iter().zip(moments) {
            let standard_error = ((moment(&x, 2 * power) - want * want).max(0.0) / COUNT as f64).sqrt();
            assert!((moment(&x, power) - want).abs() <= 4.0 * standard_error, "{name}, power {power}");
        }
    }
    Ok(())
}

#[test]
fn derived_keys_are_independent_and_repeatable() -> Result<()> {
    let key = Key::new(0, device())?;
    let draw = |key: &Key| key.normal([COUNT], DType::F32);
    let [first, second] = key.split()?;
    for other in [&key, &second, &Key::new(1, device())?] {
        assert!(moment(&(draw(&first)? * draw(other))?, 1).abs() < 0.01);
    }
    assert_eq!(values(&draw(&second)?), values(&with_threads(1, || draw(&key.fold_in(1)?))?));
    assert_eq!(values(&draw(&second)?), values(&draw(&key.split_batch(2)?)?.at(0, 1)?));
    Ok(())
}

#[test]
fn a_permutation_holds_each_number_once() -> Result<()> {
    let (shuffled, ordered) = (Key::new(5, device())?.permutation(1000)?, Tensor::iota(1000, device())?);
    assert_eq!(values(&shuffled.sort(0)?), values(&ordered));
    assert!(shuffled.eq(&ordered)?.sum(..)?.item::<i64>()? < 10);
    Ok(())
}
