//! How the window of a convolution or a pooling moves over its input.

use sinew_ops_core::spatial::MAX_STEP;
use sinew_ops_core::{Error, Result};

use crate::attributes::{Attributes, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    Given,
    Valid,
    /// Enough to keep the size, with any odd position at the end.
    SameUpper,
    SameLower,
}

const PADDINGS: &[(&str, Padding)] = &[
    ("NOTSET", Padding::Given),
    ("", Padding::Given),
    ("VALID", Padding::Valid),
    ("SAME_UPPER", Padding::SameUpper),
    ("SAME_LOWER", Padding::SameLower),
];

/// A list that is empty has the default for every axis.
#[derive(Clone)]
pub(super) struct Window {
    pub(super) taps: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
    pub(super) padding: Padding,
}

/// The window along one axis.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    /// The size of the input.
    pub(super) size: usize,
    pub(super) taps: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pub(super) before: usize,
    pub(super) after: usize,
}

impl Axis {
    /// That of a signal which passes for an image of one row.
    pub(super) const SINGLE: Self = Self { size: 1, taps: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The distance from the first tap to just past the last.
    pub(super) fn reach(&self) -> usize {
        self.taps.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// How many windows there are. Rounding up keeps a last one that doesn't fit, unless it starts in the padding.
    pub(super) fn outputs(&self, rounds_up: bool) -> Result<usize> {
        let padded = self.size.saturating_add(self.before).saturating_add(self.after);
        let slack = if rounds_up { self.stride - 1 } else { 0 };
        let Some(room) = padded.saturating_add(slack).checked_sub(self.reach()) else {
            return Err(Error::invalid(format!("a window of {} does not fit {padded} positions", self.reach())));
        };
        let count = room / self.stride + 1;
        Ok(if rounds_up { count.min((padded - self.after).div_ceil(self.stride)) } else { count })
    }
}

/// A list of numbers from `least` to 2²⁰.
pub(super) fn steps(attributes: &Attributes, name: &str, least: i64) -> Result<Vec<usize>> {
    let values = attributes.ints(name)?.unwrap_or_default();
    if !values.iter().all(|value| (least..=MAX_STEP as i64).contains(value)) {
        return Err(unsupported(name, format!("{values:?}")));
    }
    Ok(values.into_iter().map(|value| value as usize).collect())
}

impl Window {
    pub(super) fn new(attributes: &Attributes) -> Result<Self> {
        Ok(Self {
            taps: steps(attributes, "kernel_shape", 1)?,
            strides: steps(attributes, "strides", 1)?,
            dilations: steps(attributes, "dilations", 1)?,
            pads: steps(attributes, "pads", 0)?,
            padding: attributes.choice("auto_pad", PADDINGS)?,
        })
    }

    pub(super) fn is_dilated(&self) -> bool {
        self.dilations.iter().any(|&dilation| dilation > 1)
    }

    /// The axes for an input of these `sides` and a window of these `taps`.
    pub(super) fn axes(&self, sides: &[usize], taps: &[usize]) -> Result<Vec<Axis>> {
        let rank = sides.len();
        let fits = |list: &[usize], len: usize| list.is_empty() || list.len() == len;
        let lists_fit = fits(&self.strides, rank) && fits(&self.dilations, rank) && fits(&self.pads, 2 * rank);
        if !lists_fit || taps.len() != rank || !(self.taps.is_empty() || self.taps == taps) {
            return Err(Error::invalid(format!(
                "a window of {taps:?} and its attributes do not fit the sides {sides:?}"
            )));
        }
        Ok((0..rank).map(|nth| self.axis(nth, rank, sides[nth], taps[nth])).collect())
    }

    fn axis(&self, nth: usize, rank: usize, size: usize, taps: usize) -> Axis {
        let stride = self.strides.get(nth).copied().unwrap_or(1);
        let dilation = self.dilations.get(nth).copied().unwrap_or(1);
        let bare = Axis { size, taps, stride, dilation, before: 0, after: 0 };
        let last_start = size.div_ceil(stride).saturating_sub(1) * stride;
        let same = last_start.saturating_add(bare.reach()).saturating_sub(size);
        let (before, after) = match self.padding {
            Padding::Given if !self.pads.is_empty() => (self.pads[nth], self.pads[rank + nth]),
            Padding::Given | Padding::Valid => (0, 0),
            Padding::SameUpper => (same / 2, same - same / 2),
            Padding::SameLower => (same - same / 2, same / 2),
        };
        Axis { before, after, ..bare }
    }
}
