//! Comparing what an op gave with what it had to.

use sinew_autodiff::{jit, jvp, vjp, vmap};
use sinew_ops_core::{DType, Result, Tensor};

use super::layout::is_vast;
use super::{Array, Draw};
use crate::settled;

type Op<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

impl Draw {
    /// Runs `op` on views of `inputs`, eagerly and then under one of the transforms, and compares it with `naive`.
    pub fn check<const N: usize>(
        &mut self,
        inputs: [&Array; N],
        op: impl Fn(&[Tensor; N]) -> Result<Tensor>,
        naive: impl Fn() -> Array,
    ) {
        self.check_all(&inputs, &|inputs| Ok(vec![op(inputs.try_into().unwrap())?]), &|| vec![naive()]);
    }

    /// [`check`](Self::check) for any number of inputs and outputs.
    pub fn check_all(&mut self, inputs: &[&Array], op: Op<'_>, naive: &dyn Fn() -> Vec<Array>) {
        let views: Vec<_> = inputs.iter().map(|x| self.view(x)).collect();
        let result = settled(op(&views));
        if let Err(error) = &result {
            let copies: Vec<_> = inputs.iter().map(|x| x.tensor()).collect();
            assert!(settled(op(&copies)).is_err(), "only a view is refused: {error}");
        }
        let Some(want) = self.judge(result, naive) else { return };
        match self.below(6) {
            0 => self.compare_all("under jit", settled(jit(|x: &Vec<Tensor>| op(x))(&views)), &want),
            1 => self.mapped(&views, op, &want),
            2 => self.derivatives(inputs, &views, op, false),
            _ => self.derivatives(inputs, &views, op, true),
        }
    }

    /// Compares a result that is computed already with `naive`.
    pub fn expect(&mut self, result: Result<Tensor>, naive: impl Fn() -> Array) {
        self.expect_all(result.map(|y| vec![y]), &|| vec![naive()]);
    }

    /// [`expect`](Self::expect) for any number of outputs.
    pub fn expect_all(&mut self, result: Result<Vec<Tensor>>, naive: &dyn Fn() -> Vec<Array>) {
        self.judge(settled(result), naive);
    }

    /// The outputs of the loop, if there was a result to compare them with.
    fn judge(&mut self, result: Result<Vec<Tensor>>, naive: &dyn Fn() -> Vec<Array>) -> Option<Vec<Array>> {
        let got = match result {
            Ok(_) if self.invalid && !self.spoiled => panic!("an invalid call is accepted"),
            Ok(got) => got,
            Err(_) if self.invalid || self.spoiled => return None,
            Err(error) => panic!("a valid call is refused: {error}"),
        };
        if self.vast || got.iter().any(|y| is_vast(y.shape())) {
            return None;
        }
        let want = naive();
        self.compared |= got.iter().any(|y| !y.is_empty());
        self.compare_all("eagerly", Ok(got), &want);
        Some(want)
    }

    fn compare_all(&self, how: &str, got: Result<Vec<Tensor>>, want: &[Array]) {
        let got = got.unwrap_or_else(|error| panic!("{how}: {error}"));
        assert_eq!(got.len(), want.len(), "{how}: the number of outputs");
        for (got, want) in got.iter().map(Array::of).zip(want) {
            assert_eq!((got.dtype, &got.shape), (want.dtype, &want.shape), "{how}");
            let tolerance = self.slack * tolerance(want.dtype);
            for (at, (&got, &exact)) in got.data.iter().zip(&want.data).enumerate() {
                let close = got == exact
                    || exact.is_finite() && (got - exact).abs() <= tolerance * (self.scale + exact.abs()) + self.margin
                    || got.is_nan() && exact.is_nan()
                    || got.is_infinite() && got == Array::rounded(exact * (1.0 + tolerance), want.dtype);
                assert!(close, "{how}: element {at} of {}{:?} is {got:?}, not {exact:?}", want.dtype, want.shape);
            }
        }
    }

