//! Noisy scenes with a few digits of different sizes.

use std::fs::File;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use sinew_ops_core::ndarray::{Array3, Ix2, aview1, s};
use sinew_ops_core::{DType, Error, Key, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_vision::{Resize, interpolate};

pub(crate) const SIDE: usize = 64;
/// The class after the ten digits.
pub(crate) const BACKGROUND: usize = 10;
const MOST_DIGITS: usize = 5;

pub(crate) struct Digit {
    /// `[1, 1, 8, 8]`, from 0 to 1.
    pixels: Tensor,
    class: f32,
}

pub(crate) fn digits() -> Result<Vec<Digit>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../data/digits.csv.gz");
    let table =
        File::open(path).map(GzDecoder::new).and_then(read_to_string).map_err(|error| Error::io(path, error))?;
    let digit = |row: &str| {
        let numbers = row.split(',').map(str::parse).collect::<Result<Vec<f32>, _>>().map_err(Error::invalid)?;
        Ok(Digit {
            pixels: Tensor::from_vec(numbers[..64].to_vec(), [1, 1, 8, 8], cpu())?.div(16)?,
            class: numbers[64],
        })
    };
    table.lines().map(digit).collect()
}

/// Images `[count, 1, SIDE, SIDE]`, and truths `[count, MOST_DIGITS, 5]` with rows of `x1, y1, x2, y2, class`.
/// An unused row is an empty box of background, which overlaps nothing.
pub(crate) fn compose(digits: &[Digit], count: usize, seed: u64) -> Result<(Tensor, Tensor)> {
    let [layout, noise] = Key::new(seed, cpu())?.split()?;
    let draws = layout.uniform([count, MOST_DIGITS, 5], DType::F64)?.to_vec::<f64>()?;
    let (mut images, mut truths) = (Array3::zeros((count, SIDE, SIDE)), Array3::zeros((count, MOST_DIGITS, 5)));
    truths.slice_mut(s![.., .., 4]).fill(BACKGROUND as f32);
    for (attempt, &[which, wide, tall, left, top]) in draws.as_chunks().0.iter().enumerate() {
        let (scene, row) = (attempt / MOST_DIGITS, attempt % MOST_DIGITS);
        let below = |limit: usize, draw: f64| (limit as f64 * draw) as usize;
        let height = 13 + below(10, tall);
        let width = height - below(4, wide);
        let (x, y) = (below(SIDE - width + 1, left), below(SIDE - height + 1, top));
        let mut place = images.slice_mut(s![scene, y..y + height, x..x + width]);
        // Boxes may overlap a little, but ink may not.
        if place.iter().all(|&ink: &f32| ink == 0.0) {
            let digit = &digits[below(digits.len(), which)];
            let resized = interpolate(&digit.pixels, &Resize::size([height, width]))?.squeeze([0, 1])?;
            place.assign(&resized.view()?.into_dimensionality::<Ix2>().map_err(Error::invalid)?);
            let [x1, y1, x2, y2] = [x, y, x + width, y + height].map(|edge| edge as f32);
            truths.slice_mut(s![scene, row, ..]).assign(&aview1(&[x1, y1, x2, y2, digit.class]));
        }
    }
    let images = Tensor::from_ndarray(images, cpu())?.unsqueeze(1)?;
    let noise = noise.normal(images.shape(), DType::F32)?.mul(0.08)?;
    Ok(((images + noise)?, Tensor::from_ndarray(truths, cpu())?))
}

/// The number of digits in all the scenes.
pub(crate) fn count(truths: &Tensor) -> Result<i64> {
    truths.at(-1, 4)?.ne(BACKGROUND)?.sum(..)?.item()
}
