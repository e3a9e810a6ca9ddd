use sinew_autodiff::{checkpoint, custom_vjp, grad, jit, vmap};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{assert_close, noise};

/// Each element's gradient is about 1e-8, which `f16` rounds to zero. Their sums are well within its range.
fn small_loss(w: &Tensor) -> Result<Tensor> {
    let x = noise(&[2048, 4]).abs()?.cast(DType::F16)?.cast(w.dtype())?;
    let hidden = checkpoint(|w: &Tensor| x.matmul(w)?.tanh())(w)?;
    let sine = custom_vjp(|x: &Tensor| Ok((x.sin()?, x.cos()?)), |slope: &Tensor, dy: &Tensor| dy * slope);
    let hidden = sine(&hidden)?;
    hidden.softmax(1)?.mul(&x)?.transpose(0, 1)?.add(&hidden.transpose(0, 1)?)?.mean(..)?.mul(1e-4)
}

#[test]
fn gradients_below_the_range_of_f16_add_up() -> Result<()> {
    let w = noise(&[4, 4]).mul(0.1)?.cast(DType::F16)?;
    let want = grad(small_loss)(&w.widen()?)?.mul(1e5)?;
    let batched = vmap(grad(small_loss))(&w.reshape([1, 4, 4])?)?.reshape([4, 4])?;
    for got in [grad(small_loss)(&w)?, jit(grad(small_loss))(&w)?, grad(jit(small_loss))(&w)?, batched] {
        assert_eq!(got.dtype(), DType::F16);
        assert_close(&got.widen()?.mul(1e5)?, &want, 1e-2);
    }
    Ok(())
}
