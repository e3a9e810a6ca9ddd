//! Each distribution is a function of the bits of Threefry, which a plain loop computes here.

use std::f64::consts::TAU;

use sinew_ops_core::{DType, Key, Tensor};
use sinew_testkit::device;
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, hold};

/// The counters from here up make keys. Normal numbers take their angles from half of it on.
const KEYS: u64 = 1 << 63;

fn threefry(key: u64, counter: u64) -> u64 {
    let keys = [key as u32, (key >> 32) as u32, key as u32 ^ (key >> 32) as u32 ^ 0x1bd1_1bda];
    let (mut low, mut high) = (counter as u32, (counter >> 32) as u32);
    for round in 0..=20 {
        if round % 4 == 0 {
            low = low.wrapping_add(keys[round / 4 % 3]);
            high = high.wrapping_add(keys[(round / 4 + 1) % 3]).wrapping_add(round as u32 / 4);
        }
        if round < 20 {
            low = low.wrapping_add(high);
            high = high.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ low;
        }
    }
    u64::from(high) << 32 | u64::from(low)
}

/// The word at a position of the stream that starts at counter `first`, in 64 bits or in 32.
fn word(key: u64, first: u64, at: usize, wide: bool) -> u64 {
    if wide {
        threefry(key, first + at as u64)
    } else {
        threefry(key, first + at as u64 / 2) >> (at % 2 * 32) & 0xffff_ffff
    }
}

fn unit(key: u64, first: u64, at: usize, dtype: DType) -> f64 {
    let range = 1u64 << if dtype == DType::F64 { 53 } else { 24 };
    (word(key, first, at, dtype == DType::F64) % range) as f64 / range as f64
}

/// Draws from a batch of keys in any layout. `naive` takes a key and a row-major position.
fn drawn(
    d: &mut Draw,
    dtype: DType,
    op: &dyn Fn(&Key, &[usize]) -> sinew_ops_core::Result<Tensor>,
    naive: &dyn Fn(u64, usize) -> f64,
) {
    let (batch, shape) = (d.pick(&[&[][..], &[], &[0], &[3], &[2, 2]]), d.shape(0..=4));
    let (keys, shape) = (d.array(batch, DType::U64), d.counts(&shape));
    let naive = || {
        let len = shape.iter().product();
        let all = keys.data.iter().flat_map(|&key| (0..len).map(move |at| naive(key as u64, at)));
        Array::new(&[&keys.shape[..], &shape].concat(), dtype, all.collect())
    };
    d.check([&keys], |[keys]| op(&Key::from_tensor(keys.clone()), &shape), naive);
}

fn dtype(d: &mut Draw, usual: &[DType]) -> DType {
    if d.spoil() { d.pick(ANY) } else { d.pick(usual) }
}

fn is_drawn(probability: f64, key: u64, at: usize) -> bool {
    word(key, 0, at, false) < (probability * 2f64.powi(32)) as u64
}

#[test]
fn distributions_and_keys() {
    hold(
        24,
        &[
            ("bits", |d| {
                let dtype = dtype(d, &[DType::U32, DType::U64]);
                drawn(d, dtype, &|key, shape| key.bits(shape, dtype), &|key, at| {
                    word(key, 0, at, dtype == DType::U64) as f64
                });
            }),
            ("uniform", |d| {
                let dtype = dtype(d, FLOATS);
                drawn(d, dtype, &|key, shape| key.uniform(shape, dtype), &|key, at| unit(key, 0, at, dtype));
            }),
            ("normal", |d| {
                let dtype = dtype(d, FLOATS);
                let naive = |key, at| {
                    (-2.0 * (1.0 - unit(key, 0, at, dtype)).ln()).sqrt() * (TAU * unit(key, KEYS / 2, at, dtype)).cos()
                };
                drawn(d, dtype, &|key, shape| key.normal(shape, dtype), &naive);
            }),
            ("bernoulli", |d| {
                let chance = d.number(&[0.0, 0.3, 0.9, 1.0]);
                drawn(d, DType::Bool, &|key, shape| key.bernoulli(chance, shape), &|key, at| {
                    is_drawn(chance, key, at).into()
                });
            }),
            ("integers", |d| {
                let limit = d.count(&[1, 7, 1 << 33]);
                drawn(d, DType::I64, &|key, shape| key.integers(limit, shape), &|key, at| {
                    (word(key, 0, at, true) % limit as u64) as f64
                });
            }),
            ("permutation", |d| {
                let (seed, count) = (d.below(1000) as u64, d.count(&[0, 1, 17, 300]));
                let naive = || {
                    let mut order: Vec<_> = (0..count).collect();
                    order.sort_by_cached_key(|&at| word(seed, 0, at, true));
                    Array::from_fn(&[count], DType::I64, |at| order[at[0]] as f64)
                };
                d.expect(Key::new(seed, device()).and_then(|key| key.permutation(count)), naive);
            }),
            ("new keys", |d| {
                let (keys, number, count) =
                    (d.any_array(0..=3, &[DType::U64]), d.count(&[0, 5]) as u64, d.count(&[0, 1, 9]));
                let made = |keys: &[Tensor]| {
                    let key = Key::from_tensor(keys[0].clone());
                    let [_, second] = key.split()?;
                    Ok([key.fold_in(number)?, second, key.split_batch(count)?]
                        .map(|key| key.as_tensor().clone())
                        .into())
                };
                let numbered = |key: f64, number: u64| threefry(key as u64, KEYS | number) as f64;
                let naive = || {
                    let batch = |at: &[usize]| numbered(keys.at(&at[..keys.rank()]), at[keys.rank()] as u64);
                    let batch = Array::from_fn(&[&keys.shape[..], &[count]].concat(), DType::U64, batch);
                    vec![keys.map(|key| numbered(key, number)), keys.map(|key| numbered(key, 1)), batch]
                };
                d.check_all(&[&keys], &made, &naive);
            }),
            ("dropout and its mask", |d| {
                let (x, rate, seed) = (d.any_array(0..=5, FLOATS), d.number(&[0.1, 0.5, 1.0]), d.below(1000) as u64);
                let key = Key::new(seed, device()).unwrap();
                let dropped = |x: &Array| {
                    let element = |(at, x)| if is_drawn(1.0 - rate, seed, at) { x / (1.0 - rate) } else { 0.0 };
                    Array::new(&x.shape, x.dtype, x.data.iter().copied().enumerate().map(element).collect())
                };
                d.check([&x], |[x]| x.dropout(rate, &key), || dropped(&x));
                let masks = key.dropout_mask(&x.shape, rate, x.dtype).map(Vec::from_iter);
                d.expect_all(masks, &|| (rate > 0.0).then(|| dropped(&x.map(|_| 1.0))).into_iter().collect());
            }),
        ],
    );
}
