//! Every op under every transform, to second order. A new op is one row.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{DType, Keep, Key, Result, Tensor};
use sinew_testkit::{Check, integers, noise, positive, tensor};

type Unary = fn(&Tensor) -> Result<Tensor>;
type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;

#[test]
fn elementwise_functions() {
    let anywhere: &[(&str, Unary)] = &[
        ("neg", Tensor::neg),
        ("abs", Tensor::abs),
        ("sign", Tensor::sign),
        ("square", Tensor::square),
        ("exp", Tensor::exp),
        ("sin", Tensor::sin),
        ("cos", Tensor::cos),
        ("tanh", Tensor::tanh),
        ("erf", Tensor::erf),
        ("floor", Tensor::floor),
        ("ceil", Tensor::ceil),
        ("round", Tensor::round),
        ("relu", Tensor::relu),
        ("relu_k", |x| x.relu_k(1.0)),
        ("clip_low", |x| x.clip_low(-0.5)),
        ("clipped_linear", |x| x.clipped_linear(-2.0, 0.5, -1.0, 1.0)),
        ("hard_sigmoid", |x| (x * 3.0)?.hard_sigmoid()),
        ("hard_tanh", Tensor::hard_tanh),
        ("hard_swish", |x| (x * 3.0)?.hard_swish()),
        ("hard_swish_mobilenet", |x| (x * 3.0)?.hard_swish_mobilenet()),
        ("sigmoid", Tensor::sigmoid),
        ("softplus", Tensor::softplus),
        ("softplus_with", |x| x.softplus_with(2.0, 1.0)),
        ("swish", Tensor::swish),
        ("mish", Tensor::mish),
        ("gelu", Tensor::gelu),
        ("gelu_approx", Tensor::gelu_approx),
        ("dish", Tensor::dish),
        ("cube", |x| x.pow(3)),
        ("number on the left", |x| 2.0 - x),
        ("cast", |x| x.cast(DType::F64)?.sin()?.cast(x.dtype())),
        ("through integers", |x| x * (x * 3.0)?.cast(DType::I32)?.cast(x.dtype())),
        ("dropout", |x| x.dropout(0.3, &Key::new(1, x.device())?)),
    ];
    for (name, op) in anywhere {
        Check::new(name, [noise(&[3, 7])], |[x]| op(x)).run();
    }
    let above_zero: &[(&str, Unary)] = &[("log", Tensor::log), ("log1p", Tensor::log1p), ("sqrt", Tensor::sqrt)];
    for (name, op) in above_zero {
        Check::new(name, [positive(&[3, 7])], |[x]| op(x)).run();
    }
}

#[test]
fn elementwise_pairs_with_broadcasting() {
    let ops: &[(&str, Binary)] = &[
        ("add", |x, y| x + y),
        ("sub", |x, y| x - y),
        ("mul", |x, y| x * y),
        ("div", |x, y| x / y),
        ("pow", |x, y| x.pow(y)),
        ("floor_div", |x, y| x.floor_div(y)),
        ("remainder", |x, y| x.remainder(y)),
        ("maximum", |x, y| x.maximum(y)),
        ("minimum", |x, y| x.minimum(y)),
        ("clamp", |x, y| x.clamp(y, 0.9)),
        ("select", |x, y| x.lt(y)?.select(x, &y.square()?)),
        ("logic", |x, y| x.gt(0.5)?.logical_xor(&y.le(0.6)?)?.logical_not()),
    ];
    let shapes: [(&[usize], &[usize]); 4] = [(&[2, 3], &[2, 3]), (&[2, 1, 3], &[4, 1]), (&[], &[5]), (&[0, 3], &[3])];
    for (name, op) in ops {
        for (left, right) in shapes {
            Check::new(&format!("{name} {left:?}"), [positive(left), positive(right)], |[x, y]| op(x, y)).run();
        }
    }
}

#[test]
fn formulas_with_several_results() {
    static POLAR: Formula<2, 4> = Formula::new("polar", ["r", "angle"], |[r, angle]| {
        let x = r * angle.cos();
        [x, x * angle.tanh(), r, x.gt(0.0)]
    });
    Check::new("polar", [noise(&[4, 1]), noise(&[3])], |[r, angle]| POLAR.apply_many([r.into(), angle.into()])).run();
    Check::new("add_update", [noise(&[2, 3]), noise(&[3])], |[dest, delta]| {
        let mut dest = dest.clone();
        dest.add_update(delta, 0.9, -2.0, 0.1).map(|()| dest)
    })
    .run();
}

