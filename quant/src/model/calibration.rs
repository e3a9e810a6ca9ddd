//! From the values that a model computes to the range that their bytes cover.

use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::{QDType, Quantization};

/// How the range of an activation is chosen. It always includes zero, and values outside it saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Calibration {
    /// From the least value seen to the greatest.
    #[default]
    MinMax,
    /// Each end leaves this percentage of the values inside, such as 99.99, so that a few outliers don't make the
    /// steps coarse for all the others. The ends are found to within 1%. It is above 50 and at most 100.
    Percentile(f64),
}

impl Calibration {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::Percentile(percent) if !(percent > 50.0 && percent <= 100.0) => {
                Err(Error::argument("calibration", "percentile", "a number above 50 and at most 100", percent))
            }
            _ => Ok(()),
        }
    }
}

/// The low bits of a float that a bin of the histogram ignores. Seven bits of its fraction remain.
const IGNORED_BITS: u32 = 16;
const BINS_PER_SIGN: usize = 1 << (31 - IGNORED_BITS);

/// What was seen at one place. It depends neither on the order of the values nor on how they fell into batches.
pub(super) struct Observer {
    calibration: Calibration,
    count: u64,
    /// How far the values reach above zero, and below.
    reach: [f32; 2],
    /// For a percentile: how many values start with each pattern of bits. Such bins need no range known beforehand.
    histogram: Vec<u64>,
}

impl Observer {
    pub(super) fn new(calibration: Calibration) -> Self {
        let bins = if calibration == Calibration::MinMax { 0 } else { 2 * BINS_PER_SIGN };
        Self { calibration, count: 0, reach: [0.0; 2], histogram: vec![0; bins] }
    }

    pub(super) fn observe(&mut self, x: &Tensor) -> Result<()> {
        if x.is_empty() {
            return Ok(());
        }
        let x = x.cast(DType::F32)?;
        for (reach, (end, sign)) in self.reach.iter_mut().zip([(x.max(..)?, 1.0), (x.min(..)?, -1.0)]) {
            match end.item::<f32>()? {
                end if end.is_finite() => *reach = reach.max(sign * end),
                end => return Err(Error::invalid(format!("the calibration data leads to the value {end} here"))),
            }
        }
        if !self.histogram.is_empty() {
            x.to_vec::<f32>()?.iter().for_each(|x| self.histogram[(x.to_bits() >> IGNORED_BITS) as usize] += 1);
        }
        self.count += x.len() as u64;
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn quantization(&self) -> Result<Quantization> {
        let [above, below] = match self.calibration {
            Calibration::MinMax => self.reach,
            Calibration::Percentile(percent) => {
                let outside = (self.count as f64 * (100.0 - percent) / 100.0) as u64;
                [0, 1].map(|sign| self.clipped(sign, outside))
            }
        };
        // Where nearly all values are zero, the few others are the signal.
        let [above, below] = if above.max(below) < f32::MIN_POSITIVE { self.reach } else { [above, below] };
        Quantization::covering(QDType::QUInt8, -below, above)
    }

    /// The reach to one side of zero that leaves out no more than `outside` values.
    fn clipped(&self, sign: usize, outside: u64) -> f32 {
        let mut beyond = 0;
        let last_kept = self.histogram[sign * BINS_PER_SIGN..][..BINS_PER_SIGN].iter().rposition(|count| {
            beyond += count;
            beyond > outside
        });
        last_kept.map_or(0.0, |bin| f32::from_bits((bin as u32 + 1) << IGNORED_BITS).min(self.reach[sign]))
    }
}
