//! A known result, or a known error, eagerly and under each transform.

use sinew_autodiff::{jit, jvp, vjp, vmap};
use sinew_ops_core::{Result, Tensor};

use crate::check::{Check, Row, compare, each};
use crate::{difference, settled};

/// Unlike [`run`](Check::run), these change no input, so they suit kinks, ties, NaN and any dtype.
impl<const N: usize> Check<'_, N> {
    /// Asserts exactly these results, eagerly and under `vjp`, `jvp`, `jit` and `vmap`. NaN equals NaN.
    #[track_caller]
    pub fn gives(self, want: &[Tensor]) {
        self.gives_about(want, 0.0);
    }

    /// [`gives`](Self::gives) within a tolerance, absolute and relative.
    #[track_caller]
    pub fn gives_about(self, want: &[Tensor], tolerance: f64) {
        for (how, got) in self.row.every_way() {
            if let Err(error) = compare(how, got, want, tolerance) {
                panic!("{}: {error}", self.row.name);
            }
        }
    }

    /// [`gives`](Self::gives) within a share of each expected number, however small that is.
    #[track_caller]
    pub fn gives_relative(self, want: &[Tensor], tolerance: f64) {
        for (how, got) in self.row.every_way() {
            let name = &self.row.name;
            let got = got.unwrap_or_else(|error| panic!("{name}: {how}: {error}"));
            assert_eq!(got.len(), want.len(), "{name}: {how}");
            for (position, (got, want)) in got.iter().zip(want).enumerate() {
                assert_eq!(difference(got, want, 0.0, tolerance), None, "{name}: {how}: result {position}");
            }
        }
    }

    /// Asserts an error that contains `words`, eagerly and under `vjp`, `jvp`, `jit` and `vmap`.
    #[track_caller]
    pub fn fails_with(self, words: &str) {
        for (how, got) in self.row.every_way() {
            let as_expected = got.as_ref().is_err_and(|error| error.to_string().contains(words));
            assert!(as_expected, "{}: {how}: expected an error with {words:?}, got {got:?}", self.row.name);
        }
    }
}

impl Row<'_> {
    fn every_way(&self) -> Vec<(&'static str, Result<Vec<Tensor>>)> {
        let (inputs, function) = (&self.inputs, |inputs: &Vec<Tensor>| (self.function)(inputs));
        let mut results = vec![
            ("eagerly", settled(function(inputs))),
            ("under vjp", settled(vjp(function, inputs).map(|(outputs, _)| outputs))),
            ("under jvp", settled(jvp(function, inputs, inputs).map(|(outputs, _)| outputs))),
        ];
        if self.fixed_shapes {
            let jitted = jit(function);
            let pairs = each(inputs, |x| Tensor::stack(&[x, x], 0)).expect("any tensor stacks on itself");
            let example = |batch: Result<Vec<Tensor>>, at: usize| settled(each(&batch?, |y| y.at(0, at)));
            results.extend([
                ("under jit", settled(jitted(inputs))),
                ("under jit again", settled(jitted(inputs))),
                ("under vmap", example(settled(vmap(function)(&pairs)), 1)),
                ("under vmap of jit", example(settled(vmap(&jitted)(&pairs)), 0)),
            ]);
        }
        results
    }
}
