//! What `jit` makes of a function, and when it traces again.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use sinew_autodiff::{Fixed, Jit, grad, jit, jvp, value_and_grad, vmap};
use sinew_ops_core::extend::{Meta, Primitive, apply};
use sinew_ops_core::internal::{Scope, Trace, Tracer};
use sinew_ops_core::{DType, Keep, Key, Result, Tensor};
use sinew_testkit::{assert_close, device, noise, tensor};

type Function = fn(&[Tensor; 3]) -> Result<Vec<Tensor>>;

fn chain(x: &Tensor) -> Result<Tensor> {
    (x.sin()? * x)?.exp()
}

#[test]
fn graphs_are_optimized() -> Result<()> {
    let cases: [(&str, Function, &[&str]); 18] = [
        ("dead code", |[x, w, _]| x.matmul(w).and(Ok(vec![x.sin()?])), &["sin"]),
        ("common subexpressions", |[x, w, _]| Ok(vec![x.matmul(w)?, x.matmul(w)?]), &["matmul"]),
        ("constants", |[x, ..]| Ok(vec![(x * Tensor::eye(4, 4, DType::F32, device())?.exp()?.t())?]), &["mul"]),
        ("a chain with broadcasts", |[x, _, b]| Ok(vec![((x * b + x)? / 3)?.tanh()?]), &["fused"]),
        ("several outputs", |[x, ..]| Ok(vec![x.sin()?, x.cos()?.gt(0)?, chain(x)?]), &["fused"]),
        ("a closing reduction", |[x, w, _]| Ok(vec![(x - w)?.square()?.sum(1)?]), &["map_reduce"]),
        ("a reduced output", |[x, ..]| Ok(vec![chain(x)?.max(0)?, chain(x)?]), &["map_reduce"]),
        ("a smaller operand stays small", |[x, _, b]| Ok(vec![(x * b.exp())?]), &["exp", "mul"]),
        ("no cycle", |[x, ..]| Ok(vec![(x.exp()? / x.exp()?.sum(Keep(1)))?]), &["map_reduce", "div"]),
        ("work waits for its user", |[x, w, _]| Ok(vec![(x.sin()? * x.matmul(w))?]), &["matmul", "fused"]),
        ("an epilogue", |[x, w, b]| Ok(vec![(x + (x.matmul(w)? + b))?.relu()?]), &["matmul"]),
        ("all its steps", |[x, w, b]| Ok(vec![(((x.matmul(w)? * b)? + b)? + x)?.gelu()?]), &["matmul"]),
        ("steps out of order", |[x, w, b]| Ok(vec![(x.matmul(w)?.tanh()? + b)?]), &["matmul", "add"]),
        ("any rank", |[x, w, b]| Ok(vec![(x.reshape([2, 2, 4])?.matmul(w)? + b)?.swish()?]), &["reshape", "matmul"]),
        (
            "a stack takes no term",
            |[x, _, b]| Ok(vec![(stack(x)?.matmul(&stack(x)?)? + b)?]),
            &["reshape", "matmul", "add"],
        ),
        (
            "a convolution",
            |[x, w, _]| Ok(vec![(pixels(x)?.conv2d(&pixels(w)?, None, Default::default())? + pixels(x))?.relu()?]),
            &["reshape", "reshape", "conv2d"],
        ),
        ("a product that is needed", |[x, w, b]| Ok(vec![x.matmul(w)?, (x.matmul(w)? + b)?]), &["matmul", "add"]),
        ("nested jit", |[x, w, _]| Ok(vec![jit(|x: &Tensor| chain(x)? + w)(&x.cos()?)?.sum(..)?]), &["map_reduce"]),
    ];
    let argument = [noise(&[4, 4]), noise(&[4, 4]), noise(&[4])];
    for (name, function, ops) in cases {
        let jitted = Jit::new(function);
        assert_eq!(jitted.graph(&argument)?.ops().collect::<Vec<_>>(), ops, "{name}");
        jitted.call(&argument)?.iter().zip(function(&argument)?).for_each(|(got, want)| assert_close(got, &want, 1e-5));
    }
    Ok(())
}

fn stack(x: &Tensor) -> Result<Tensor> {
    x.reshape([1, 4, 4])
}

fn pixels(x: &Tensor) -> Result<Tensor> {
    x.reshape([4, 4, 1, 1])
}