    /// Maps some of the inputs over a batch that holds them twice.
    fn mapped(&mut self, views: &[Tensor], op: Op<'_>, want: &[Array]) {
        let mut chosen = self.order(views.len());
        chosen.truncate(1 + self.below(views.len()));
        let pairs = chosen.iter().map(|&at| Tensor::stack(&[&views[at]; 2], 0).unwrap()).collect();
        let batch = vmap(|examples: &Vec<Tensor>| {
            let mut inputs = views.to_vec();
            chosen.iter().zip(examples).for_each(|(&at, example)| inputs[at] = example.clone());
            op(&inputs)
        })(&pairs);
        let second = settled(batch).and_then(|batch| batch.iter().map(|y| y.at(0, 1)).collect());
        self.compare_all("under vmap", second, want);
    }

    /// Compares the derivatives at the views with those at contiguous `f64` copies, which most ops decompose.
    fn derivatives(&mut self, inputs: &[&Array], views: &[Tensor], op: Op<'_>, reverse: bool) {
        let how = if reverse { "under vjp" } else { "under jvp" };
        let widen = |x: &Array| x.clone().typed(if x.dtype.is_float() { DType::F64 } else { x.dtype }).tensor();
        let (op, views, copies) =
            (|x: &Vec<Tensor>| op(x), views.to_vec(), inputs.iter().copied().map(widen).collect());
        let mut coarsest = inputs.iter().map(|x| tolerance(x.dtype)).fold(0.0, f64::max);
        let mut both = || -> Result<[Vec<Tensor>; 2]> {
            if !reverse {
                let tangents: Vec<_> = views.iter().map(|x| self.direction(x)).collect();
                let narrow = tangents.iter().map(|x| self.view(x)).collect();
                return Ok([jvp(op, &views, &narrow)?.1, jvp(op, &copies, &tangents.iter().map(widen).collect())?.1]);
            }
            let ((outputs, pullback), (wide_outputs, wide_pullback)) = (vjp(op, &views)?, vjp(op, &copies)?);
            let (mut narrow, mut wide) = (Vec::new(), Vec::new());
            for (y, wide_y) in outputs.iter().zip(&wide_outputs) {
                // Where rounding decides whether a ReLU is open, either gradient is right.
                let agreed = |all: &[f64]| if (all[1] == 0.0) == (all[2] == 0.0) { all[0] } else { 0.0 };
                let cotangent = Array::zip(&[&self.direction(y), &Array::of(y), &Array::of(wide_y)], agreed);
                coarsest = coarsest.max(tolerance(y.dtype()));
                narrow.push(self.view(&cotangent));
                wide.push(cotangent.typed(wide_y.dtype()).tensor());
            }
            Ok([pullback.call(&narrow)?, wide_pullback.call(&wide)?])
        };
        let [got, want] = settled(both()).unwrap_or_else(|error| panic!("{how}: {error}"));
        for (position, (got, want)) in got.iter().map(Array::of).zip(want.iter().map(Array::of)).enumerate() {
            assert_eq!(got.shape, want.shape, "{how}");
            let largest = want.data.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
            // A NaN or an overflow may reach other elements by another way of computing.
            if self.special
                || self.near_ties
                || self.scale > 1.0
                || !Array::rounded(largest, got.dtype).is_finite()
                || want.data.iter().any(|x| x.is_nan())
            {
                continue;
            }
            let tolerance = 8.0 * self.slack * coarsest.max(tolerance(got.dtype)) * (1.0 + largest);
            for (at, (got, want)) in got.data.iter().zip(&want.data).enumerate() {
                assert!(
                    (got - want).abs() <= tolerance,
                    "{how}: element {at} of derivative {position} is {got}, not {want}"
                );
            }
        }
    }

    fn direction(&mut self, like: &Tensor) -> Array {
        let element = |_: &[usize]| Array::rounded((self.below(33) as f64 - 16.0) / 16.0, like.dtype());
        Array::from_fn(like.shape(), like.dtype(), element)
    }
}

/// Absolute and relative. In half precision it is one unit in the last place.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-12,
        DType::F32 => 4e-6,
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        _ => 0.0,
    }
}
