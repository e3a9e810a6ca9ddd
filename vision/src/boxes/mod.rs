//! Checking and comparing boxes.

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, apply_one};
use sinew_ops_core::{DType, Error, Result, Tensor};

const OP: &str = "box_iou";
pub(crate) const FINITE: &str = "finite coordinates";

/// The intersection over union of each box in `a`, `[n, 4]`, with each in `b`, `[m, 4]`, as `[n, m]`.
///
/// Both have one float dtype, which is that of the result, and both have derivatives. A box without area overlaps
/// nothing, not even itself. A coordinate that isn't finite is an error that names the row.
pub fn box_iou(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    static IOU: Formula<10> = Formula::new(OP, ["a", "a", "a", "a", "a", "b", "b", "b", "b", "b"], |all| {
        let [ax1, ay1, ax2, ay2, a_factor, bx1, by1, bx2, by2, b_factor] = all;
        // The factor of the larger box keeps the areas in range.
        let factor = a_factor.min(b_factor);
        let area = |width, height| (factor * width) * (factor * height);
        let shared = area((ax2.min(bx2) - ax1.max(bx1)).relu(), (ay2.min(by2) - ay1.max(by1)).relu());
        let union = area(ax2 - ax1, ay2 - ay1) + area(bx2 - bx1, by2 - by1) - shared;
        [shared / shared.gt(0.0).select(union, 1.0)]
    });
    a.meta().expect_float(OP, "a")?;
    b.meta().expect_like(OP, "b", &a.meta().with_shape(b.shape()))?;
    let rows = with_factor(&checked(OP, "a", a)?.t()?.unsqueeze(2)?)?;
    let columns = with_factor(&checked(OP, "b", b)?.t()?.contiguous()?)?;
    let operands = [rows, columns].concat();
    IOU.apply(std::array::from_fn(|position| (&operands[position]).into()))?.cast(a.dtype())
}

/// The four coordinates along the first axis, and then a power of two that brings each box's area into range.
fn with_factor(coordinates: &Tensor) -> Result<Vec<Tensor>> {
    static FACTOR: Formula<4> = Formula::new(OP, ["x1", "y1", "x2", "y2"], |[x1, y1, x2, y2]| {
        [(x2 - x1).abs().max((y2 - y1).abs()).range_factor()]
    });
    let mut parts = coordinates.widen()?.unstack(0)?;
    parts.push(FACTOR.apply(std::array::from_fn(|position| (&parts[position]).into()))?.stop_gradient()?);
    Ok(parts)
}

/// `boxes` itself, or an error unless it is `[n, 4]` and finite.
pub(crate) fn checked(op: &'static str, argument: &'static str, boxes: &Tensor) -> Result<Tensor> {
    if !matches!(boxes.shape(), [_, 4]) {
        return Err(Error::argument(op, argument, "shape [n, 4], with rows of x1, y1, x2, y2", boxes.shape()));
    }
    apply_one(&FiniteBoxes { op, argument }, &[boxes])
}

/// The error for a box or a roi.
pub(crate) fn bad_row(op: &str, argument: &str, expected: &str, numbers: &[f64], row: usize) -> Error {
    // An f32 that was widened would print with nine meaningless digits.
    let shown = |&x: &f64| if f64::from(x as f32) == x { (x as f32).to_string() } else { x.to_string() };
    let numbers = numbers.iter().map(shown).collect::<Vec<_>>().join(", ");
    Error::argument(op, argument, expected, format_args!("[{numbers}] in row {row}"))
}

/// The check is an op so that it runs under transforms too.
#[derive(Clone, Debug, PartialEq)]
struct FiniteBoxes {
    op: &'static str,
    argument: &'static str,
}

impl Primitive for FiniteBoxes {
    fn name(&self) -> &'static str {
        self.op
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        Ok(vec![inputs[0].clone()])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let boxes = inputs[0];
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(boxes.device()) {
            return cuda::check(self, gpu, boxes).map(|checked| Some(vec![checked]));
        }
        let Some(position) = boxes.is_finite()?.to_vec::<bool>()?.iter().position(|finite| !finite) else {
            return Ok(Some(vec![boxes.clone()]));
        };
        let (corners, row) = (boxes.flatten(0, -2)?.at(0, position / 4)?, position / 4 % boxes.size(-2)?);
        Err(bad_row(self.op, self.argument, FINITE, &corners.cast(DType::F64)?.to_vec()?, row))
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, inputs)
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        Ok(cotangents.to_vec())
    }

    fn jvp(&self, _: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        Ok(tangents.to_vec())
    }
}
