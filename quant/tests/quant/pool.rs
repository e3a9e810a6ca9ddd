use sinew_autodiff::vmap;
use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_quant::{Float, QDType, QTensor};
use sinew_testkit::{Dice, assert_close, values};

use crate::reference::*;

#[test]
fn random_windows_match_float_pooling() -> Result<()> {
    let mut dice = Dice(2);
    for case in 0..40 {
        let (input, output) = (any_bytes(&mut dice, 0.02), any_bytes(&mut dice, 0.01));
        let shape = [1 + dice.below(2), dice.pick(&[1, 3, 16, 64, 70]), 4 + dice.below(5), 4 + dice.below(5)];
        let options = PoolOptions::new([2 + dice.below(2), 2 + dice.below(2)]).stride(1 + dice.below(3));
        let options = options.padding(dice.below(2)).ceil_mode(case % 2 == 0).count_include_pad(case % 3 == 0);
        let (name, size) = (format!("{shape:?} with {options:?}"), [1 + dice.below(5), 1 + dice.below(5)]);
        let x = random(&mut dice, &shape, &input);
        let (x, floats) = (rearranged(&mut dice, &x), x.dequantize()?.cast(DType::F64)?);

        assert_nearest(&name, &x.max_pool2d(options)?, &values(&floats.max_pool2d(options)?));
        assert_nearest(&name, &x.avg_pool2d(options, &output)?, &values(&floats.avg_pool2d(options)?));
        assert_close(&x.adaptive_avg_pool2d(size, Float)?, &floats.adaptive_avg_pool2d(size)?, 1e-5);

        // Under vmap the decomposition computes it.
        let pooled = |codes: &Tensor| {
            let x = QTensor::new(codes.clone(), input.clone())?;
            Ok([x.max_pool2d(options)?, x.avg_pool2d(options, &input)?].map(|y| y.values().clone()))
        };
        let mapped = vmap(pooled)(&x.values().unsqueeze(0)?)?;
        assert_eq!(mapped.each_ref().map(values), pooled(x.values())?.each_ref().map(values), "{name}");
    }
    Ok(())
}

#[test]
fn means_round_halves_to_even() -> Result<()> {
    let quantization = scaled(QDType::QUInt8, 0.1, 1);
    let x = codes([[[[1u8, 2, 2, 3, 3, 4]]]], &quantization);
    assert_eq!(x.avg_pool2d(PoolOptions::new([1, 2]), &quantization)?.values().to_vec::<u8>()?, [1, 3, 3]);
    Ok(())
}
