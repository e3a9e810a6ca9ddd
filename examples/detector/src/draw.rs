//! A sheet of scenes with their detections: green where right, red where wrong.

use std::path::Path;

use sinew_ops_core::ndarray::{Array3, aview1, s};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_vision::{Interpolation, Resize, interpolate};

use crate::detect::Detection;
use crate::scenes::SIDE;

const GRID: [usize; 2] = [3, 4];
const ZOOM: usize = 4;
const TILE: usize = SIDE * ZOOM;
const GAP: usize = 6;

/// Five rows of three pixels for each digit, one octal figure a row.
const GLYPHS: [u16; 10] = [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71122, 0o75757, 0o75717];
const DOT: usize = 3;

type Colour = [u8; 3];

pub(crate) fn save(path: &Path, images: &Tensor, found: &[Detection], verdicts: &[bool]) -> Result<()> {
    let [height, width] = GRID.map(|tiles| tiles * (TILE + GAP) - GAP);
    let mut sheet = Array3::from_elem((height, width, 3), u8::MAX);
    for scene in 0..GRID[0] * GRID[1] {
        let grey = images.narrow(0, scene, 1)?.mul(255)?.cast(DType::U8)?;
        let zoomed = interpolate(&grey, &Resize::size([TILE; 2]).mode(Interpolation::Nearest))?;
        let mut tile = Array3::zeros((TILE, TILE, 3));
        tile.assign(&zoomed.reshape([TILE, TILE, 1])?.view()?);
        for (detection, &right) in found.iter().zip(verdicts).filter(|(detection, _)| detection.scene == scene) {
            mark(&mut tile, detection, if right { [60, 220, 90] } else { [255, 70, 60] })?;
        }
        let [top, left] = [scene / GRID[1], scene % GRID[1]].map(|tiles| tiles * (TILE + GAP));
        sheet.slice_mut(s![top..top + TILE, left..left + TILE, ..]).assign(&tile);
    }

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let (pixels, _) = sheet.into_raw_vec_and_offset();
    encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels)).map_err(Error::invalid)?;
    std::fs::write(path, bytes).map_err(|source| Error::io(path, source))
}

fn mark(tile: &mut Array3<u8>, detection: &Detection, colour: Colour) -> Result<()> {
    let corners = detection.corners.to_vec::<f32>()?;
    let [x1, y1, x2, y2] = [0, 1, 2, 3].map(|edge| ((corners[edge] * ZOOM as f32) as usize).min(TILE - 2));
    let label = [x1, y1, x1 + 5 * DOT, y1 + 7 * DOT];
    for bar in [[x1, y1, x2, y1 + 2], [x1, y2, x2 + 2, y2 + 2], [x1, y1, x1 + 2, y2], [x2, y1, x2 + 2, y2], label] {
        fill(tile, bar, colour);
    }
    for dot in (0..15).filter(|dot| GLYPHS[detection.class] >> (14 - dot) & 1 == 1) {
        let (x, y) = (x1 + (dot % 3 + 1) * DOT, y1 + (dot / 3 + 1) * DOT);
        fill(tile, [x, y, x + DOT, y + DOT], [0; 3]);
    }
    Ok(())
}

fn fill(tile: &mut Array3<u8>, corners: [usize; 4], colour: Colour) {
    let [x1, y1, x2, y2] = corners.map(|edge| edge.min(TILE));
    tile.slice_mut(s![y1..y2.max(y1), x1..x2.max(x1), ..]).assign(&aview1(&colour));
}
