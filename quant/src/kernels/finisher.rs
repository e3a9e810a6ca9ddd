//! A [`Finish`] on vectors. It never fuses a product with a sum, since the baseline couldn't give the same bits.

use sinew_ops_cpu::toolkit::{Bytes, Simd, SimdBase, SimdInt};

use super::bytes::{Unsigned, narrow, store, store_words};
use crate::Activation;
use crate::operations::finish::Finish;

/// Adding this leaves a small float's nearest integer, halves to even, in the low bits.
pub(super) const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

#[derive(Clone, Copy)]
pub(super) struct Finisher {
    addend: Unsigned,
    addend_factor: f32,
    /// The output's step, if the activation is h-swish.
    hard_swish: Option<f32>,
    /// The least and the most steps. ReLU raises the least.
    limits: [f32; 2],
    /// `None` if the output is `f32`.
    zero_point: Option<u8>,
}

impl Finisher {
    pub(super) fn new(finish: &Finish) -> Self {
        let (addend, output) = (finish.addend.as_ref(), finish.output.as_ref());
        let [low, high] = output.map_or([f32::NEG_INFINITY, f32::INFINITY], |to| to.steps().map(|end| end as f32));
        Self {
            addend: addend.map(Unsigned::of).unwrap_or_default(),
            addend_factor: addend.map_or(0.0, |addend| finish.factor(addend.scales()[0].into()) as f32),
            hard_swish: (finish.activation == Activation::HardSwish).then(|| finish.step()),
            limits: [if finish.activation == Activation::Relu { 0.0 } else { low }, high],
            zero_point: output.map(|output| output.zero_point() as u8),
        }
    }

    /// Finishes up to four vectors, which are in steps of the output already. `addend` and `to` may be cut short.
    #[inline(always)]
    pub(super) fn finish<S: Simd, const V: usize>(
        &self,
        simd: S,
        mut steps: [S::f32s; V],
        addend: Option<&[u8]>,
        to: &mut [u8],
    ) {
        if let Some(addend) = addend {
            let addend = self.addend.steps::<S, V>(simd, addend);
            for vector in 0..V {
                steps[vector] += addend[vector].to_float::<S::f32s>() * self.addend_factor;
            }
        }
        if let Some(step) = self.hard_swish {
            for steps in &mut steps {
                *steps *= (*steps * step + 3.0).max(0.0).min(6.0) / 6.0;
            }
        }
        let [low, high] = self.limits;
        for steps in &mut steps {
            *steps = steps.max(low);
        }
        let Some(zero_point) = self.zero_point else { return store_words::<S, _, V>(simd, steps, to) };
        let mut rounded = [S::u32s::splat(simd, 0); V];
        for vector in 0..V {
            rounded[vector] = (steps[vector].min(high) + ROUNDER).bitcast();
        }
        store::<S, V>(simd, narrow::<S, V>(rounded) + zero_point, to);
    }
}
