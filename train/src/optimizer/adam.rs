//! Adam's pass over a parameter. One piece of arithmetic serves as a formula, for any device, and as a CPU kernel.
//!
//! The kernel keeps all its streams of memory moving at once, where a formula's steps take turns on each tile.

use std::ops::{Add, Div, Mul, Sub};

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::{DType, Operand, Result, Tensor};
use sinew_ops_cpu::internal::{prefetch, prefetch_to_write};
use sinew_ops_cpu::toolkit::{Simd, SimdFloat, for_each, for_vectors, load, rows_per_task, splat, store};
use sinew_ops_cpu::{Cpu, vectorize};

use super::State;
use super::kernels::{number_beside, zeros_beside};

/// The numbers of one update, in this order:
///
/// - `keep`, what weight decay leaves, and `rate`, the learning rate with its corrections;
/// - each beta and one minus it, a subtraction that in `f32` would lose half of its digits;
/// - `root` and `eps`, which are 0 and 1 in the first steps of RAdam, since those don't divide by anything;
/// - `pull`, which moves the average.
pub(super) type Numbers<T> = [T; 9];

/// Adding and subtracting these rounds away what is far too small to matter. Otherwise the moments of an unused
/// embedding decay into subnormal numbers and stay there, and many processors are slow at those.
const FLOORS: [f64; 2] = [1e-20, 1e-30];

trait Arithmetic: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>> Arithmetic for T {}

/// The new weights, moments and average, given the clipped gradient.
#[inline(always)]
fn step<T: Arithmetic>(
    [w, m, v, average]: [T; 4],
    g: T,
    numbers: Numbers<T>,
    floors: [T; 2],
    sqrt: impl Fn(T) -> T,
) -> [T; 4] {
    let [keep, rate, beta1, rest1, beta2, rest2, root, eps, pull] = numbers;
    let m = m * beta1 + g * rest1 + floors[0] - floors[0];
    let v = v * beta2 + g * g * rest2 + floors[1] - floors[1];
    let w = w * keep - m / (sqrt(v) * root + eps) * rate;
    [w, m, v, average + (w - average) * pull]
}

pub(super) fn update(
    weights: &mut Tensor,
    state: &mut State,
    gradient: &Tensor,
    clip: Option<&Tensor>,
    numbers: Numbers<f64>,
) -> Result<()> {
    let [m, v] = match &mut state.moments {
        Some(moments) => moments,
        none => none.insert([zeros_beside(weights)?, zeros_beside(weights)?]),
    };
    let is_plain = |x: &Tensor| x.tracer().is_none() && x.as_slice::<f32>().is_ok();
    if weights.device().is::<Cpu>() && weights.dtype() == DType::F32 && is_plain(weights) && is_plain(gradient) {
        let average = state.average.as_mut().map(Tensor::as_slice_mut).transpose()?;
        let targets = [weights.as_slice_mut()?, m.as_slice_mut()?, v.as_slice_mut()?, average.unwrap_or_default()];
        on_cpu(targets, gradient.as_slice()?, clip.map_or(Ok(1.0), Tensor::item)?, numbers.map(|x| x as f32));
        return Ok(());
    }
    let number = number_beside(weights);
    let tensors = [gradient.into(), clip.map_or(number(1.0), Operand::from)];
    let operands: Vec<_> = tensors.into_iter().chain(numbers.map(number)).collect();
    match &mut state.average {
        Some(average) => AVERAGED.update([weights, m, v, average], &operands),
        None => PLAIN.update([weights, m, v], &operands),
    }
}

static PLAIN: Formula<14, 3> = Formula::new(
    "adam",
    [
        "weights", "m", "v", "gradient", "clip", "keep", "rate", "beta1", "rest1", "beta2", "rest2", "root", "eps",
        "pull",
    ],
    |[w, m, v, g, clip, numbers @ ..]| {
        let [w, m, v, _] = as_formula([w, m, v, m], g, clip, numbers);
        [w, m, v]
    },
);

static AVERAGED: Formula<15, 4> = Formula::new(
    "adam",
    [
        "weights", "m", "v", "average", "gradient", "clip", "keep", "rate", "beta1", "rest1", "beta2", "rest2", "root",
        "eps", "pull",
    ],
    |[w, m, v, average, g, clip, numbers @ ..]| as_formula([w, m, v, average], g, clip, numbers),
);

/// The weights and their gradient may be in half precision, while all else is `f32`.
fn as_formula<'a>(
    [w, m, v, average]: [Expr<'a>; 4],
    g: Expr<'a>,
    clip: Expr<'a>,
    numbers: Numbers<Expr<'a>>,
) -> [Expr<'a>; 4] {
    let (old, floors) = ([w.cast(m.dtype()), m, v, average], FLOORS.map(|floor| m.constant(floor)));
    let [moved, m, v, average] = step(old, g.cast(m.dtype()) * clip, numbers, floors, Expr::sqrt);
    [moved.cast(w.dtype()), m, v, average]
}

/// How many elements ahead of their use the kernel asks for its streams. The processor's own guess stops at each page.
const AHEAD: usize = 512;

/// The average is empty if none is kept.
fn on_cpu(targets: [&mut [f32]; 4], gradient: &[f32], clip: f32, numbers: Numbers<f32>) {
    let chunk = rows_per_task(1);
    let mut chunks = targets.map(|target| target.chunks_mut(chunk));
    let tasks = gradient.chunks(chunk).map(|g| (chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default()), g));
    for_each(tasks, |(targets, g)| vectorize!(simd => on_vectors(simd, targets, g, clip, numbers)));
}

#[inline(always)]
fn on_vectors<S: Simd>(simd: S, [w, m, v, average]: [&mut [f32]; 4], g: &[f32], clip: f32, numbers: Numbers<f32>) {
    let (clip, mut splats) = (splat(simd, clip), [splat(simd, 0.0); 9]);
    for (vector, number) in splats.iter_mut().zip(numbers) {
        *vector = splat(simd, number);
    }
    let floors = [splat(simd, FLOORS[0] as f32), splat(simd, FLOORS[1] as f32)];
    let (w, m, v) = (&mut w[..g.len()], &mut m[..g.len()], &mut v[..g.len()]);
    for_vectors(
        simd,
        g.len(),
        #[inline(always)]
        |at| {
            prefetch(g.as_ptr().wrapping_add(at.start + AHEAD));
            for target in [&*w, &*m, &*v] {
                prefetch_to_write(target.as_ptr().wrapping_add(at.start + AHEAD));
            }
            let (w, m, v) = (&mut w[at.clone()], &mut m[at.clone()], &mut v[at.clone()]);
            let (g, average) = (load(simd, &g[at.clone()], 0.0) * clip, average.get_mut(at));
            let old_average = match &average {
                Some(average) => load(simd, average, 0.0),
                None => g,
            };
            let old = [load(simd, w, 0.0), load(simd, m, 0.0), load(simd, v, 0.0), old_average];
            let new = step(
                old,
                g,
                splats,
                floors,
                #[inline(always)]
                |x: S::f32s| x.sqrt(),
            );
            store(simd, new[0], w);
            store(simd, new[1], m);
            store(simd, new[2], v);
            if let Some(average) = average {
                store(simd, new[3], average);
            }
        },
    );
}
