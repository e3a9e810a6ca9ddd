//! What runs when cuBLASLt or cuDNN refuses.

use sinew_autodiff::grad;
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{assert_close, in_own_process};

use crate::{launches, noise, on_gpu};

fn fetched(x: &Tensor) -> Tensor {
    x.to_device(cpu()).unwrap()
}

fn products_agree_with_the_cpu() {
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F64, 1e-12), (DType::BF16, 1e-2)] {
        let draw = |seed, shape: &[usize]| noise(seed, shape).cast(dtype).unwrap();
        let pairs = [
            (draw(0, &[17, 35]), draw(1, &[35, 19])),
            (draw(2, &[2, 5, 3]).t().unwrap(), draw(3, &[2, 5, 9]).narrow(2, 1, 4).unwrap()),
            (draw(4, &[2, 3, 1]), draw(5, &[1, 1])),
        ];
        for (a, b) in pairs {
            assert_close(&a.matmul(&b).unwrap(), &fetched(&a).matmul(&fetched(&b)).unwrap(), tolerance);
        }
        let [x, weight, bias] = [draw(6, &[3, 18]), draw(7, &[4, 18]), draw(8, &[4])];
        let want = fetched(&x).linear_relu(&fetched(&weight), Some(&fetched(&bias))).unwrap();
        assert_close(&x.linear_relu(&weight, Some(&bias)).unwrap(), &want, tolerance);
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_cublas_without_an_algorithm_falls_back() {
    in_own_process(&[("SINEW_SIMULATOR_CUBLAS_ALGORITHMS", "0")], products_agree_with_the_cpu);
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_cublas_that_refuses_every_call_falls_back() {
    in_own_process(&[("SINEW_SIMULATOR_CUBLAS_REFUSALS", "2")], products_agree_with_the_cpu);
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_cublas_is_asked_for_its_next_algorithm() {
    // The planted error shows that the library computed it.
    in_own_process(&[("SINEW_SIMULATOR_CUBLAS_REFUSALS", "1"), ("SINEW_SIMULATOR_CUBLAS_ERROR", "100")], || {
        let x = on_gpu([[3.0f32]]);
        assert_eq!(x.matmul(&x).unwrap().to_vec::<f32>().unwrap(), [18.0]);
    });
}

fn convolve([x, weight]: &[Tensor; 2]) -> Result<Tensor> {
    x.conv2d(weight, None, ConvOptions::new().padding(1).stride(2))
}

fn convolutions_are_decomposed() {
    let inputs = [noise(0, &[2, 3, 5, 4]), noise(1, &[4, 3, 3, 3])];
    let on_cpu = inputs.each_ref().map(fetched);
    assert!(launches(|| convolve(&inputs)) > 1);
    assert_close(&convolve(&inputs).unwrap(), &convolve(&on_cpu).unwrap(), 1e-5);
    let gradients = grad(|inputs: &[Tensor; 2]| convolve(inputs)?.square()?.sum(..));
    for (got, want) in gradients(&inputs).unwrap().iter().zip(&gradients(&on_cpu).unwrap()) {
        assert_close(got, want, 1e-4);
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_cudnn_that_refuses_falls_back() {
    for variable in ["SINEW_SIMULATOR_CUDNN_PLANNING", "SINEW_SIMULATOR_CUDNN_RUNNING"] {
        in_own_process(&[(variable, "3002")], convolutions_are_decomposed);
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_workspace_above_the_cap_is_not_used() {
    // The GPU could hold it, and a call of the library would fail.
    let variables = [("SINEW_SIMULATOR_CUDNN_WORKSPACE", "1200000000"), ("SINEW_SIMULATOR_CUDNN_RUNNING", "5000")];
    in_own_process(&variables, convolutions_are_decomposed);
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_workspace_that_does_not_fit_falls_back() {
    let variables = [("SINEW_SIMULATOR_CUDNN_WORKSPACE", "2000000"), ("SINEW_SIMULATOR_MEMORY", "1000000")];
    in_own_process(&variables, convolutions_are_decomposed);
}
