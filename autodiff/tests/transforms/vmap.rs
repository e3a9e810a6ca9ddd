//! Axes of `vmap`.

use sinew_autodiff::{grad, jit, vmap, vmap_axes};
use sinew_ops_core::{DType, Key, Result, Tensor};
use sinew_testkit::{Check, assert_close, device, noise, tensor};

#[test]
fn nested_maps_make_an_outer_product() -> Result<()> {
    let row = vmap_axes(|(x, y): &(Tensor, Tensor)| x * y, [None, Some(0)], 0);
    let table = vmap_axes(row, [Some(0), None], 1)(&(tensor([1, 2]), tensor([10, 20, 30])))?;
    assert_close(&table, &tensor([[10, 20], [20, 40], [30, 60]]), 0.0);
    Ok(())
}

#[test]
fn columns_are_mapped_against_a_shared_vector() {
    let dot = vmap_axes(|(column, vector): &(Tensor, Tensor)| column.dot(vector), [Some(1), None], 0);
    let inputs = [tensor([[1.0f32, 2.0], [3.0, 4.0], [5.0, 6.0]]), tensor([1.0f32, 10.0, 100.0])];
    Check::new("dot", inputs, |[matrix, vector]| dot(&(matrix.clone(), vector.clone()))).gives(&[tensor([531, 642])]);
}

#[test]
fn an_axis_covers_a_whole_item_of_the_tuple() -> Result<()> {
    let affine = |([w, b], x): &([Tensor; 2], Tensor)| Ok(((w * x + b)?, w.clone(), b.clone()));
    let argument = ([tensor(2), tensor(1)], tensor([1, 2, 3]));
    let (y, w, b) = vmap_axes(affine, [None, Some(0)], [Some(0), None, Some(0)])(&argument)?;
    assert_eq!((y.to_vec::<i32>()?, w.item::<i32>()?, b.to_vec::<i32>()?), (vec![3, 5, 7], 2, vec![1; 3]));
    Ok(())
}

#[test]
fn per_example_gradients() -> Result<()> {
    let (w, xs) = (noise(&[3]), noise(&[5, 3]));
    let gradients = vmap(|x: &Tensor| grad(|w: &Tensor| w.matmul(x)?.square())(&w))(&xs)?;
    assert_close(&gradients, &((xs.matmul(&w)?.unsqueeze(1)? * &xs)? * 2)?, 1e-6);
    Ok(())
}

#[test]
fn each_key_of_a_batch_draws_its_own_numbers() -> Result<()> {
    let (key, draw) = (Key::new(0, device())?, |key: &Key| key.uniform([4], DType::F32));
    assert_close(&vmap(draw)(&key.split_batch(3)?)?.at(0, 2)?, &draw(&key.fold_in(2)?)?, 0.0);
    Ok(())
}

#[test]
fn an_empty_batch_gives_empty_results() -> Result<()> {
    let gradients = vmap(grad(|x: &Tensor| x.softmax(0)?.max(..)))(&noise(&[0, 3]))?;
    assert_eq!(gradients.shape(), [0, 3]);
    Ok(())
}

#[test]
fn a_shared_result_stays_shared_when_it_is_fused() -> Result<()> {
    let jitted = jit(|(x, w): &(Tensor, Tensor)| Ok(((x * w)?, w.square()?)));
    let mapped = vmap_axes(jitted, [Some(0), None], [Some(0), None]);
    let (xs, w) = (noise(&[5, 2]), tensor([2.0f32, 3.0]));
    let (products, squares) = mapped(&(xs.clone(), w.clone()))?;
    assert_close(&products, &(&xs * &w)?, 0.0);
    assert_close(&squares, &tensor([4.0f32, 9.0]), 0.0);
    assert_close(&grad(|w: &Tensor| mapped(&(xs.clone(), w.clone()))?.1.sum(..))(&w)?, &tensor([4.0f32, 6.0]), 0.0);
    Ok(())
}
