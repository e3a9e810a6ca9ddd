use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::sequence::{SparseIndexing, murmur, sparse_linear};
use sinew_ops_core::{DType, Lengths, Result, Tensor};
use sinew_testkit::property::{Array, Draw, FLOATS, INTEGERS, hold};

use super::relu;

/// By NumPy's rules.
pub(super) fn matmul(a: &Array, b: &Array) -> Array {
    if a.rank() == 1 {
        let y = matmul(&a.reshape(&[1, a.shape[0]]), b);
        return y.without(y.rank() - b.rank().min(2));
    }
    if b.rank() == 1 {
        return matmul(a, &b.reshape(&[b.shape[0], 1])).without(a.rank() - 1);
    }
    let ((a_batch, &[rows, inner]), (b_batch, &[b_inner, columns])) =
        (a.shape.split_last_chunk().unwrap(), b.shape.split_last_chunk().unwrap());
    assert_eq!(inner, b_inner);
    let batch = Array::common_shape(&[a_batch, b_batch]);
    let stacked = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
    let (a, b) = (a.broadcast(&stacked([rows, inner])), b.broadcast(&stacked([inner, columns])));
    let element = |at: usize| {
        let (row, first) = (&a.data[at / columns * inner..], at / (rows * columns) * inner * columns + at % columns);
        (0..inner).map(|k| row[k] * b.data[first + k * columns]).sum()
    };
    Array::new(
        &stacked([rows, columns]),
        a.dtype,
        (0..stacked([rows, columns]).iter().product()).map(element).collect(),
    )
}

/// `x · weightᵀ + bias`
pub(super) fn linear(x: &Array, weight: &Array, bias: Option<&Array>) -> Array {
    let y = matmul(x, &weight.permute(&[1, 0]));
    bias.map_or(y.clone(), |bias| Array::zip(&[&y, &bias.reshape(&weight.shape[..1])], |x| x[0] + x[1]))
}

fn matrices(d: &mut Draw, flipped: [bool; 2], op: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>) {
    let ([rows, inner, columns], dtype) = (d.sizes(10), d.pick(FLOATS));
    let a = d.array(&if flipped[0] { [inner, rows] } else { [rows, inner] }, dtype);
    let b = d.array(&if flipped[1] { [columns, inner] } else { [inner, columns] }, dtype);
    let upright = |x: &Array, flipped| x.permute(if flipped { &[1, 0] } else { &[0, 1] });
    d.check([&a, &b], |[a, b]| op(a, b), || matmul(&upright(&a, flipped[0]), &upright(&b, flipped[1])));
}

#[test]
fn products() {
    hold(
        30,
        &[
            ("matmul", |d| {
                let ([rows, inner, columns], dtype) = (d.sizes(4), d.pick(FLOATS));
                let batch = d.pick(&[&[][..], &[], &[3], &[2, 2], &[2, 1, 2], &[0]]);
                let [a, b] = [[rows, inner], [inner, columns]].map(|matrix| {
                    let shape = if d.below(6) == 0 { vec![inner] } else { [&d.narrower(batch)[..], &matrix].concat() };
                    d.array(&shape, dtype)
                });
                d.check([&a, &b], |[a, b]| a.matmul(b), || matmul(&a, &b));
            }),
            ("linear and linear_relu", |d| {
                let ([rows, inputs, outputs], dtype) = (d.sizes(20), d.pick(FLOATS));
                let shape =
                    d.pick(&[vec![rows, inputs], vec![rows, inputs], vec![inputs], vec![2, rows.div_ceil(2), inputs]]);
                let [x, weight, bias] = [&shape[..], &[outputs, inputs], &[outputs]].map(|shape| d.array(shape, dtype));
                let (biased, rectified) = (d.flag(), d.flag());
                d.check(
                    [&x, &weight, &bias],
                    |[x, w, b]| match (rectified, biased) {
                        (true, true) => x.linear_relu(w, Some(b)),
                        (true, false) => x.linear_with(w, Epilogue::new().relu(true)),
                        _ => x.linear(w, biased.then_some(b)),
                    },
                    || linear(&x, &weight, biased.then_some(&bias)).map(|y| if rectified { relu(y) } else { y }),
                );
            }),
            ("gemm", |d| {
                let flipped = [d.flag(), d.flag()];
                matrices(d, flipped, &|a, b| a.gemm(b, flipped[0], flipped[1]));
            }),
            ("batch_dot", |d| matrices(d, [false, true], &|a, b| a.batch_dot(b))),
            ("batch_outer", |d| matrices(d, [true, false], &|a, b| a.batch_outer(b))),
            ("dot", |d| {
                let ([rows, inner, columns], dtype, vectors) = (d.sizes(4), d.pick(FLOATS), [d.below(2), d.below(2)]);
                let (a, b) =
                    (d.array(&[rows, inner][vectors[0]..], dtype), d.array(&[inner, columns][..2 - vectors[1]], dtype));
                d.check([&a, &b], |[a, b]| a.dot(b), || matmul(&a, &b));
            }),
        ],
    );
}

