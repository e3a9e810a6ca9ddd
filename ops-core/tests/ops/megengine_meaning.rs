//! The plain tensor ops that users of MegEngine's `functional` expect, against loops.

use sinew_autodiff::jit;
use sinew_ops_core::ndarray::{ArrayD, Dimension, IxDyn};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{assert_close, device, integers, noise, tensor, values};

#[test]
fn flatten_joins_a_span_of_axes() -> Result<()> {
    for shape @ [a, b, c, d] in [[2, 3, 4, 5], [4, 5, 6, 7]] {
        let x = noise(&shape);
        let rows: [(isize, isize, &[usize]); 4] =
            [(0, -1, &[a * b * c * d]), (1, -1, &[a, b * c * d]), (2, -1, &[a, b, c * d]), (1, 2, &[a, b * c, d])];
        for (start, end, expected) in rows {
            let flat = x.flatten(start, end)?;
            assert_eq!((flat.shape(), values(&flat)), (expected, values(&x)), "{start} to {end}");
        }
    }
    Ok(())
}

#[test]
fn select_is_numpys_where() -> Result<()> {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let (x, y) = (tensor([[1.0, inf, 2.0], [nan, nan, inf]]), tensor([[5.0f32, 6.0, 9.0], [2.0, 7.0, 8.0]]));
    let rows = [
        ([[true, false, true], [false, true, true]], tensor([[1.0, 6.0, 2.0], [2.0, nan, inf]])),
        ([[true; 3]; 2], x.clone()),
        ([[false; 3]; 2], y.clone()),
    ];
    for (mask, expected) in rows {
        assert_close(&tensor(mask).select(&x, &y)?, &expected, 0.0);
        assert_close(&tensor(mask[0]).select(&x.at(0, 0)?, &y.at(0, 0)?)?, &expected.at(0, 0)?, 0.0);
    }
    Ok(())
}

#[test]
fn matmul_takes_vectors_matrices_and_batches() -> Result<()> {
    let rows: [[&[usize]; 4]; 5] = [
        // a, b, the product, and the product with vectors as matrices
        [&[3], &[3], &[], &[1, 1]],
        [&[3], &[3, 5], &[5], &[1, 5]],
        [&[3, 5], &[5, 6], &[3, 6], &[3, 6]],
        [&[10, 2, 3], &[10, 3, 4], &[10, 2, 4], &[10, 2, 4]],
        [&[10, 3, 4], &[10, 10, 4, 5], &[10, 10, 3, 5], &[10, 10, 3, 5]],
    ];
    for [a, b, shape, full] in rows {
        let (a, b) = (noise(a), noise(b));
        let (left, right, inner) = (values(&a), values(&b), a.size(-1)?);
        let entry = |index: IxDyn| {
            let [batch @ .., i, j] = index.slice() else { unreachable!("the product is a matrix") };
            let matrix = batch.iter().zip(full).fold(0, |matrix, (position, size)| matrix * size + position);
            let (height, width) = (full[batch.len()], full[batch.len() + 1]);
            // An operand with fewer batch axes repeats.
            let term = |k| {
                left[((matrix * height + i) * inner + k) % left.len()]
                    * right[((matrix * inner + k) * width + j) % right.len()]
            };
            (0..inner).map(term).sum::<f64>()
        };
        assert_close(
            &a.matmul(&b)?,
            &Tensor::from_ndarray(ArrayD::from_shape_fn(full, entry), device())?.reshape(shape)?,
            1e-5,
        );
    }
    Ok(())
}

#[test]
fn one_hot_adds_an_axis_of_classes() -> Result<()> {
    for (ids, classes) in [(tensor([1, 2, 3]), 4), (integers(5, &[2, 10]), 10)] {
        let hot = ids.one_hot(classes)?;
        let expected =
            values(&ids).into_iter().flat_map(|id| (0..classes).map(move |class| i32::from(class as f64 == id)));
        assert_eq!(hot.shape(), [ids.shape(), &[classes]].concat());
        assert_eq!(hot.to_vec::<i32>()?, expected.collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn add_update_accumulates_and_blends() -> Result<()> {
    let start = noise(&[2, 3]);
    let mut total = start.clone();
    for count in [1, 2] {
        total.add_update(1, 1.0, 1.0, 0.0)?;
        assert_close(&total, &start.add(count)?, 1e-6);
    }
    let mut blend = tensor([[1.0f32; 2]; 2]);
    blend.add_update(&tensor([[0.5f32; 2]; 2]), 0.9, 0.1, 0.1)?;
    assert_close(&blend, &tensor([[1.05f32; 2]; 2]), 1e-6);
    Ok(())
}

#[test]
fn add_update_keeps_no_settings_from_an_earlier_call() -> Result<()> {
    let added = jit(|(total, delta): &(Tensor, Tensor)| {
        let mut total = total.clone();
        total.add_update(delta, 1.0, 1.0, 0.0).map(|()| total)
    });
    let start = noise(&[2, 3]);
    let mut total = added(&(start.clone(), start.zeros_like()?))?;
    total.add_update(&start.zeros_like()?, 1.0, 0.1, 0.0)?;
    assert_close(&added(&(total.clone(), start.ones_like()?))?, &start.add(1)?, 1e-6);
    total.add_update(&start.ones_like()?, 1.0, 1.0, 0.0)?;
    assert_close(&total, &start.add(1)?, 1e-6);
    Ok(())
}

#[test]
fn softplus_is_the_identity_past_its_threshold() -> Result<()> {
    let x = Tensor::arange(-20, 1000, 1, DType::F32, device())?;
    // Only a low threshold changes the result by more than rounding does.
    for (beta, threshold) in [(1.0, 20.0), (2.0, 30.0), (0.5, 1.0)] {
        let soft = |x: f64| if beta * x > threshold { x } else { (beta * x).exp().ln_1p() / beta };
        let expected = Tensor::from_vec(values(&x).into_iter().map(soft).collect(), x.shape(), device())?;
        assert_close(&x.softplus_with(beta, threshold)?, &expected, 1e-6);
    }
    Ok(())
}

#[test]
fn cond_take_gives_values_and_flat_positions() -> Result<()> {
    let (taken, positions) =
        tensor([[1, 2, 3], [4, 5, 6]]).cond_take(&tensor([[true, false, true], [false, true, true]]))?;
    assert_eq!((taken.to_vec::<i32>()?, positions.to_vec::<i64>()?), (vec![1, 3, 5, 6], vec![0, 2, 4, 5]));
    Ok(())
}
