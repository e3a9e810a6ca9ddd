//! Resizing images and signals.

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod filter;
mod kernel;
mod primitive;

use sinew_ops_core::extend::apply_one;
use sinew_ops_core::{Error, Result, Tensor};

use filter::Filter;
use primitive::Resample;

const OP: &str = "interpolate";
const MAX_SIDE: usize = 1 << 24;

/// How [`interpolate`] reads between pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// Output `i` copies pixel `floor(i / factor)`. It takes signals and images, of any dtype.
    Nearest,
    /// Blends two neighbours in a signal `[n, c, w]`.
    Linear,
    /// Blends 2×2 neighbours in an image `[n, c, h, w]`.
    #[default]
    Bilinear,
    /// Keys' cubic over 4×4 neighbours in an image, with `a = -0.75`, or -0.5 when antialiasing. It can overshoot.
    Bicubic,
}

/// The size that [`interpolate`] gives, and how it samples.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Resize {
    target: Target,
    mode: Interpolation,
    align_corners: bool,
    antialias: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Size(Vec<usize>),
    Factor(f64),
    Factors(Vec<f64>),
}

impl Resize {
    /// To exactly `[height, width]`, or `[width]` for a signal.
    pub fn size(size: impl AsRef<[usize]>) -> Self {
        Self::to(Target::Size(size.as_ref().to_vec()))
    }

    /// Each side becomes `floor(side·factor)`, and is sampled at steps of `1 / factor`.
    ///
    /// The product is an `f64`, so 11 pixels by `15.0 / 11.0` are 14. Use [`size`](Self::size) for an exact size.
    pub fn scale_factor(factor: f64) -> Self {
        Self::to(Target::Factor(factor))
    }

    /// Like [`scale_factor`](Self::scale_factor), with a factor for each side.
    pub fn scale_factors(factors: impl AsRef<[f64]>) -> Self {
        Self::to(Target::Factors(factors.as_ref().to_vec()))
    }

    /// The default is [`Interpolation::Bilinear`].
    pub fn mode(self, mode: Interpolation) -> Self {
        Self { mode, ..self }
    }

    /// Lines up the centres of the corner pixels. By default their outer edges are lined up.
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    /// Widens the filter when shrinking so that every pixel counts, as Pillow does. It is off by default.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    fn to(target: Target) -> Self {
        Self { target, mode: Interpolation::default(), align_corners: false, antialias: false }
    }

    fn check(&self, x: &Tensor) -> Result<()> {
        let (ranks, shape) = match self.mode {
            Interpolation::Nearest => (3..=4, "[n, c, w] or [n, c, h, w]"),
            Interpolation::Linear => (3..=3, "[n, c, w]"),
            Interpolation::Bilinear | Interpolation::Bicubic => (4..=4, "[n, c, h, w]"),
        };
        if !ranks.contains(&x.rank()) {
            return Err(Error::argument(OP, "x", format_args!("shape {shape} for mode {:?}", self.mode), x.shape()));
        }
        if !x.shape()[2..].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(Error::argument(OP, "x", "sides from 1 to 2^24", x.shape()));
        }
        match self.mode {
            Interpolation::Nearest if self.align_corners || self.antialias => {
                let flag = if self.align_corners { "align_corners" } else { "antialias" };
                Err(Error::argument(OP, flag, "false for mode Nearest", true))
            }
            Interpolation::Nearest => Ok(()),
            _ => x.meta().expect_float(OP, "x"),
        }
    }

    /// The filter of side number `axis` among `sides`.
    fn filter(&self, sides: &[usize], axis: usize) -> Result<Filter> {
        let from = sides[axis];
        let one_each = || format!("one number for each of the sides {sides:?}");
        let scaled = |factor: f64| match (from as f64 * factor).floor() {
            to if (1.0..=MAX_SIDE as f64).contains(&to) => Ok((to as usize, Some(factor))),
            _ => {
                let expected = format_args!("a factor that turns {from} pixels into 1 to 2^24");
                Err(Error::argument(OP, "scale_factor", expected, factor))
            }
        };
        let (to, factor) = match &self.target {
            Target::Size(size) if size.len() != sides.len() => Err(Error::argument(OP, "size", one_each(), size)),
            Target::Size(size) if (1..=MAX_SIDE).contains(&size[axis]) => Ok((size[axis], None)),
            Target::Size(size) => Err(Error::argument(OP, "size", "sides from 1 to 2^24", size)),
            Target::Factor(factor) => scaled(*factor),
            Target::Factors(factors) if factors.len() == sides.len() => scaled(factors[axis]),
            Target::Factors(factors) => Err(Error::argument(OP, "scale_factor", one_each(), factors)),
        }?;
        Ok(Filter { from, to, factor, mode: self.mode, align_corners: self.align_corners, antialias: self.antialias })
    }
}

/// Resizes images `[n, c, h, w]` or signals `[n, c, w]`. The result has the dtype of `x`.
///
/// Each side has 1 to 2²⁴ pixels, before and after. The [mode](Interpolation) must suit the rank of `x`.
/// [`Nearest`](Interpolation::Nearest) takes any dtype, but neither `align_corners` nor `antialias`; the other modes
/// take floats. Anything else is an error.
///
/// ```
/// use sinew_vision::{Interpolation, Resize, Tensor, cpu, interpolate};
///
/// let signal = Tensor::new([[[0.0f32, 6.0]]], cpu())?;
/// let doubled = Resize::scale_factor(2.0).mode(Interpolation::Linear).align_corners(true);
/// assert_eq!(interpolate(&signal, &doubled)?.to_vec::<f32>()?, [0.0, 2.0, 4.0, 6.0]);
/// # Ok::<(), sinew_vision::Error>(())
/// ```
pub fn interpolate(x: &Tensor, resize: &Resize) -> Result<Tensor> {
    resize.check(x)?;
    let sides = &x.shape()[2..];
    let (first, last) = (resize.filter(sides, 0)?, resize.filter(sides, sides.len() - 1)?);
    let resample = |rows, image| apply_one(&Resample { rows, columns: last, transposed: false }, &[image]);
    if sides.len() == 2 { resample(first, x) } else { resample(Filter::ONE_ROW, &x.unsqueeze(2)?)?.squeeze(2) }
}