/// The bytes that an id is hashed as. The hashes of bytes have tests of their own, with published values.
fn bytes(id: f64) -> [u8; 8] {
    (id as i128 as u64).to_le_bytes()
}

fn hashes(ids: &Array, seed: u32) -> Array {
    let words = ids.data.iter().flat_map(|&id| murmur::x64_128(&bytes(id), seed).map(f64::from));
    Array::new(&[&ids.shape[..], &[4]].concat(), DType::U32, words.collect())
}

fn gather_add(table: &Array, ids: &Array) -> Array {
    let ([_, width], [rows, count]) = (table.sizes(), ids.sizes());
    Array::from_fn(&[rows, width], table.dtype, |at| {
        (0..count).map(|k| table.at(&[ids.position(&[at[0], k]), at[1]])).sum()
    })
}

#[test]
fn hashes_and_embeddings() {
    hold(
        30,
        &[
            ("hash", |d| {
                let (ids, seed) = (d.any_array(0..=4, INTEGERS), d.pick(&[0, 7, u32::MAX]));
                d.check([&ids], |[ids]| ids.hash(seed), || hashes(&ids, seed));
            }),
            ("ngrams", |d| {
                let (ids, n) = (d.any_array(1..=1, INTEGERS), d.count(&[1, 2, 3, 9]));
                let hash =
                    |run: &[f64]| murmur::hash64a(&run.iter().flat_map(|&id| bytes(id)).collect::<Vec<_>>(), 0) as f64;
                let naive = || {
                    let all: Vec<_> = if n == 0 { Vec::new() } else { ids.data.windows(n).map(hash).collect() };
                    Array::new(&[all.len()], DType::U64, all)
                };
                d.check([&ids], |[ids]| ids.ngrams(n), naive);
            }),
            ("gather_add", |d| {
                let ([rows, width, count], dtype, each) = (d.sizes(4), d.pick(FLOATS), d.pick(&[0, 1, 2, 4, 5]));
                let (table, ids) = (d.array(&[rows, width], dtype), d.positions(&[count, each], rows));
                d.check([&table, &ids], |[table, ids]| table.gather_add(ids), || gather_add(&table, &ids));
            }),
            ("hash_embed", |d| {
                let ([rows, width, count], dtypes) = (d.sizes(4), [d.pick(FLOATS), d.pick(INTEGERS)]);
                let (table, ids) = (d.array(&[rows, width], dtypes[0]), d.array(&[count], dtypes[1]));
                d.refused_if(rows == 0);
                let naive = || gather_add(&table, &hashes(&ids, 3).map(|word| word % table.shape[0] as f64));
                d.check([&table, &ids], |[table, ids]| table.hash_embed(ids, 3), naive);
            }),
            ("sparse_linear", |d| {
                let ([features, classes], length) = (d.sizes(1), d.pick(&[1, 8, 10, 64]));
                let (dtype, whole, lengths) = (d.pick(FLOATS), d.pick(INTEGERS), d.lengths(features));
                let (keys, indexing) =
                    (d.array(&[features + 1], whole), d.pick(&[SparseIndexing::V1, SparseIndexing::V2]));
                let [values, weight, bias] = [features, classes * length, classes].map(|len| d.array(&[len], dtype));
                d.refused_if(classes == 0);
                let score = |feature: usize, class: usize| {
                    let length = weight.data.len() / bias.data.len();
                    let slot = |seed| match (murmur::x86_32(&bytes(keys.at(&[feature])), seed) as usize, indexing) {
                        (hash, SparseIndexing::V1) => (hash & (length - 1)) + class,
                        (hash, _) => class * length + hash % length,
                    };
                    (weight.at(&[slot(0)]) + weight.at(&[slot(1)])) * values.at(&[feature])
                };
                let element = |at: &[usize]| {
                    let first: usize = lengths[..at[0]].iter().sum();
                    (first..first + lengths[at[0]]).map(|feature| score(feature, at[1])).sum::<f64>()
                        + bias.at(&at[1..])
                };
                d.check(
                    [&keys, &values, &weight, &bias],
                    |[keys, values, weight, bias]| {
                        sparse_linear(keys, values, &Lengths::new(&lengths)?, weight, bias, indexing)
                    },
                    || Array::from_fn(&[lengths.len(), bias.data.len()], weight.dtype, element),
                );
            }),
        ],
    );
}
