//! One row of the table that every op goes through.

use sinew_autodiff::{Tree, check_grads, jit, leaves, vjp, vmap_axes};
use sinew_ops_core::{DType, Error, Key, Result, Tensor};
use sinew_ops_cpu::{cpu, with_threads};

use crate::on_cpu::on_cpu;
use crate::{device, difference, scattered, values};

type Function<'a> = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

/// Checks a function, and its vjp, in every way that needs no expected values:
///
/// - views give what copies give, and one thread gives the same bits as many;
/// - `f32` agrees with `f64`, which sets tuned kernels against decompositions;
/// - `f16` and `bf16` keep their dtype and roughly agree with `f32`;
/// - a device other than the CPU agrees with the CPU;
/// - `jit` changes nothing, inside or outside `vjp`;
/// - `vmap` equals a loop, with all inputs mapped and with each alone;
/// - in `f64`, jvp and vjp match finite differences, and so do their own derivatives.
///
/// Inputs are `f32`, or integers and masks. Capture what is neither differentiated nor mapped.
#[must_use]
pub struct Check<'a, const N: usize> {
    pub(crate) row: Row<'a>,
}

pub(crate) struct Row<'a> {
    pub(crate) name: String,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) function: Box<Function<'a>>,
    reference: Option<Box<Function<'a>>>,
    order: usize,
    tolerance: f64,
    pub(crate) fixed_shapes: bool,
}

fn flat<'a, const N: usize, R: Tree>(function: impl Fn([&Tensor; N]) -> Result<R> + 'a) -> Box<Function<'a>> {
    Box::new(move |inputs| Ok(leaves(&function(std::array::from_fn(|position| &inputs[position]))?)))
}

impl<'a, const N: usize> Check<'a, N> {
    /// A failure prints `name`.
    pub fn new<R: Tree>(name: &str, inputs: [Tensor; N], function: impl Fn([&Tensor; N]) -> Result<R> + 'a) -> Self {
        let (name, inputs, function) = (name.to_owned(), inputs.to_vec(), flat(function));
        Self { row: Row { name, inputs, function, reference: None, order: 2, tolerance: 2e-4, fixed_shapes: true } }
    }

    /// Also compares the value with that of `reference`.
    pub fn matches<R: Tree>(mut self, reference: impl Fn([&Tensor; N]) -> Result<R> + 'a) -> Self {
        self.row.reference = Some(flat(reference));
        self
    }

    /// How deep finite differences go. The default is 2; 0 suits large inputs and surrogate gradients.
    pub fn derivatives_to_order(mut self, order: usize) -> Self {
        self.row.order = order;
        self
    }

    /// The absolute and relative tolerance between `f32` results. The default is 2e-4.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.row.tolerance = tolerance;
        self
    }

    /// For a result whose shape depends on the elements: `jit` must refuse it, and `vmap` isn't tried.
    pub fn data_dependent_shape(mut self) -> Self {
        self.row.fixed_shapes = false;
        self
    }

    /// Runs the checks.
    #[track_caller]
    pub fn run(self) {
        if let Err(error) = self.row.run() {
            panic!("{}: {error}", self.row.name);
        }
    }
}

