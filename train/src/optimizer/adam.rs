//! Adam's pass over a parameter. One piece of arithmetic serves as a formula, for any device, and as a CPU kernel.
//!
//! The kernel keeps all its streams of memory moving at once, where a formula's steps take turns on each tile.

use std::ops::{Add, Div, Mul, Sub};

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::{DType, Operand, Result, Tensor};
use sinew_ops_cpu::internal::{prefetch, prefetch_to_write};
use sinew_ops_cpu::toolkit::{
    Select, Simd, SimdBase, SimdFloat, SimdMask, for_each, for_vectors, load, rows_per_task, splat, store,
};
use sinew_ops_cpu::{Cpu, vectorize};

use super::State;
use super::state::zeros_beside;

/// The numbers of one update, in this order:
///
/// - `keep`, what weight decay leaves, and `rate`, the learning rate with its corrections;
/// - each beta and one minus it, a subtraction that in `f32` would lose half of its digits;
/// - `root`, which is AdamW's correction of the root mean square, and `eps`. They are 0 and 1 in the first steps of
///   RAdam, since those don't divide by anything;
/// - `pull`, which moves the average.
pub(super) type Numbers<T> = [T; 9];

/// Adding and subtracting these rounds away what is far too small to matter. Otherwise the moments of an unused
/// embedding decay into subnormal numbers and stay there, and many processors are slow at those.
pub(super) const FLOORS: [f64; 2] = [1e-20, 1e-30];

trait Arithmetic: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>> Arithmetic for T {}

/// A power of two that makes the square of any number fit `dtype`.
///
/// A mean square that is too large is stored as minus itself times the square of this. No other is negative.
pub(super) fn shrink(dtype: DType) -> f64 {
    0.5f64.powi(if dtype == DType::F64 { 514 } else { 66 })
}

/// The new mean square as it is stored, and its root, for any `v` and `g`.
///
/// `if_below([a, b], x, y)` is `x` where `a < b`, and else `y`.
#[inline(always)]
fn mean_square_of_any_size<T: Arithmetic>(
    v: T,
    g: T,
    [.., beta2, rest2, _, _, _]: Numbers<T>,
    [zero, infinity, floor, shrink, grow]: [T; 5],
    sqrt: impl Fn(T) -> T,
    if_below: impl Fn([T; 2], T, T) -> T,
) -> [T; 2] {
    let decayed = v * beta2;
    let was_scaled = [v, zero];
    let plain = if_below(was_scaled, (zero - decayed) * grow * grow, decayed) + g * g * rest2 + floor - floor;
    let fits = [plain, infinity];
    // Ordinary numbers would become subnormal.
    let shrink = if_below(fits, zero, shrink);
    let scaled = if_below(was_scaled, zero - decayed, decayed * shrink * shrink) + (g * shrink) * (g * shrink) * rest2;
    let root = sqrt(if_below(fits, plain, scaled));
    [if_below(fits, plain, zero - scaled), if_below(fits, root, root * grow)]
}

/// The constants of [`mean_square_of_any_size`].
fn bounds(dtype: DType) -> [f64; 5] {
    [0.0, f64::INFINITY, FLOORS[1], shrink(dtype), 1.0 / shrink(dtype)]
}

/// The new weights, mean and average, given the clipped gradient and the new root mean square.
#[inline(always)]
fn step<T: Arithmetic>([w, m, average]: [T; 3], g: T, rms: T, numbers: Numbers<T>, floor: T) -> [T; 3] {
    let [keep, rate, beta1, rest1, _, _, root, eps, pull] = numbers;
    let m = m * beta1 + g * rest1 + floor - floor;
    let w = w * keep - m / (rms * root + eps) * rate;
    [w, m, average + (w - average) * pull]
}

pub(super) fn update(
    weights: &mut Tensor,
    state: &mut State,
    gradient: &Tensor,
    clip: f64,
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
        on_cpu(targets, gradient.as_slice()?, clip as f32, numbers.map(|x| x as f32));
        return Ok(());
    }
    let operands: Vec<_> = [gradient.into(), clip.into()].into_iter().chain(numbers.map(Operand::from)).collect();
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

fn as_formula<'a>(
    [w, m, v, average]: [Expr<'a>; 4],
    g: Expr<'a>,
    clip: Expr<'a>,
    numbers: Numbers<Expr<'a>>,
) -> [Expr<'a>; 4] {
    let g = g * clip;
    let bounds = bounds(v.dtype()).map(|bound| v.constant(bound));
    let if_below = |[a, b]: [Expr<'a>; 2], x: Expr<'a>, y: Expr<'a>| a.lt(b).select(x, y);
    let [v, rms] = mean_square_of_any_size(v, g, numbers, bounds, Expr::sqrt, if_below);
    let [w, m, average] = step([w, m, average], g, rms, numbers, m.constant(FLOORS[0]));
    [w, m, v, average]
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
    let floor = splat(simd, FLOORS[0] as f32);
    let mut limits = [floor; 5];
    for (vector, bound) in limits.iter_mut().zip(bounds(DType::F32)) {
        *vector = splat(simd, bound as f32);
    }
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
            let [new_v, rms] = mean_square::<S>(load(simd, v, 0.0), g, splats, limits);
            let [new_w, new_m, new_average] =
                step([load(simd, w, 0.0), load(simd, m, 0.0), old_average], g, rms, splats, floor);
            store(simd, new_w, w);
            store(simd, new_m, m);
            store(simd, new_v, v);
            if let Some(average) = average {
                store(simd, new_average, average);
            }
        },
    );
}

/// [`mean_square_of_any_size`], with a short cut for a vector of ordinary numbers.
#[inline(always)]
fn mean_square<S: Simd>(v: S::f32s, g: S::f32s, numbers: Numbers<S::f32s>, bounds: [S::f32s; 5]) -> [S::f32s; 2] {
    let [.., beta2, rest2, _, _, _] = numbers;
    let [zero, _, floor, ..] = bounds;
    let plain = v * beta2 + g * g * rest2 + floor - floor;
    // Zero times infinity is NaN, so one comparison asks whether `v` is plain and the result fits.
    if v.simd_ge(plain * zero).all_true() {
        return [plain, plain.sqrt()];
    }
    mean_square_of_any_size(
        v,
        g,
        numbers,
        bounds,
        #[inline(always)]
        |x: S::f32s| x.sqrt(),
        #[inline(always)]
        |[a, b]: [S::f32s; 2], x, y| a.simd_lt(b).select(x, y),
    )
}
