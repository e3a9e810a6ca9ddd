//! Decoding PNG and JPEG files.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader, Pixel, RgbImage};
use sinew_ops_core::{Error, Result};

/// The most pixels in a picture: 2²⁷, about 134 million.
pub const MAX_PIXELS: u64 = 1 << 27;
const MAX_SIDE: u64 = 1 << 20;
const MAX_FILE_BYTES: u64 = 512 << 20;

/// An upright picture with eight bits of red, green and blue.
///
/// Grey and CMYK become RGB, 16 bits are rounded to 8, and an EXIF orientation is applied. Colours are taken as they
/// are stored, without a profile or transparency, as timm takes them. A drawing in one colour that lies wholly in the
/// transparency is laid on white, or on black if it is light.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    rgb: Vec<u8>,
    size: [usize; 2],
}

impl Picture {
    /// Reads a PNG or JPEG file, whatever its name. An error names the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(path, error))?;
        let too_large = file.metadata().is_ok_and(|about| about.len() > MAX_FILE_BYTES);
        if too_large { Err(file_too_large()) } else { Self::read(file) }.map_err(|error| error.within(path.display()))
    }

    /// Reads the content of a PNG or JPEG file, of 512 MiB and [`MAX_PIXELS`] at most.
    pub fn read(source: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(Error::invalid)?;
        if bytes.len() as u64 > MAX_FILE_BYTES { Err(file_too_large()) } else { decode(&bytes) }
    }

    /// Takes rows of pixels, three bytes each, for a `size` of `[height, width]`.
    pub fn from_rgb(rgb: Vec<u8>, size: [usize; 2]) -> Result<Self> {
        check_size(size.map(|side| side as u64))?;
        if rgb.len() != 3 * size[0] * size[1] {
            return Err(Error::argument("from_rgb", "rgb", format_args!("{} bytes", 3 * size[0] * size[1]), rgb.len()));
        }
        Ok(Self { rgb, size })
    }

    /// The height and the width. Neither is zero.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The rows of pixels, three bytes each.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }
}

fn file_too_large() -> Error {
    Error::invalid(format!("the image is past the limit of {} MiB", MAX_FILE_BYTES >> 20))
}

fn check_size([height, width]: [u64; 2]) -> Result<()> {
    match height.saturating_mul(width) {
        0 => Err(Error::invalid("the image has no pixels")),
        1..=MAX_PIXELS if height.max(width) <= MAX_SIDE => Ok(()),
        _ => Err(Error::invalid(format!(
            "the image is {width} × {height}, past the limit of {MAX_PIXELS} pixels, or {MAX_SIDE} on a side"
        ))),
    }
}

fn decode(bytes: &[u8]) -> Result<Picture> {
    let format = match image::guess_format(bytes) {
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
        Ok(other) => return Err(Error::invalid(format!("this is a {other:?} image; convert it to PNG or JPEG"))),
        Err(_) if bytes.is_empty() => {
            return Err(Error::invalid("expected a PNG or JPEG image, but the file is empty"));
        }
        Err(_) => return Err(Error::invalid("this is not a PNG or JPEG image")),
    };
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(broken)?;
    let (width, height) = decoder.dimensions();
    check_size([height.into(), width.into()])?;
    if format == ImageFormat::Jpeg && !has_end(bytes) {
        return Err(Error::invalid("the image is broken: the file is cut short"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from(into_rgb(pixels(decoder)?));
    image.apply_orientation(orientation);
    let size = [image.height() as usize, image.width() as usize];
    Picture::from_rgb(image.into_bytes(), size)
}

fn broken(error: ImageError) -> Error {
    Error::invalid(format!("the image is broken: {}", error.to_string().trim_end()))
}

/// The image with eight bits to a channel. `DynamicImage::from_decoder` would abort if memory ran out.
fn pixels(decoder: impl ImageDecoder) -> Result<DynamicImage> {
    let (width, height) = decoder.dimensions();
    let colour = decoder.color_type();
    let length = usize::try_from(decoder.total_bytes()).unwrap_or(usize::MAX);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).map_err(|_| Error::out_of_memory("cpu", length))?;
    bytes.resize(length, 0);
    decoder.read_image(&mut bytes).map_err(broken)?;
    if colour.bytes_per_pixel() == 2 * colour.channel_count() {
        for at in 0..length / 2 {
            let wide = u16::from_ne_bytes([bytes[2 * at], bytes[2 * at + 1]]);
            bytes[at] = ((u32::from(wide) + 128) / 257) as u8;
        }
        bytes.truncate(length / 2);
        bytes.shrink_to_fit();
    }
    let image = match colour.channel_count() {
        1 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLuma8),
        2 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLumaA8),
        3 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgb8),
        _ => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgba8),
    };
    Ok(image.expect("the decoder asked for the bytes of this many pixels"))
}

/// Dropping the transparency, as timm does, would leave nothing of a sketch or an icon but a plain rectangle.
fn into_rgb(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    let first = *image.get_pixel(0, 0);
    let has_one_colour = image.pixels().all(|pixel| pixel.to_rgb() == first.to_rgb());
    if !has_one_colour || image.pixels().all(|pixel| *pixel == first) {
        return DynamicImage::from(image).into_rgb8();
    }
    let paper = if first.to_luma()[0] < 128 { 255 } else { 0 };
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let alpha = u32::from(image.get_pixel(x, y)[3]);
        first.to_rgb().map(|ink| ((u32::from(ink) * alpha + paper * (255 - alpha) + 127) / 255) as u8)
    })
}

/// Whether a JPEG file's scan is followed by the end marker. The decoder would paint a missing part grey.
fn has_end(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = jpeg;
    // Headers are skipped whole, since one may hold a thumbnail that has an end of its own.
    loop {
        rest = match *rest {
            [0xff, START_OF_SCAN, ..] => return rest.windows(2).any(|pair| pair == [0xff, 0xd9]),
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}
