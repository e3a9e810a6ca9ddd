//! cuDNN, and the formats of images.

use sinew_autodiff::{grad, jit};
use sinew_ops_core::spatial::{ConvOptions, Normalizer, PoolOptions};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{assert_close, in_own_process, values};

use crate::{gpu, launches, noise};

fn block([x, weight, gain]: &[Tensor; 3]) -> Result<Tensor> {
    let [y, ..] =
        x.conv2d(weight, None, ConvOptions::new().padding(1))?.batch_norm_train(Normalizer::new(gain, gain))?;
    y.max_pool2d(PoolOptions::new(2))
}

#[test]
#[ignore = "needs a GPU"]
fn images_keep_their_format_and_are_not_copied() {
    in_own_process(&[], || {
        let channels_last = |seed, shape: &[usize]| noise(seed, shape).permute([0, 3, 1, 2]).unwrap();
        let cases = [
            // images, weight, the strides of the result
            (noise(0, &[2, 3, 4, 4]), noise(1, &[5, 3, 3, 3]), [20, 4, 2, 1]),
            (channels_last(0, &[2, 4, 4, 3]), channels_last(1, &[5, 3, 3, 3]), [20, 1, 10, 5]),
        ];
        for (x, weight, strides) in cases {
            assert_eq!(launches(|| x.conv2d(&weight, None, ConvOptions::new())), 1);
            assert_eq!(launches(|| x.max_pool2d(PoolOptions::new(2))), 1);
            let y = block(&[x, weight, noise(2, &[5])]).unwrap();
            assert_eq!(y.strides().unwrap()[..], strides);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_replays_convolutions_and_their_gradients() {
    in_own_process(&[], || {
        let gradients = grad(|inputs: &[Tensor; 3]| block(inputs)?.square()?.sum(..));
        let jitted = jit(&gradients);
        for seed in 0..3 {
            let inputs = [noise(seed, &[2, 3, 4, 4]), noise(seed + 3, &[5, 3, 3, 3]), noise(seed + 6, &[5])];
            let (got, want) = (jitted(&inputs).unwrap(), gradients(&inputs).unwrap());
            got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
            assert_eq!(launches(|| jitted(&inputs)), 3);
        }
    });
}

/// cuDNN may decline TF32, but the simulator never does.
#[test]
#[ignore = "needs the simulator"]
fn simulated_convolutions_are_strict_unless_tf32_is_allowed() {
    in_own_process(&[("SINEW_TF32", "0")], || {
        let x = Tensor::full([1, 8, 4, 4], 1.0 + 2f64.powi(-13), DType::F32, gpu()).unwrap();
        let weight = Tensor::eye(8, 8, DType::F32, gpu()).unwrap().reshape([8, 8, 1, 1]).unwrap();
        let first = || values(&x.conv2d(&weight, None, ConvOptions::new()).unwrap())[0];
        assert_eq!(first(), 1.0 + 2f64.powi(-13));
        sinew_ops_cuda::allow_tf32(true);
        assert_eq!(first(), 1.0);
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_old_cudnn() {
    in_own_process(&[("SINEW_SIMULATOR_CUDNN_VERSION", "8907")], || {
        let x = noise(0, &[1, 1, 2, 2]);
        let error = x.conv2d(&x, None, ConvOptions::new()).unwrap_err();
        assert_eq!(error.to_string(), "cuDNN is version 8.9, but sinew needs 9.0 or later");
        assert_eq!(values(&x.max_pool2d(PoolOptions::new(2)).unwrap()), values(&x.max(..).unwrap()));
    });
}
