//! Products with weights in blocks and in half precision.

use sinew_autodiff::{grad, jit, vjp, vmap};
use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::with_threads;
use sinew_quant::{Bits, BlockWeight, NarrowWeight, bf16_linear, block_linear, half_linear, narrow_linears};
use sinew_testkit::{Dice, assert_close, assert_error, device, noise, tensor, values};

use crate::reference::relative_error;

const BITS: [Bits; 2] = [Bits::Eight, Bits::Four];
/// Rows, inputs and outputs: parts of a block, of a panel and of a band, and more than one of each.
const SIZES: [[usize; 3]; 5] = [[1, 1, 1], [1, 96, 32], [3, 45, 17], [24, 70, 35], [70, 131, 150]];

/// Every scale is 1, and every byte is `byte`'s.
fn with_bytes(shape: [usize; 2], bits: Bits, mut byte: impl FnMut() -> u8) -> Result<BlockWeight> {
    let like = BlockWeight::new(&noise(&shape), bits)?;
    let bytes = (0..like.values().len()).map(|_| byte()).collect();
    let bytes = Tensor::from_vec(bytes, like.values().shape(), device())?;
    BlockWeight::from_parts(bytes, like.scales().ones_like()?, shape)
}

fn exact(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.cast(DType::F64)?.linear(&weight.cast(DType::F64)?, None)?.cast(DType::F32)
}

#[test]
pub(crate) fn sums_in_blocks_are_exact_for_any_weight_and_size() -> Result<()> {
    let mut dice = Dice(20);
    for ([rows, inputs, outputs], bits) in SIZES.into_iter().flat_map(|size| BITS.map(|bits| (size, bits))) {
        // The first of each block sets its scale to 1, and is alone among its four.
        let element = |at: usize| match at % inputs % 32 {
            0 => 126.0,
            4 | 8 | 12 => 0.0,
            _ => dice.below(63) as f32 - 31.0,
        };
        let x = Tensor::from_vec((0..rows * inputs).map(element).collect(), [rows, inputs], device())?;
        let weight = with_bytes([outputs, inputs], bits, || dice.below(256) as u8)?;
        assert_eq!(values(&block_linear(&x, &weight, Epilogue::new())?), values(&exact(&x, &weight.dequantize()?)?));
    }
    Ok(())
}

#[test]
pub(crate) fn the_largest_blocks_saturate_no_sum() -> Result<()> {
    // Each rounds up to 32, so that four reach the limit.
    let x = tensor([[31.5f32; 32], [-31.5; 32]]);
    for (bits, highest) in [(Bits::Eight, 127.0), (Bits::Four, 7.0)] {
        let y = block_linear(&x, &with_bytes([1, 32], bits, || 255)?, Epilogue::new())?;
        assert_eq!(values(&y), [1024.0 * highest, -1024.0 * highest]);
    }
    Ok(())
}

#[test]
fn a_weight_is_rounded_as_finely_as_its_bits_allow() -> Result<()> {
    let weight = noise(&[37, 100]).mul(&noise(&[37, 1]).mul(9)?.exp()?)?;
    let sizes = weight.abs()?.max(sinew_ops_core::Keep(1))?;
    for (bits, most) in [(Bits::Eight, 0.006), (Bits::Four, 0.09)] {
        let rounded = BlockWeight::new(&weight, bits)?;
        let floats = rounded.dequantize()?;
        let error = relative_error(&floats.div(&sizes)?, &weight.div(&sizes)?)?;
        assert!(error > 0.0 && error < most, "{bits:?}: {error}");
        let rows = floats.take(&tensor([36i64, 0, 17]), 0)?;
        assert_eq!(values(&rounded.rows(&[36, 0, 17])?), values(&rows));
        assert_eq!(rounded.rows(&[])?.shape(), [0, 100]);
        assert_eq!(values(&BlockWeight::new(&tensor([[0.0f32; 3]]), bits)?.dequantize()?), [0.0; 3]);
    }
    Ok(())
}

#[test]
fn a_huge_activation_spoils_only_its_block() -> Result<()> {
    let x = Tensor::concat(&[tensor([[1e4f32; 32]]), noise(&[1, 64])], 1)?;
    let weight = noise(&[20, 64]).pad([(0, 0), (32, 0)], 0)?;
    let y = block_linear(&x, &BlockWeight::new(&weight, Bits::Eight)?, Epilogue::new())?;
    assert!(relative_error(&y, &x.linear(&weight, None)?)? < 0.02);
    Ok(())
}

