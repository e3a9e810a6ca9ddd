//! Element-wise ops, written as expressions.

use std::sync::Arc;

use smallvec::SmallVec;

use super::map::Map;
use super::{Builder, Expr, Program};
use crate::extend::{apply, apply_in_place, apply_one};
use crate::memo::Memo;
use crate::{DType, Error, Operand, Result, Scalar, Tensor};

/// An element-wise op of `N` arguments and `M` results. It runs in one pass on any device, and so do its derivatives.
///
/// ```
/// use sinew_ops_core::{Tensor, elementwise::Formula};
///
/// static LEAKY_RELU: Formula<2> =
///     Formula::new("leaky_relu", ["x", "slope"], |[x, slope]| [x.gt(0.0).select(x, x * slope)]);
///
/// let x = Tensor::new([-2.0f32, 3.0], sinew_ops_cpu::cpu())?;
/// let y = LEAKY_RELU.apply([(&x).into(), 0.5.into()])?;
/// assert_eq!(y.to_vec::<f32>()?, [-1.0, 3.0]);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub struct Formula<const N: usize, const M: usize = 1> {
    name: &'static str,
    arguments: [&'static str; N],
    body: Body<N, M>,
    /// One program for each combination of dtypes that was met.
    programs: Memo<(Signature<N>, Arc<Program>)>,
}

type Body<const N: usize, const M: usize> = for<'a> fn([Expr<'a>; N]) -> [Expr<'a>; M];
/// The dtype in which each operand is given, and the one that the body sees.
type Signature<const N: usize> = [(DType, DType); N];
type Tensors<'a> = SmallVec<[&'a Tensor; 4]>;

impl<const N: usize, const M: usize> Formula<N, M> {
    /// Defines an op. Keep it in a `static`, so that it is compiled once. Errors show `name` and `arguments`.
    pub const fn new(name: &'static str, arguments: [&'static str; N], body: Body<N, M>) -> Self {
        Self { name, arguments, body, programs: Memo::new() }
    }

    /// Computes all the results.
    pub fn apply_many(&self, operands: [Operand<'_>; N]) -> Result<[Tensor; M]> {
        let map = bind(self.program(&operands)?, &operands);
        let mut results = apply(&map, &tensors_of(&operands).collect::<Tensors<'_>>())?.into_iter();
        Ok(std::array::from_fn(|_| results.next().expect("the program has M outputs")))
    }

    /// Computes on `targets` followed by `others`, and replaces the targets with the results. Their memory is
    /// reused unless it is shared.
    pub fn update(&self, mut targets: [&mut Tensor; M], others: &[Operand<'_>]) -> Result<()> {
        let operands: Vec<_> =
            targets.iter().map(|target| Operand::Tensor(target)).chain(others.iter().copied()).collect();
        let Ok(operands) = operands[..].try_into() else {
            return Err(Error::argument(self.name, "operands", format_args!("{N} in all"), operands.len()));
        };
        let map = bind(self.program(operands)?, operands);
        apply_in_place(&map, &mut targets, &tensors_of(others).collect::<Tensors<'_>>())
    }

    /// The primitive, which takes the tensors among `operands`.
    pub(crate) fn to_map(&self, operands: [Operand<'_>; N]) -> Result<Map> {
        Ok(bind(self.program(&operands)?, &operands))
    }

    /// Whether `map` is this formula, for some dtypes.
    pub(crate) fn has_made(&self, map: &Map) -> bool {
        self.programs.find(|(_, program)| std::ptr::eq(&**program, map.program())).is_some()
    }

    /// The program for the dtypes of `operands`, whose plain numbers it checks.
    #[inline(always)]
    fn program(&self, operands: &[Operand<'_>; N]) -> Result<&Arc<Program>> {
        let mut dtypes = [(DType::Bool, DType::Bool); N];
        for (position, operand) in operands.iter().enumerate() {
            let (value, dtype) = match *operand {
                Operand::Tensor(tensor) => {
                    dtypes[position] = (tensor.dtype(), tensor.dtype());
                    continue;
                }
                Operand::Scalar(value) => (value, scalar_dtype(operands)),
                Operand::Typed(value, dtype) => (value, dtype),
            };
            if !value.fits(dtype) {
                let expected = format_args!("a number that {dtype} holds");
                return Err(Error::argument(self.name, self.arguments[position], expected, value));
            }
            // Rounded to f16, a count would overflow and an epsilon vanish.
            dtypes[position] = (dtype.computed_in(), dtype);
        }
        let fits = |(known, _): &(Signature<N>, _)| *known == dtypes;
        let (_, program) = match self.programs.find(fits) {
            Some(program) => program,
            None => self.programs.insert((dtypes, self.build(dtypes)?), fits),
        };
        Ok(program)
    }

    #[cold]
    fn build(&self, dtypes: Signature<N>) -> Result<Arc<Program>> {
        let builder = Builder::with_arguments(self.name, &self.arguments);
        builder.finish(&(self.body)(dtypes.map(|(given, dtype)| builder.input_given_as(given, dtype)))).map(Arc::new)
    }
}

impl<const N: usize> Formula<N> {
    /// Computes the result. At least one operand must be a tensor.
    pub fn apply(&self, operands: [Operand<'_>; N]) -> Result<Tensor> {
        let program = self.program(&operands)?;
        let untraced = tensors_of(&operands).next().filter(|first| first.tracer().is_none());
        match untraced.and_then(|first| first.device().backend().run_directly(program, &operands)) {
            Some(result) => Ok(result),
            None => apply_bound(program, &operands),
        }
    }
}

fn apply_bound(program: &Arc<Program>, operands: &[Operand<'_>]) -> Result<Tensor> {
    apply_one(&bind(program, operands), &tensors_of(operands).collect::<Tensors<'_>>())
}

/// The op that gives `program` the plain numbers among `operands`.
fn bind(program: &Arc<Program>, operands: &[Operand<'_>]) -> Map {
    let number = |(position, operand): (usize, &Operand<'_>)| match *operand {
        Operand::Tensor(_) => None,
        Operand::Scalar(value) | Operand::Typed(value, _) => Some((position, value.cast(program.inputs[position]))),
    };
    Map::with_scalars(program.clone(), operands.iter().enumerate().filter_map(number).collect())
}

fn tensors_of<'a>(operands: &[Operand<'a>]) -> impl Iterator<Item = &'a Tensor> {
    operands.iter().filter_map(|operand| if let Operand::Tensor(tensor) = operand { Some(*tensor) } else { None })
}

/// The dtype that plain numbers take: that of the first numeric tensor, or else the one that suits them all.
fn scalar_dtype(operands: &[Operand<'_>]) -> DType {
    let any = |kind: fn(&Scalar) -> bool| operands.iter().any(|x| matches!(x, Operand::Scalar(value) if kind(value)));
    match tensors_of(operands).map(Tensor::dtype).find(|&dtype| dtype != DType::Bool) {
        Some(dtype) => dtype,
        None if any(|value| matches!(value, Scalar::Float(_))) => DType::F32,
        None if any(|value| !matches!(value, Scalar::Bool(_))) => DType::I64,
        None => DType::Bool,
    }
}
