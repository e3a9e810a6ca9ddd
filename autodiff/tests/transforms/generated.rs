//! Properties of randomly generated functions, with nested calls that are jitted and close over outer values.

use sinew_autodiff::{check_grads, checkpoint, jit, jvp, vjp, vmap_axes};
use sinew_ops_core::{DType, Keep, Result, Tensor};
use sinew_testkit::{Dice, difference, values};

/// All of these broadcast with each other.
const SHAPES: [&[usize]; 5] = [&[], &[2], &[2, 1], &[2, 2], &[2, 2]];

/// Values are numbered as they are made: those of the enclosing functions, then the arguments, then each step's.
#[derive(Debug)]
struct Function {
    arguments: usize,
    steps: Vec<(Op, Vec<usize>)>,
    results: Vec<usize>,
}

#[derive(Debug)]
enum Op {
    Neg,
    Sin,
    Cos,
    Sum,
    Add,
    Mul,
    Matmul,
    Call(Wrapper, Function),
}

#[derive(Clone, Copy, Debug)]
enum Wrapper {
    Plain,
    Jit,
    Checkpoint,
}

/// Picks may repeat, and may be none.
fn picks(dice: &mut Dice, visible: usize, most: usize) -> Vec<usize> {
    (0..if visible == 0 { 0 } else { dice.below(most + 1) }).map(|_| dice.below(visible)).collect()
}

impl Function {
    fn generate(dice: &mut Dice, size: usize, outer: usize, arguments: usize) -> Self {
        let (mut visible, mut steps) = (outer + arguments, Vec::new());
        for _ in 0..if visible == 0 { 0 } else { dice.below(size + 1) } {
            // Recent values are likelier, which makes chains.
            let [x, y] = [visible - 1 - dice.below(visible.min(3)), dice.below(visible)];
            steps.push(match dice.below(10) {
                0 => (Op::Neg, vec![x]),
                1 => (Op::Sin, vec![x]),
                2 => (Op::Cos, vec![x]),
                3 => (Op::Sum, vec![x]),
                4 => (Op::Add, vec![x, y]),
                5 => (Op::Mul, vec![x, y]),
                6 => (Op::Matmul, vec![x, y]),
                _ => {
                    let inputs = picks(dice, visible, 3);
                    let wrapper = dice.pick(&[Wrapper::Plain, Wrapper::Jit, Wrapper::Jit, Wrapper::Checkpoint]);
                    (Op::Call(wrapper, Self::generate(dice, size / 2, visible, inputs.len())), inputs)
                }
            });
            visible += if let Some((Op::Call(_, inner), _)) = steps.last() { inner.results.len() } else { 1 };
        }
        let results = picks(dice, visible.min(4), 3).into_iter().map(|back| visible - 1 - back).collect();
        Self { arguments, steps, results }
    }

    /// With `wrap` off, nested functions are plain calls.
    fn run(&self, outer: &[Tensor], arguments: &[Tensor], wrap: bool) -> Result<Vec<Tensor>> {
        let mut all = [outer, arguments].concat();
        for (op, inputs) in &self.steps {
            let inputs: Vec<Tensor> = inputs.iter().map(|&input| all[input].clone()).collect();
            let square = |position: usize| inputs[position].broadcast_to([2, 2]);
            let outputs = match op {
                Op::Neg => vec![inputs[0].neg()?],
                Op::Sin => vec![inputs[0].sin()?],
                Op::Cos => vec![inputs[0].cos()?],
                Op::Sum => vec![square(0)?.tanh()?.sum(Keep(1))?],
                Op::Add => vec![inputs[0].add(&inputs[1])?],
                Op::Mul => vec![inputs[0].mul(&inputs[1])?],
                Op::Matmul => vec![square(0)?.matmul(&square(1)?)?],
                Op::Call(wrapper, inner) => {
                    let call = |inputs: &Vec<Tensor>| inner.run(&all, inputs, wrap);
                    match wrapper {
                        Wrapper::Jit if wrap => jit(call)(&inputs)?,
                        Wrapper::Checkpoint if wrap => checkpoint(call)(&inputs)?,
                        _ => call(&inputs)?,
                    }
                }
            };
            all.extend(outputs);
        }
        Ok(self.results.iter().map(|&result| all[result].clone()).collect())
    }
}

struct Sample {
    function: Function,
    /// The first inputs, which the transforms hold constant.
    captured: Vec<Tensor>,
    inputs: Vec<Tensor>,
    dice: Dice,
}

impl Sample {
    fn plain(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.function.run(&self.captured, inputs, false)
    }

    fn wrapped(&self) -> impl Fn(&Vec<Tensor>) -> Result<Vec<Tensor>> {
        |inputs| self.function.run(&self.captured, inputs, true)
    }

    fn draw_like(&mut self, like: &[Tensor]) -> Vec<Tensor> {
        like.iter().map(|x| self.dice.tensor(x.shape(), x.dtype())).collect()
    }