#[test]
fn blocks_agree_with_their_decomposition_with_every_step() -> Result<()> {
    let (x, dy) = (noise(&[2, 7, 70]), noise(&[2, 7, 21]));
    let (scale, bias, residual) = (noise(&[21]).add(2)?, noise(&[21]), noise(&[2, 7, 21]));
    for bits in BITS {
        let weight = BlockWeight::new(&noise(&[21, 70]).div(8)?, bits)?;
        for activation in [Activation::Identity, Activation::Swish, Activation::Mish] {
            let epilogue = Epilogue::new().scale(&scale).bias(&bias).residual(&residual).activation(activation);
            let run = |x: &Tensor| block_linear(x, &weight, epilogue);
            assert_close(&vjp(run, &x)?.0, &run(&x)?, 1e-5);
            assert_close(&jit(run)(&x)?, &run(&x)?, 1e-5);
        }
        let loss = |x: &Tensor| block_linear(x, &weight, Epilogue::new())?.mul(&dy)?.sum(..);
        assert_close(&grad(loss)(&x)?, &dy.matmul(&weight.dequantize()?)?, 1e-5);
    }
    Ok(())
}

#[test]
fn a_row_in_blocks_depends_on_neither_its_batch_nor_the_threads() -> Result<()> {
    let x = noise(&[70, 200]);
    let weight = BlockWeight::new(&noise(&[130, 200]).div(16)?, Bits::Four)?;
    let run = |x: &Tensor| block_linear(x, &weight, Epilogue::new());
    let all = run(&x)?;
    assert_eq!(values(&with_threads(1, || run(&x))?), values(&all));
    assert_close(&vmap(run)(&x)?, &all, 1e-6);
    assert_close(&run(&x.at(0, 66)?)?, &all.at(0, 66)?, 1e-6);
    assert_eq!(run(&noise(&[0, 200]))?.shape(), [0, 130]);
    Ok(())
}

#[test]
fn blocks_that_are_zero_tiny_or_not_finite() -> Result<()> {
    let x = tensor([[0.0f32, 0.0], [0.0, 2e-30], [1.0, f32::NAN], [f32::NEG_INFINITY, 1.0]]);
    let y = values(&block_linear(&x, &with_bytes([1, 2], Bits::Eight, || 130)?, Epilogue::new())?);
    assert!(y[0] == 0.0 && (y[1] / 4e-30 - 1.0).abs() < 1e-5 && y[2].is_nan() && y[3].is_nan(), "{y:?}");
    Ok(())
}

#[test]
fn half_weights_give_the_product_of_their_wide_copy() -> Result<()> {
    for dtype in [DType::BF16, DType::F16] {
        for [rows, inputs, outputs] in SIZES.into_iter().chain([[530, 9, 5], [25, 700, 70]]) {
            let (x, weight) = (noise(&[rows, inputs]), noise(&[outputs, inputs]).div(16)?.cast(dtype)?);
            let (bias, residual) = (noise(&[outputs]), noise(&[rows, outputs]));
            let epilogue = Epilogue::new().bias(&bias).residual(&residual).activation(Activation::Gelu);
            let y = half_linear(&x, &weight, epilogue)?;
            assert_close(&y, &x.linear_with(&weight.cast(DType::F32)?, epilogue)?, 1e-5);
            assert_eq!(values(&with_threads(1, || half_linear(&x, &weight, epilogue))?), values(&y));
        }
        let (x, weight) = (noise(&[3, 5]), noise(&[4, 5]).cast(dtype)?);
        let gradient = grad(|x: &Tensor| half_linear(x, &weight, Epilogue::new())?.sum(..))(&x)?;
        assert_close(&gradient.at(0, 0)?, &weight.cast(DType::F32)?.sum(0)?, 1e-5);
        assert_eq!(half_linear(&noise(&[0, 5]), &weight, Epilogue::new())?.shape(), [0, 4]);
    }
    Ok(())
}

#[test]
fn bf16_gives_the_product_of_the_rounded_input() -> Result<()> {
    // Every height and width of a tile, a single pair, several passes, and a weight that is packed beforehand.
    let tiles = (25..31).zip([1, 17, 40, 64, 70, 129]).map(|(rows, outputs)| [rows, 38, outputs]);
    for [rows, inputs, outputs] in SIZES.into_iter().chain(tiles).chain([[40, 2, 5], [26, 2400, 66], [200, 96, 190]]) {
        let x = noise(&[rows, inputs]);
        let all = noise(&[outputs * inputs + 1]).div(32)?.cast(DType::BF16)?;
        let (bias, residual) = (noise(&[outputs]), noise(&[rows, outputs]));
        let epilogue = Epilogue::new().bias(&bias).residual(&residual).activation(Activation::Gelu);
        // From the second element on, no pair is aligned.
        for first in [0, 1] {
            let weight = all.narrow(0, first, outputs * inputs)?.reshape([outputs, inputs])?;
            let run = |x: &Tensor| bf16_linear(x, &weight, epilogue);
            let (y, rounded) = (run(&x)?, x.cast(DType::BF16)?.cast(DType::F32)?);
            assert_close(&y, &rounded.linear_with(&weight.cast(DType::F32)?, epilogue)?, 1e-5);
            assert_close(&vjp(run, &x)?.0, &y, 1e-5);
            assert_eq!(values(&with_threads(1, || run(&x))?), values(&y));
        }
    }
    Ok(())
}

