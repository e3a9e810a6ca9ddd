//! Random changes to the images that a model trains on.

use sinew_ops_core::sequence::murmur::hash64a;

use super::{Picture, Preprocessing};
use crate::{Error, Result};

/// The most that a crop is stretched either way.
const STRETCH: f64 = 4.0 / 3.0;

/// Flips and crops. All that is random follows from the seed that each call is given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Augmentation {
    flips: bool,
    least_area: Option<f64>,
}

impl Augmentation {
    /// Mirrors every other image, from left to right.
    #[must_use]
    pub fn with_flips(self, flips: bool) -> Self {
        Self { flips, ..self }
    }

    /// Crops a part from anywhere in the picture, with from this share to all of the area of the largest that fits. Its
    /// proportions are within 3:4 and 4:3 of the model's input, to which it is resized.
    pub fn with_crops(self, least_area: f64) -> Result<Self> {
        if !(0.01..=1.0).contains(&least_area) {
            return Err(Error::invalid(format!("expected a share of the area from 0.01 to 1, got {least_area}")));
        }
        Ok(Self { least_area: Some(least_area), ..self })
    }

    /// Whether it needs the whole picture, and not only its centre.
    pub fn crops(&self) -> bool {
        self.least_area.is_some()
    }

    /// As [`Preprocessing::crop`], with both kinds of change.
    pub fn apply(&self, picture: &Picture, preprocessing: &Preprocessing, seed: u64) -> Vec<u8> {
        let mut crop = match self.least_area {
            Some(least_area) => random_crop(picture, preprocessing, least_area, seed),
            None => preprocessing.crop(picture),
        };
        self.flip(&mut crop, preprocessing, seed);
        crop
    }

    /// Only the flip, for the bytes of a crop.
    pub fn flip(&self, crop: &mut [u8], preprocessing: &Preprocessing, seed: u64) {
        if self.flips && uniform(seed, "flip") < 0.5 {
            crop.as_chunks_mut::<3>().0.chunks_mut(preprocessing.size()[1]).for_each(<[_]>::reverse);
        }
    }
}

fn random_crop(picture: &Picture, preprocessing: &Preprocessing, least_area: f64, seed: u64) -> Vec<u8> {
    let size = preprocessing.size();
    let sides = picture.size().map(|side| side as f64);
    let proportions = [size[0] as f64, size[1] as f64 * STRETCH.powf(2.0 * uniform(seed, "stretch") - 1.0)];
    let largest = (sides[0] / proportions[0]).min(sides[1] / proportions[1]);
    let scale = largest * (least_area + (1.0 - least_area) * uniform(seed, "area")).sqrt();
    // Enlarging the whole picture until the part has the input's size gives the same pixels.
    let resized = [0, 1].map(|axis| {
        let enlarged = size[axis] as f64 * sides[axis] / (scale * proportions[axis]);
        (enlarged.round() as usize).max(size[axis])
    });
    let start = |axis: usize, name| ((resized[axis] - size[axis] + 1) as f64 * uniform(seed, name)) as usize;
    preprocessing.crop_at(picture, resized, [start(0, "top"), start(1, "left")])
}

/// From 0 up to 1, and unrelated to the draws of other names.
fn uniform(seed: u64, name: &str) -> f64 {
    (hash64a(&seed.to_le_bytes(), hash64a(name.as_bytes(), 0)) >> 11) as f64 / (1u64 << 53) as f64
}