/// Notes the name of every op that reaches it, and runs the op as it is.
struct Spy(Scope, Mutex<Vec<&'static str>>);

fn watched(spy: Arc<dyn Trace>, x: Tensor) -> Tensor {
    Tensor::traced(x.meta().clone(), Tracer { trace: spy, id: 0, value: Some(x), tangent: None })
}

impl Trace for Spy {
    fn scope(&self) -> &Scope {
        &self.0
    }

    fn process(&self, op: &dyn Primitive, inputs: &[&Tensor], _: Vec<Meta>) -> Result<Vec<Tensor>> {
        self.1.lock().unwrap().push(op.name());
        let spy = &inputs.iter().find_map(|input| input.tracer()).unwrap().trace;
        let outputs = apply(op, &inputs.iter().map(|input| self.0.lower(input)).collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(|output| watched(spy.clone(), output)).collect())
    }
}

#[test]
fn a_transform_of_a_jitted_function_runs_fused() -> Result<()> {
    let ops_of = |function: &dyn Fn(&Tensor) -> Result<Tensor>| {
        let spy = Arc::new(Spy(Scope::new("spy"), Mutex::default()));
        function(&watched(spy.clone(), noise(&[3, 2]))).map(|_| spy.1.lock().unwrap().clone())
    };
    let jitted = jit(chain);
    assert_eq!(ops_of(&vmap(&jitted))?, ["fused"]);
    assert_eq!(ops_of(&|x| Ok(jvp(&jitted, x, x)?.1))?, ["fused", "fused"]);
    assert_eq!(ops_of(&grad(|x| jitted(x)?.sum(..)))?, ["fused", "sum", "fused"]);
    Ok(())
}

#[test]
fn a_value_and_its_gradient_share_one_pass() -> Result<()> {
    let graph = Jit::new(value_and_grad(|x| chain(x)?.sum(..))).graph(&noise(&[5]))?;
    assert_eq!(graph.ops().collect::<Vec<_>>(), ["map_reduce"]);
    Ok(())
}

#[test]
fn a_graph_prints_readably() -> Result<()> {
    let w = noise(&[3, 2]);
    let graph = Jit::new(|x: &Tensor| (x.matmul(&w)?.sin()? * 0.5)?.t()).graph(&noise(&[4, 3]))?;
    let text = "\
fn(v0: f32[4, 3]) {
    const v1: f32[3, 2]
    v2: f32[4, 2] = MatMul { transpose_b: false, epilogue: [] } of v0, v1
    v3: f32[4, 2] = map(x0 = v2) {
        t1 = sin(x0)
        t3 = mul(t1, 0.5)
        yield t3
    }
    v4: f32[2, 4] = Permute([1, 0]) of v3
    return v4
}";
    assert_eq!(graph.to_string(), text);
    Ok(())
}

#[test]
fn each_signature_is_traced_once() -> Result<()> {
    let traces = Cell::new(0);
    let jitted = jit(|(xs, Fixed(scale), negate): &(Vec<Tensor>, Fixed<f32>, bool)| {
        traces.set(traces.get() + 1);
        Tensor::concat(xs, 0)?.sum(..)? * if *negate { -scale } else { *scale }
    });
    let calls = [
        (vec![tensor([1.0f32])], 1.0, false, 1.0, 1),
        (vec![tensor([2.0f32])], 1.0, false, 2.0, 1),
        (vec![tensor([2.0f32, 3.0])], 1.0, false, 5.0, 2),
        (vec![tensor([2.0f64])], 1.0, false, 2.0, 3),
        (vec![tensor([2.0f32]); 2], 1.0, false, 4.0, 4),
        (vec![tensor([2.0f32])], 3.0, false, 6.0, 5),
        (vec![tensor([2.0f32])], 1.0, true, -2.0, 6),
        (vec![tensor([7.0f32])], 1.0, false, 7.0, 6),
    ];
    for (xs, scale, negate, want, traced) in calls {
        assert_close(&jitted(&(xs, Fixed(scale), negate))?, &tensor(want), 0.0);
        assert_eq!(traces.get(), traced);
    }
    Ok(())
}