impl Row<'_> {
    fn run(&self) -> Result<()> {
        let (inputs, function) = (&self.inputs, |inputs: &Vec<Tensor>| (self.function)(inputs));
        let both = |inputs: &Vec<Tensor>| with_gradients(&function, inputs);
        let (outputs, want) = (function(inputs)?, both(inputs)?);
        self.compare("the value under vjp", Ok(want[..outputs.len()].to_vec()), &outputs)?;
        if let Some(reference) = &self.reference {
            self.compare("against the reference", Ok(outputs), &reference(inputs)?)?;
        }
        compare("on one thread", with_threads(1, || both(inputs)), &want, 0.0)?;
        for gaps in [false, true] {
            self.compare("on views", both(&each(inputs, |x| scattered(x, gaps))?), &want)?;
        }
        let wide = each(inputs, |x| if x.dtype().is_float() { x.cast(DType::F64) } else { Ok(x.clone()) })?;
        let exact = both(&wide)?;
        self.compare("against f64", Ok(want.clone()), &exact)?;
        self.check_halves(&both, &exact)?;
        if device() != cpu() {
            self.compare("against the CPU", Ok(want.clone()), &on_cpu(&both, inputs)?)?;
        }
        check_grads(function, &wide, self.order)?;
        if !self.fixed_shapes {
            let refused =
                jit(function)(inputs).is_err_and(|error| error.to_string().contains("depends on the elements"));
            return if refused { Ok(()) } else { Err(Error::invalid("jit did not refuse a data-dependent shape")) };
        }
        self.compare("under jit", jit(both)(inputs), &want)?;
        self.compare("through a jitted function", with_gradients(&jit(function), inputs), &want)?;
        self.check_vmap(&both, &vec![true; inputs.len()])?;
        (0..inputs.len())
            .try_for_each(|only| self.check_vmap(&both, &(0..inputs.len()).map(|i| i == only).collect::<Vec<_>>()))
    }

    /// Rounding between ops moves a few values across a kink, so it is the mean error that must be small.
    fn check_halves(&self, function: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, exact: &[Tensor]) -> Result<()> {
        for (half, tolerance) in [(DType::F16, 0.01), (DType::BF16, 0.08)] {
            let rounded = each(&self.inputs, |x| if x.dtype().is_float() { x.cast(half) } else { Ok(x.clone()) })?;
            let got = function(&rounded).map_err(|error| error.within(half))?;
            let want = function(&each(&rounded, Tensor::widen)?)?;
            for (at, ((got, want), exact)) in got.iter().zip(&want).zip(exact).enumerate() {
                let dtype = if exact.dtype() == want.dtype() { want.dtype() } else { half };
                let pairs = || values(got).into_iter().zip(values(want)).filter(|(_, want)| want.is_finite());
                let error: f64 = pairs().map(|(got, want)| (got - want).abs()).sum();
                let size: f64 = pairs().map(|(_, want)| want.abs() + 0.25).sum();
                if got.meta() != &want.meta().with_dtype(dtype) || error.is_nan() || error > tolerance * size {
                    return Err(Error::invalid(format_args!("in {half}: result {at} is {got:?}, not {want:?}")));
                }
            }
        }
        Ok(())
    }

    fn check_vmap(&self, function: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, mapped: &[bool]) -> Result<()> {
        // Floats shrink a little and integers change places, which keeps both in their op's domain.
        let vary = |(x, &mapped): (&Tensor, &bool)| match mapped {
            true if x.dtype().is_float() => x * 0.875,
            true if x.rank() > 0 => x.flip(0),
            _ => Ok(x.clone()),
        };
        let second = self.inputs.iter().zip(mapped).map(vary).collect::<Result<Vec<_>>>()?;
        let pair = |((a, b), &mapped): ((&Tensor, &Tensor), &bool)| {
            if mapped { Tensor::stack(&[a, b], -1) } else { Ok(a.clone()) }
        };
        let batch = self.inputs.iter().zip(&second).zip(mapped).map(pair).collect::<Result<Vec<_>>>()?;
        let looped =
            function(&self.inputs)?.into_iter().zip(function(&second)?).map(|(a, b)| Tensor::stack(&[a, b], 0));
        let axes: Vec<_> = mapped.iter().map(|mapped| mapped.then_some(-1)).collect();
        self.compare(
            &format!("under vmap of {mapped:?}"),
            vmap_axes(function, axes, 0)(&batch),
            &looped.collect::<Result<Vec<_>>>()?,
        )
    }

    fn compare(&self, how: &str, got: Result<Vec<Tensor>>, want: &[Tensor]) -> Result<()> {
        compare(how, got, want, self.tolerance)
    }
}

pub(crate) fn compare(how: &str, got: Result<Vec<Tensor>>, want: &[Tensor], tolerance: f64) -> Result<()> {
    let got = got.map_err(|error| error.within(how))?;
    if got.len() != want.len() {
        return Err(Error::invalid(format_args!("{how}: {} results, not {}", got.len(), want.len())));
    }
    match got
        .iter()
        .zip(want)
        .enumerate()
        .find_map(|(at, (got, want))| Some((at, difference(got, want, tolerance, tolerance)?)))
    {
        Some((at, difference)) => {
            Err(Error::invalid(format_args!("{how}: result {at} (gradients come last) has {difference}")))
        }
        None => Ok(()),
    }
}

pub(crate) fn each(tensors: &[Tensor], change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    tensors.iter().map(change).collect()
}

/// The results, then the gradients for a fixed cotangent.
fn with_gradients(function: &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, inputs: &Vec<Tensor>) -> Result<Vec<Tensor>> {
    let (outputs, pullback) = vjp(function, inputs)?;
    let draw = |(y, seed): (&Tensor, u64)| {
        Key::new(seed, cpu())?.normal(y.shape(), DType::F32)?.cast(y.dtype())?.to_device(y.device())
    };
    let gradients = pullback.call_once(&outputs.iter().zip(0..).map(draw).collect::<Result<_>>()?)?;
    Ok([outputs, gradients].concat())
}
