//! Sizes and layouts at which the kernels change their ways, against the CPU.

use sinew_autodiff::{jit, vjp};
use sinew_ops_core::DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U64};
use sinew_ops_core::{Key, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{Dice, difference, values};

use crate::gpu;

#[track_caller]
fn agrees(name: &str, inputs: &[&Tensor], function: impl Fn(&[Tensor]) -> Result<Tensor>) {
    let [got, want] = [gpu(), cpu()].map(|device| {
        let inputs: Vec<_> = inputs.iter().map(|x| x.to_device(device).unwrap()).collect();
        function(&inputs).and_then(|y| y.to_device(cpu())).unwrap_or_else(|error| panic!("{name}: {error}"))
    });
    let tolerance = if want.dtype().is_half() { 2e-2 } else { 2e-4 };
    assert_eq!(difference(&got, &want, tolerance, tolerance), None, "{name} of {:?}", inputs[0].meta());
}

fn noise(shape: &[usize], dtype: DType) -> Tensor {
    Dice(shape.iter().sum::<usize>() as u64).tensor(shape, dtype)
}

fn below(limit: usize, shape: &[usize]) -> Tensor {
    Key::new(1, cpu()).and_then(|key| key.integers(limit, shape)).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn programs_take_packs_where_they_can() {
    for dtype in [F32, F16, F64, U8] {
        let x = noise(&[132, 132], dtype);
        agrees("packed", &[&x], |x| &x[0] + &x[0]);
        agrees("a number", &[&x], |x| &x[0] * 3);
        agrees("a row", &[&x], |x| &x[0] + x[0].at(0, 1)?);
        agrees("a column", &[&x], |x| &x[0] + x[0].narrow(1, 1, 1)?);
        agrees("transposed", &[&x], |x| &x[0] + x[0].t()?);
        agrees("misaligned", &[&x], |x| x[0].narrow(1, 1, 128)? + x[0].narrow(1, 4, 128)?);
        agrees("odd", &[&x], |x| x[0].narrow(1, 0, 131)? + 1);
    }
    agrees("six axes", &[&noise(&[2, 3, 2, 3, 2, 3], F32)], |x| &x[0] * x[0].permute([4, 5, 2, 1, 0, 3])?);
}

#[test]
#[ignore = "needs a GPU"]
fn casts_saturate_as_rust_does() {
    let x = Tensor::new([f64::NAN, f64::INFINITY, -1e30, -129.5, -0.9, 255.9, 3e9, 9.3e18, 1.9e19], cpu()).unwrap();
    for from in [F32, F64] {
        for &to in DType::ALL {
            agrees(to.name(), &[&x.cast(from).unwrap()], |x| x[0].cast(to));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn reductions_are_split_among_lanes_and_blocks() {
    let cases: [(&[usize], &[usize]); 7] = [
        (&[70_001], &[0]),
        (&[3, 20_000], &[1]),
        (&[9000, 3], &[0]),
        (&[700, 100], &[0]),
        (&[700, 100], &[1]),
        (&[6, 5, 31, 33], &[0, 2, 3]),
        (&[4, 5, 6, 7, 8], &[1, 3]),
    ];
    for (shape, axes) in cases {
        let x = noise(shape, F32);
        agrees("mean", &[&x], |x| x[0].mean(axes));
        agrees("max", &[&x], |x| x[0].max(axes));
        agrees("min of integers", &[&below(1 << 30, shape)], |x| x[0].min(axes));
        agrees("mean of halves", &[&noise(shape, BF16)], |x| x[0].mean(axes));
        agrees("argmax", &[&noise(shape, I8)], |x| x[0].argmax(axes[0]));
        let fused = |x: &Tensor| x.sin().and_then(|sin| Ok((sin.square()?.sum(axes)?, sin)));
        agrees("fused", &[&x], |x| jit(fused)(&x[0]).and_then(|(sum, sin)| sum + sin.max(axes)?));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn rows_are_held_by_teams_of_every_size() {
    for (rows, width) in [(1, 1), (300, 3), (9, 128), (5, 129), (11, 600), (3, 4096), (2, 8192), (2, 8193), (9000, 40)]
    {
        let (x, row) = (noise(&[rows, width], F32), noise(&[width], F32));
        type Op = fn(&Vec<Tensor>) -> Result<Tensor>;
        let ops: [(&str, Op); 3] = [
            ("softmax", |x| (&x[0] + &x[1])?.softmax(-1)),
            ("log_softmax", |x| (&x[0] + &x[1])?.log_softmax(-1)),
            ("layer_norm", |x| x[0].layer_norm(x[1].shape(), Some(&x[1]), Some(&x[1]), 1e-3)),
        ];
        for (name, op) in ops {
            agrees(name, &[&x, &row], |x| {
                let (y, pullback) = vjp(op, &x.to_vec())?;
                let gradients = pullback.call_once(&x[0])?;
                Tensor::concat(&[&y, &gradients[0], &(&gradients[1] / rows)?.unsqueeze(0)?], 0)
            });
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn sorting_is_stable_across_pieces_and_merges() {
    for shape in [[1, 1], [700, 3], [5, 1000], [3, 1025], [1, 9000]] {
        for dtype in [F32, I32, Bool] {
            agrees("argsort", &[&noise(&shape, dtype)], |x| x[0].argsort(-1));
        }
        agrees("top_k", &[&noise(&shape, U64)], |x| Ok(x[0].top_k(shape[1].div_ceil(2), -1)?.1));
    }
    let odd = Tensor::new([f32::NAN, 0.0, -0.0, f32::INFINITY, -1.0, f32::NAN, f32::NEG_INFINITY], cpu()).unwrap();
    agrees("odd values", &[&odd], |x| x[0].argsort(0));
    agrees("odd values, falling", &[&odd], |x| Ok(x[0].top_k(7, 0)?.1));
}

#[test]
#[ignore = "needs a GPU"]
fn scattering_joins_the_runs_of_one_target() {
    for (size, count) in [(1, 200), (3, 1500), (40, 1300), (2000, 300), (2, 64)] {
        let (x, index) = (noise(&[2, size, 3], F64), below(size, &[2, count, 3]));
        let inputs = [&x, &index, &noise(&[2, count, 3], F64)];
        agrees("index_add", &inputs, |x| x[0].index_add(&x[1].at(0, 0)?.at(1, 0)?, &x[2], 1));
        agrees("scatter_add", &inputs, |x| x[0].scatter_add(&x[1], &x[2], 1));
        agrees("scatter", &inputs, |x| x[0].scatter(&x[1], &x[2], 1));
        agrees("gather", &inputs, |x| x[0].gather(&x[1], 1));
        agrees("take", &inputs, |x| x[0].take(&x[1], 1));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn long_lines_and_many_pieces() {
    for shape in [[1, 5000, 1], [2, 130, 3]] {
        agrees("cumsum", &[&noise(&shape, I64)], |x| x[0].cumsum(1));
        let x = noise(&shape, F64);
        agrees("its gradient", &[&x], |x| vjp(|x: &Tensor| x.cumsum(1), &x[0])?.1.call_once(&x[0]));
    }
    for dtype in [U8, F16, F32, F64] {
        let x = noise(&[3, 70, 5, 9], dtype);
        agrees("channels last", &[&x], |x| x[0].permute([0, 2, 3, 1])?.contiguous());
        agrees("concat", &[&x], |x| Tensor::concat(&x[0].contiguous()?.unstack(1)?, 1));
        agrees("stack", &[&x], |x| Tensor::stack(&x[0].reshape([70, 135])?.unstack(0)?, 1));
    }
    for shape in [[0], [1], [1001]] {
        let seeds = below(1 << 40, &[3]).cast(U64).unwrap();
        agrees("random words", &[&seeds], |x| Key::from_tensor(x[0].clone()).bits(shape, DType::U32));
        agrees("random blocks", &[&seeds], |x| Key::from_tensor(x[0].clone()).bits(shape, U64));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn products_read_any_view() {
    for dtype in [F32, F64, F16, BF16] {
        let x = noise(&[3, 9, 9], dtype);
        agrees("stacks", &[&x], |x| x[0].matmul(&x[0].t()?));
        agrees("one matrix for all", &[&x], |x| x[0].at(0, 1)?.t()?.matmul(&x[0]));
        agrees("windows", &[&x], |x| x[0].narrow(2, 1, 5)?.matmul(&x[0].narrow(1, 3, 5)?));
        agrees("batch innermost", &[&x], |x| x[0].permute([2, 0, 1])?.matmul(&x[0].permute([2, 1, 0])?));
        agrees("a repeated row", &[&x], |x| x[0].narrow(1, 1, 1)?.broadcast_to([3, 4, 9])?.matmul(&x[0]));
        agrees("vectors", &[&x], |x| x[0].at(0, 0)?.at(1, 2)?.matmul(&x[0].at(0, 1)?.at(0, 1)?));
        agrees("a misaligned bias", &[&x], |x| x[0].linear_relu(&x[0].at(0, 1)?, Some(&x[0].at(0, 2)?.at(0, 1)?)));
    }
    agrees("too many for one call", &[&noise(&[257, 256, 1, 2], F32)], |x| x[0].matmul(&x[0].t()?));
}

#[test]
#[ignore = "needs a GPU"]
fn f32_is_strict_unless_tf32_is_allowed() {
    sinew_testkit::in_own_process(&[("SINEW_TF32", "0")], || {
        let x = Tensor::full([256, 256], 1.0 + 2f64.powi(-13), F32, gpu()).unwrap();
        let first = || values(&x.matmul(&Tensor::eye(256, 256, F32, gpu()).unwrap()).unwrap())[0];
        assert_eq!(first(), 1.0 + 2f64.powi(-13));
        sinew_ops_cuda::allow_tf32(true);
        assert_eq!(first(), 1.0);
    });
}