    fn slopes(&self, tangents: &[Tensor]) -> Result<Vec<Tensor>> {
        let moved = |step: f64| {
            self.plain(&self.inputs.iter().zip(tangents).map(|(x, t)| x + t * step).collect::<Result<Vec<_>>>()?)
        };
        moved(1e-6)?.iter().zip(moved(-1e-6)?).map(|(ahead, behind)| (ahead - behind)? / 2e-6).collect()
    }

    #[track_caller]
    fn expect(&self, got: &[Tensor], want: &[Tensor], tolerance: f64) {
        assert_eq!(got.len(), want.len());
        for (got, want) in got.iter().zip(want) {
            assert_eq!(difference(got, want, tolerance, tolerance), None, "{:?}", self.function);
        }
    }
}

fn samples(count: u64, dtype: DType) -> impl Iterator<Item = Sample> {
    (0..count).map(move |seed| {
        let mut dice = Dice(seed);
        let [captured, inputs] = [3, 4].map(|most| {
            let shapes: Vec<_> = (0..dice.below(most)).map(|_| dice.pick(&SHAPES)).collect();
            shapes.into_iter().map(|shape| dice.tensor(shape, dtype)).collect::<Vec<_>>()
        });
        Sample { function: Function::generate(&mut dice, 12, captured.len(), inputs.len()), captured, inputs, dice }
    })
}

#[test]
fn jit_is_the_identity() -> Result<()> {
    for mut sample in samples(300, DType::F32).chain(samples(100, DType::F64)) {
        let others = sample.draw_like(&sample.inputs.clone());
        let jitted = jit(sample.wrapped());
        sample.expect(&jitted(&sample.inputs)?, &sample.plain(&sample.inputs)?, 1e-5);
        sample.expect(&jitted(&others)?, &sample.plain(&others)?, 1e-5);
    }
    Ok(())
}

#[test]
fn jvp_matches_finite_differences() -> Result<()> {
    for mut sample in samples(300, DType::F64) {
        let tangents = sample.draw_like(&sample.inputs.clone());
        let (outputs, slopes) = jvp(sample.wrapped(), &sample.inputs, &tangents)?;
        sample.expect(&outputs, &sample.plain(&sample.inputs)?, 1e-12);
        sample.expect(&slopes, &sample.slopes(&tangents)?, 1e-6);
    }
    Ok(())
}

#[test]
fn vjp_matches_finite_differences_by_inner_products() -> Result<()> {
    let dot = |a: &[Tensor], b: &[Tensor]| {
        a.iter().flat_map(values).zip(b.iter().flat_map(values)).map(|(a, b)| a * b).sum::<f64>()
    };
    let mut telling = 0;
    for mut sample in samples(300, DType::F64) {
        let (outputs, pullback) = vjp(sample.wrapped(), &sample.inputs)?;
        let (tangents, cotangents) = (sample.draw_like(&sample.inputs.clone()), sample.draw_like(&outputs));
        let (got, want) = (dot(&pullback.call(&cotangents)?, &tangents), dot(&cotangents, &sample.slopes(&tangents)?));
        assert!((got - want).abs() <= 1e-6 * (1.0 + want.abs()), "{got}, not {want}, for {:?}", sample.function);
        telling += usize::from(want != 0.0);
    }
    assert!(telling > 100, "only {telling} functions depend on their inputs");
    Ok(())
}

#[test]
fn second_derivatives_match_finite_differences() -> Result<()> {
    samples(60, DType::F64).try_for_each(|sample| check_grads(jit(sample.wrapped()), &sample.inputs, 2))
}

#[test]
fn vmap_matches_a_loop() -> Result<()> {
    for mut sample in samples(300, DType::F32).filter(|sample| sample.function.arguments > 0) {
        let mut examples = [(); 3].map(|()| sample.draw_like(&sample.inputs.clone()));
        let (mut axes, mut batch) = (Vec::new(), Vec::new());
        for (position, input) in sample.inputs.iter().enumerate() {
            let axis =
                (position == 0 || sample.dice.below(3) > 0).then(|| sample.dice.below(input.rank() + 1) as isize);
            match axis {
                Some(axis) => batch.push(Tensor::stack(&examples.each_ref().map(|example| &example[position]), axis)?),
                None => {
                    examples.iter_mut().for_each(|example| example[position] = input.clone());
                    batch.push(input.clone());
                }
            }
            axes.push(axis);
        }
        let mapped = vmap_axes(sample.wrapped(), axes, -1)(&batch)?;
        for (number, example) in examples.iter().enumerate() {
            let got = mapped.iter().map(|output| output.at(-1, number)).collect::<Result<Vec<_>>>()?;
            sample.expect(&got, &sample.plain(example)?, 1e-5);
        }
    }
    Ok(())
}