#[test]
fn bf16_rounds_no_gradient_and_keeps_infinities() -> Result<()> {
    let (x, dy, weight) = (noise(&[30, 6]), noise(&[30, 4]), noise(&[4, 6]).cast(DType::BF16)?);
    let gradient = grad(|x: &Tensor| bf16_linear(x, &weight, Epilogue::new())?.mul(&dy)?.sum(..))(&x)?;
    assert_close(&gradient, &dy.matmul(&weight.cast(DType::F32)?)?, 1e-6);

    let (x, ones) = (x.pad([(0, 0), (0, 2)], f64::INFINITY)?, tensor([[1.0f32; 8]]).cast(DType::BF16)?);
    let run = |x: &Tensor| bf16_linear(x, &ones, Epilogue::new());
    for y in [run(&x)?, vjp(run, &x)?.0] {
        assert_eq!(values(&y), [f64::INFINITY; 30]);
    }
    Ok(())
}

#[test]
fn bad_narrow_weights_are_named() -> Result<()> {
    let weight = BlockWeight::new(&noise(&[2, 3]), Bits::Four)?;
    let (values, scales) = (weight.values().clone(), weight.scales().clone());
    let spoilt = noise(&[17, 40]).pad([(0, 1), (0, 0)], f64::NAN)?;
    assert_error(BlockWeight::new(&spoilt, Bits::Four), "finite values, got another in row 17");
    assert_error(BlockWeight::new(&noise(&[3]), Bits::Eight), "shape [outputs, inputs]");
    assert_error(BlockWeight::from_parts(values.clone(), scales.clone(), [17, 3]), "`values`: expected u8[2, 1,");
    assert_error(BlockWeight::from_parts(values, scales.cast(DType::F32)?, [2, 3]), "`scales`: expected bf16");
    assert_error(weight.rows(&[2]), "rows below 2");
    assert_error(block_linear(&noise(&[2, 4]), &weight, Epilogue::new()), "rows of 3 numbers");
    assert_error(half_linear(&noise(&[2, 3]), &noise(&[1, 3]), Epilogue::new()), "bf16 or f16 of [outputs, 3]");
    let in_f16 = noise(&[1, 3]).cast(DType::F16)?;
    assert_error(bf16_linear(&noise(&[2, 3]), &in_f16, Epilogue::new()), "bf16[outputs, 3]");
    Ok(())
}

#[test]
fn several_weights_together_give_the_bits_of_each_alone() -> Result<()> {
    let floats = [150, 7, 64].map(|outputs| noise(&[outputs, 70]));
    let halves = floats.each_ref().map(|weight| weight.cast(DType::BF16).unwrap());
    let blocks = floats.each_ref().map(|weight| BlockWeight::new(weight, Bits::Four).unwrap());
    let bytes = floats.each_ref().map(|weight| weight.round().unwrap().cast(DType::I8).unwrap());
    let finer = BlockWeight::new(&floats[1], Bits::Eight)?;
    let mixed = [NarrowWeight::Half(&halves[0]), NarrowWeight::Blocks(&blocks[1]), NarrowWeight::Half(&halves[2])];
    for weights in [
        halves.each_ref().map(NarrowWeight::Half),
        halves.each_ref().map(NarrowWeight::Bf16),
        bytes.each_ref().map(NarrowWeight::Rows),
        blocks.each_ref().map(NarrowWeight::Blocks),
        [&blocks[0], &finer, &blocks[2]].map(NarrowWeight::Blocks),
        mixed,
    ] {
        for rows in [1, 3, 40] {
            let (x, bias, residual) = (noise(&[rows, 70]), noise(&[150]), noise(&[rows, 64]));
            let epilogues = [
                Epilogue::new().bias(&bias).activation(Activation::Swish),
                Epilogue::new().activation(Activation::Mish),
                Epilogue::new().residual(&residual),
            ];
            let maps = Vec::from_iter(weights.into_iter().zip(epilogues));
            for (y, map) in narrow_linears(&x, &maps)?.iter().zip(&maps) {
                assert_eq!(values(y), values(&narrow_linears(&x, &[*map])?[0]));
            }
            let slope = |maps| grad(|x: &Tensor| Tensor::concat(&narrow_linears(x, maps)?, 1)?.sum(..))(&x);
            assert_close(&slope(&maps[..])?, &slope(&maps[..1])?.add(&slope(&maps[1..])?)?, 1e-4);
        }
    }
    Ok(())
}