#[test]
fn shapes_and_reductions() {
    let ops: &[(&str, Unary)] = &[
        ("reshape", |x| x.reshape([4, -1])),
        ("flatten", |x| x.flatten(1, 2)),
        ("squeeze", |x| x.unsqueeze(1)?.unsqueeze(-1)?.squeeze(1)),
        ("permute", |x| x.permute([2, 0, 1])),
        ("contiguous", |x| x.t()?.contiguous()),
        ("broadcast_to", |x| x.unsqueeze(1)?.broadcast_to([2, 2, 5, 3, 4])),
        ("sum_to", |x| x.sum_to([3, 1])),
        ("slice", |x| x.slice_step(2, 1.., 2)),
        ("empty slice", |x| x.slice(1, 2..2)),
        ("at", |x| x.at(1, -1)),
        ("pad", |x| x.pad([(0, 1), (2, 0), (1, 1)], 7.0)),
        ("flip", |x| x.flip(1)),
        ("split", |x| x.split([1, 0, 3], 2)?[2].square()),
        ("unstack", |x| Tensor::stack(&x.unstack(1)?, 0)),
        ("sum", |x| x.sum([0, 2])),
        ("sum of all", |x| x.square()?.sum(..)),
        ("mean", |x| x.mean(Keep(1))),
        ("variance", |x| x.variance(-1, 1)),
        ("mean_square", |x| x.mean_square(-1)),
        ("max", |x| x.max([0, 1])),
        ("min", |x| x.min(Keep(2))),
        ("argmax", |x| x.argmax(1)),
        ("argmin", |x| x.argmin(Keep(..))),
        ("any", |x| x.gt(1.0)?.any(0)),
        ("cumsum", |x| x.cumsum(1)),
        ("sort", |x| x.sort(1)),
        ("top_k", |x| Ok(x.top_k(2, -1)?.0)),
        ("softmax", |x| x.softmax(-1)),
        ("softmax in the middle", |x| x.softmax(1)),
        ("log_softmax", |x| x.log_softmax(-1)),
    ];
    for (name, op) in ops {
        Check::new(name, [noise(&[2, 3, 4])], |[x]| op(x)).run();
    }
    Check::new("concat", [noise(&[2, 3]), noise(&[2, 0]), noise(&[2, 1])], |parts| Tensor::concat(&parts, 1)).run();
    Check::new("sum of nothing", [noise(&[2, 0])], |[x]| x.sum(1)).run();
    Check::new("softmax of nothing", [noise(&[2, 0])], |[x]| x.softmax(1)).run();
}

#[test]
fn indexing() {
    Check::new("gather", [noise(&[3, 4]), integers(4, &[2, 6])], |[x, index]| x.gather(index, 1)).run();
    Check::new("take", [noise(&[2, 4, 3]), integers(4, &[2, 3])], |[x, index]| x.take(index, 1)).run();
    Check::new("one_hot", [integers(4, &[2, 3])], |[ids]| ids.one_hot(4)).run();
    let writes = || [noise(&[3, 2]), integers(3, &[5, 2]), noise(&[5, 2])];
    Check::new("scatter", writes(), |[x, index, values]| x.scatter(index, values, 0)).run();
    Check::new("scatter_add", writes(), |[x, index, values]| x.scatter_add(index, values, 0)).run();
    let rows = [noise(&[2, 3, 2]), integers(3, &[5]), noise(&[2, 5, 2])];
    Check::new("index_add", rows, |[x, index, values]| x.index_add(index, values, 1)).run();
    Check::new("cond_take", [noise(&[3, 4])], |[x]| x.cond_take(&x.gt(0.0)?)).data_dependent_shape().run();
    Check::new("random", [tensor(7u64)], |[key]| Key::from_tensor(key.clone()).fold_in(1)?.normal([5], DType::F32))
        .run();
}

#[test]
fn products_and_normalization() {
    let shapes: [(&[usize], &[usize]); 8] = [
        (&[3], &[3]),
        (&[3], &[2, 3, 4]),
        (&[2, 3], &[3]),
        (&[2, 3], &[3, 4]),
        (&[2, 2, 3], &[3, 4]),
        (&[2, 1, 2, 3], &[3, 3, 4]),
        (&[2, 0], &[0, 3]),
        (&[0, 2], &[2, 3]),
    ];
    for (left, right) in shapes {
        Check::new(&format!("matmul {left:?} {right:?}"), [noise(left), noise(right)], |[a, b]| a.matmul(b)).run();
    }
    let dense = || [noise(&[2, 3, 5]), noise(&[4, 5]), noise(&[4])];
    Check::new("linear", dense(), |[x, w, b]| x.linear(w, Some(b))).matches(|[x, w, b]| x.matmul(&w.t()?)? + b).run();
    Check::new("linear_relu", dense(), |[x, w, b]| x.linear_relu(w, Some(b)))
        .matches(|[x, w, b]| x.linear(w, Some(b))?.relu())
        .run();
    let epilogue = [noise(&[3, 5]), noise(&[5, 4]), noise(&[4]), noise(&[3, 4])];
    Check::new("epilogue", epilogue, |[x, w, bias, residual]| (x.matmul(w)? + bias + residual)?.relu()).run();
    for shape in [[3, 21], [0, 4]] {
        let inputs = [noise(&shape), noise(&shape[1..]), noise(&shape[1..])];
        Check::new("layer_norm", inputs, |[x, w, b]| x.layer_norm(w.shape(), Some(w), Some(b), 1e-5)).run();
    }
    Check::new("bare layer_norm", [noise(&[2, 3, 4])], |[x]| x.layer_norm([3, 4], None, None, 0.1)).run();
}

/// Sizes at which kernels split their work into tiles, blocks and tasks.
#[test]
fn large_inputs() {
    let ops: &[(&str, Binary)] = &[
        ("chain", |x, row| ((x.sin()? * row)? + x.gt(row)?.select(x, 1.0))?.tanh()),
        ("column", |x, _| x - x.max(Keep(1))),
        ("sums", |x, row| (x * row)?.mean(0)? + x.square()?.mean(..)),
        ("row sums", |x, row| (x * row)?.mean(1)),
        ("softmax", |x, _| x.softmax(1)? + x.log_softmax(0)),
        ("layer_norm", |x, row| x.layer_norm(row.shape(), Some(row), Some(row), 1e-5)),
        ("copies", |x, _| Tensor::concat(&[x.flip(0)?, x.pad([(0, 0), (1, 2)], 1)?], 1)?.t()?.flatten(0, 1)),
        ("top_k", |x, _| Ok(x.top_k(5, 1)?.0)),
        ("argmax", |x, _| x.argmax(1)),
        ("cumsum", |x, _| x.cumsum(1)),
        ("matmul", |x, row| (x.t()?.matmul(x)? * 0.01)? + row),
    ];
    for (name, op) in ops {
        Check::new(name, [noise(&[173, 211]), noise(&[211])], |[x, row]| op(x, row)).derivatives_to_order(0).run();
    }
}