#[test]
fn an_argument_that_changes_gives_a_fresh_result() -> Result<()> {
    let scale = jit(|(w, x): &(Tensor, Tensor)| x.linear(w, None));
    let mut argument = (tensor([[2.0f32]]), tensor([3.0f32]));
    (0..3).for_each(|_| assert_eq!(scale(&argument).unwrap().item::<f32>().unwrap(), 6.0));
    argument.0.add_in_place(3)?;
    assert_eq!(scale(&argument)?.item::<f32>()?, 15.0);
    Ok(())
}

#[test]
fn writing_to_a_result_leaves_the_graph_alone() -> Result<()> {
    let constant = jit(|(): &()| Tensor::ones([100], DType::F32, device()));
    constant(&())?.add_in_place(1)?;
    assert_eq!(constant(&())?.max(..)?.item::<f32>()?, 1.0);
    Ok(())
}

#[test]
fn jitted_dropout_follows_its_key() -> Result<()> {
    let ones = Tensor::ones([256], DType::F32, device())?;
    let dropout = jit(|key: &Key| ones.dropout(0.5, key));
    let masks = || {
        Key::new(0, device())?.split::<2>()?.iter().map(|key| dropout(key)?.to_vec::<f32>()).collect::<Result<Vec<_>>>()
    };
    let first = masks()?;
    assert_ne!(first[0], first[1]);
    assert_eq!(first, masks()?);
    Ok(())
}

#[test]
fn threads_share_a_jitted_function() {
    let jitted = jit(chain);
    std::thread::scope(|scope| {
        for len in [1, 2, 1, 2] {
            let (jitted, x) = (&jitted, noise(&[len]));
            scope.spawn(move || assert_close(&jitted(&x).unwrap(), &chain(&x).unwrap(), 0.0));
        }
    });
}

#[test]
fn a_long_program_is_cut_into_groups() -> Result<()> {
    let long = |x: &Tensor| (0..3000).try_fold(x.clone(), |y, _| (y.sin()? + x)? * 0.5)?.sum(..);
    let (x, jitted) = (noise(&[70]), Jit::new(grad(long)));
    assert_close(&jitted.call(&x)?, &grad(long)(&x)?, 1e-5);
    assert!((10..300).contains(&jitted.graph(&x)?.ops().count()));
    Ok(())
}

#[test]
fn the_two_zeros_are_two_signatures() -> Result<()> {
    #[derive(Clone, Debug, PartialEq)]
    struct Settings {
        factors: Vec<f64>,
    }
    let plain = jit(|(x, Fixed(k)): &(Tensor, Fixed<f32>)| 1.0 / (x * *k)?);
    let nested = jit(|(x, Fixed(settings)): &(Tensor, Fixed<Settings>)| 1.0 / (x * settings.factors[0])?);
    for (k, want) in [(0.0, f32::INFINITY), (-0.0, f32::NEG_INFINITY), (0.0, f32::INFINITY)] {
        assert_eq!(plain(&(tensor(1.0f32), Fixed(k)))?.item::<f32>()?, want);
        assert_eq!(nested(&(tensor(1.0f32), Fixed(Settings { factors: vec![k.into()] })))?.item::<f32>()?, want);
    }
    Ok(())
}

#[test]
fn nan_is_one_signature() -> Result<()> {
    let jitted = Jit::new(|(x, Fixed(k)): &(Tensor, Fixed<f32>)| x * *k);
    let argument = (tensor(1.0f32), Fixed(f32::NAN));
    for _ in 0..2 {
        assert!(jitted.call(&argument)?.item::<f32>()?.is_nan());
    }
    assert_eq!(jitted.cached(), 1);
    jvp(|argument| jitted.call(argument), &argument, &argument).map(drop)
}

#[test]
fn ops_that_differ_in_the_sign_of_a_zero_are_not_merged() -> Result<()> {
    let inverses = |x: &Tensor| {
        let of = |zero: f64| Tensor::concat(&[(x * zero)?, ((x * -0.0)? + zero)?, x.pad([(1, 0)], zero)?], 0);
        1.0 / Tensor::stack(&[of(0.0)?, of(-0.0)?], 0)?
    };
    let (x, inf) = (tensor([1.0f32]), f32::INFINITY);
    assert_close(&jit(inverses)(&x)?, &tensor([[inf, inf, inf, 1.0], [-inf, -inf, -inf, 1.0]]), 0.0);
    Ok(())
}
