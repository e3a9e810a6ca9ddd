//! What is shared, what is copied, and what is updated in place.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::ndarray::{Array2, ShapeBuilder, array, s};
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{address, assert_close, assert_error, device, noise, scattered, tensor};

#[test]
fn tensors_cross_threads() {
    fn shareable<T: Send + Sync>(_: &T) {}
    let x = noise(&[3]);
    shareable(&x);
    assert_close(
        &std::thread::scope(|scope| scope.spawn(|| &x + &x).join()).unwrap().unwrap(),
        &(&x * 2).unwrap(),
        0.0,
    );
}

#[test]
fn ndarray_goes_in_and_out_without_a_copy() -> Result<()> {
    let column_major = Array2::from_shape_fn((4, 5).f(), |(i, j)| (10 * i + j) as f32).slice_move(s![1.., ..;2]);
    let (first, copy) = (column_major.as_ptr(), column_major.clone());
    let x = Tensor::from_ndarray(column_major, cpu())?;
    assert_eq!((x.view::<f32>()?.as_ptr(), x.view::<f32>()?), (first, copy.view().into_dyn()));
    assert_eq!(x.broadcast_to([2, 3, 3])?.view::<f32>()?[[1, 2, 1]], 32.0);
    let reversed = Tensor::from_ndarray(array![1, 2, 3].slice_move(s![..;-1]), cpu())?;
    assert_eq!(reversed.to_vec::<i32>()?, [3, 2, 1]);
    let lone_row = Array2::from_shape_vec((1, 40).strides((1 << 62, 1)), vec![1.0f32; 40]).unwrap();
    let ones = Tensor::from_vec(vec![1.0f32; 1600], [40, 40], cpu())?;
    assert_eq!(Tensor::from_ndarray(lone_row, cpu())?.matmul(&ones)?.to_vec::<f32>()?, [40.0; 40]);
    Ok(())
}

#[test]
fn views_share_memory() -> Result<()> {
    let x = noise(&[4, 6]);
    for view in [x.reshape([2, -1, 3])?, x.t()?, x.t()?.reshape([2, 3, 4])?, x.slice(1, ..4)?.reshape([4, 2, 2])?] {
        assert_eq!(address(&view), address(&x));
    }
    assert_error(x.t()?.to_device(cpu())?.as_slice::<f32>(), "call `contiguous` first");
    Ok(())
}

#[test]
fn results_keep_the_order_of_their_input_in_memory() -> Result<()> {
    let channels_last = noise(&[2, 5, 7, 3]).permute([0, 3, 1, 2])?;
    let shifted = (&channels_last + noise(&[3, 1, 1]))?;
    assert_eq!(shifted.strides()?, channels_last.strides()?);
    Ok(())
}

#[test]
fn updates_reuse_memory_unless_it_is_shared() -> Result<()> {
    type Update = fn(&mut Tensor) -> Result<()>;
    let updates: [(_, Update); 4] = [
        (device(), |x| x.add_in_place(1)),
        (device(), |x| x.add_update(&tensor([1.0f32; 50]), 0.5, 2.0, 0.0)),
        (device(), |x| x.softmax_in_place(-1)),
        (cpu(), |x| x.view_mut::<f32>().map(|mut view| view.fill(3.0))),
    ];
    for (device, update) in updates {
        let mut x = noise(&[700, 50]).to_device(device)?;
        let (before, mut shared, mut view) = (x.to_vec::<f32>()?, x.clone(), scattered(&x, true)?);
        update(&mut shared)?;
        update(&mut view)?;
        assert_eq!(x.to_vec::<f32>()?, before);
        let place = address(&x);
        update(&mut x)?;
        assert_eq!(address(&x), place);
        assert_close(&x, &shared, 0.0);
        assert_close(&x, &view, 0.0);
    }
    Ok(())
}

#[test]
fn a_broadcast_view_is_not_updated_in_place() -> Result<()> {
    let mut x = tensor([1.0f32, 2.0]).broadcast_to([2, 2])?;
    x.add_in_place(&tensor([[10.0f32], [20.0]]))?;
    assert_close(&x, &tensor([[11.0f32, 12.0], [21.0, 22.0]]), 0.0);
    Ok(())
}

#[test]
fn an_update_reads_the_old_values_of_all_its_targets() -> Result<()> {
    static STEP: Formula<3, 3> = Formula::new("step", ["a", "b", "c"], |[a, b, c]| [b + c, a * c, a]);
    let old = [noise(&[40_000]), noise(&[40_000]), noise(&[40_000])];
    let [mut a, mut b, mut c] = old.each_ref().map(|x| (x * 1.0).unwrap());
    STEP.update([&mut a, &mut b, &mut c], &[])?;
    let want = [(&old[1] + &old[2])?, (&old[0] * &old[2])?, old[0].clone()];
    assert_close(&Tensor::stack(&[a, b, c], 0)?, &Tensor::stack(&want, 0)?, 0.0);
    Ok(())
}

#[test]
fn writing_to_a_weight_drops_its_packed_copy() -> Result<()> {
    let (x, mut weight) = (noise(&[3, 20]), noise(&[30, 20]));
    let before = [(); 3].map(|()| x.linear(&weight, None).unwrap());
    assert_close(&before[2], &before[0], 0.0);
    weight.add_update(0, 2.0, 0.0, 0.0)?;
    assert_close(&x.linear(&weight, None)?, &(&before[0] * 2)?, 0.0);
    Ok(())
}
