use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat, RgbImage, RgbaImage};
use sinew_registry::json;
use sinew_registry::prelude::*;
use sinew_timm::{Picture, Preprocessing};

use crate::assert_error;

/// Byte `i` is `i² mod 251`.
fn pattern([height, width]: [usize; 2]) -> Picture {
    Picture::from_rgb((0..3 * height * width).map(|i| (i * i % 251) as u8).collect(), [height, width]).unwrap()
}

fn gradient() -> DynamicImage {
    RgbImage::from_fn(24, 16, |x, y| [10 * x as u8, 15 * y as u8, 90].into()).into()
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Stored on its side, with the EXIF tag that says to turn it clockwise.
fn turned(mut encoder: impl ImageEncoder) {
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec()).unwrap();
    gradient().rotate270().write_with_encoder(encoder).unwrap();
}

#[test]
fn every_form_gives_the_upright_rgb_picture() {
    let (colour, grey) = (gradient(), DynamicImage::from(gradient().to_luma8()));
    let (mut turned_png, mut turned_jpeg) = (Vec::new(), Vec::new());
    turned(PngEncoder::new(&mut turned_png));
    turned(JpegEncoder::new_with_quality(&mut turned_jpeg, 100));
    let cases = [
        // name, file, picture, tolerance
        ("alpha", encoded(colour.to_rgba8(), ImageFormat::Png), &colour, 0),
        ("16 bits", encoded(colour.to_rgb16(), ImageFormat::Png), &colour, 0),
        ("grey", encoded(grey.clone(), ImageFormat::Png), &grey, 0),
        ("grey, alpha and 16 bits", encoded(grey.to_luma_alpha16(), ImageFormat::Png), &grey, 0),
        ("grey JPEG", encoded(grey.clone(), ImageFormat::Jpeg), &grey, 6),
        (
            "a video after the JPEG",
            [encoded(grey.clone(), ImageFormat::Jpeg), b"ftyp\xff\xda".to_vec()].concat(),
            &grey,
            6,
        ),
        ("turned PNG", turned_png, &colour, 0),
        ("turned JPEG", turned_jpeg, &colour, 6),
    ];
    for (name, file, expected, tolerance) in cases {
        let picture = Picture::read(&file[..]).expect(name);
        assert_eq!(picture.size(), [16, 24], "{name}");
        let worst = picture.rgb().iter().zip(expected.to_rgb8().iter()).map(|(a, b)| a.abs_diff(*b)).max();
        assert!(worst <= Some(tolerance), "{name}: off by {worst:?}");
    }
}

#[test]
fn a_drawing_that_lies_in_the_transparency_is_kept() {
    let cases = [
        // the grey and the alpha of three pixels, and the grey that they become
        ([0, 0, 0], [0, 55, 255], [255, 200, 0]),
        ([255, 255, 255], [0, 55, 255], [0, 55, 255]),
        ([10, 20, 30], [0, 55, 255], [10, 20, 30]),
        ([10, 10, 10], [55, 55, 55], [10, 10, 10]),
    ];
    for (grey, alpha, expected) in cases {
        let pixels = (0..3).flat_map(|x| [grey[x], grey[x], grey[x], alpha[x]]).collect();
        let file = encoded(RgbaImage::from_raw(3, 1, pixels).unwrap(), ImageFormat::Png);
        assert_eq!(Picture::read(&file[..]).unwrap().rgb(), expected.map(|grey| [grey; 3]).concat());
    }
}

#[test]
fn a_bad_file_gets_its_cause() {
    let (png, jpeg) = (encoded(gradient(), ImageFormat::Png), encoded(gradient(), ImageFormat::Jpeg));
    let mut huge = jpeg.clone();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    huge[frame + 5..frame + 9].copy_from_slice(&[0x3e, 0x80, 0x3e, 0x80]);
    let cases: [(&[u8], &str); 6] = [
        (b"", "the file is empty"),
        (b"<html>", "this is not a PNG or JPEG image"),
        (b"GIF89a", "this is a Gif image; convert it to PNG or JPEG"),
        (&png[..png.len() / 2], "the image is broken"),
        (&jpeg[..jpeg.len() - 30], "the file is cut short"),
        (&huge, "the image is 16000 × 16000, past the limit of 134217728 pixels"),
    ];
    cases.into_iter().for_each(|(file, words)| assert_error(Picture::read(file), words));
    assert_error(Picture::open("no such.png"), "no such.png: ");
    assert_error(Picture::from_rgb(vec![0; 5], [1, 2]), "expected 6 bytes, got 5");
}

#[test]
fn crops_are_timms_to_the_byte() {
    // The bytes are those of timm 1.0.32 with Pillow 13.
    let cases = [
        (
            [9, 14],
            json!({"input_size": [3, 2, 2], "crop_pct": 0.6}),
            [139, 124, 127, 148, 144, 115, 114, 141, 149, 127, 120, 140],
        ),
        (
            [23, 8],
            json!({"input_size": [3, 2, 2], "crop_pct": 0.5, "interpolation": "bilinear"}),
            [99, 96, 99, 102, 105, 80, 103, 98, 82, 94, 96, 117],
        ),
        (
            [2, 3],
            json!({"input_size": [3, 2, 2], "crop_pct": 0.25}),
            [51, 68, 82, 62, 68, 84, 90, 116, 136, 104, 109, 131],
        ),
        (
            [9, 14],
            json!({"input_size": [3, 1, 4], "crop_pct": 0.5}),
            [104, 139, 165, 125, 158, 150, 118, 127, 142, 130, 94, 150],
        ),
        (
            [9, 14],
            json!({"input_size": [3, 2, 2], "crop_pct": 0.4, "crop_mode": "squash"}),
            [118, 144, 150, 137, 110, 126, 124, 117, 148, 122, 99, 132],
        ),
    ];
    for (size, settings, expected) in cases {
        let preprocessing: Preprocessing = serde_json::from_value(settings.clone()).unwrap();
        assert_eq!(preprocessing.crop(&pattern(size)), expected, "{size:?} with {settings}");
    }
}

#[test]
fn each_channel_is_normalized() {
    let settings = json!({"input_size": [3, 1, 2], "crop_pct": 1.0, "mean": [0.0, 0.5, 1.0], "std": [1.0, 0.5, 0.25]});
    let preprocessing: Preprocessing = serde_json::from_value(settings).unwrap();
    let x = preprocessing.apply(&[Picture::from_rgb(vec![255, 255, 255, 0, 0, 0], [1, 2]).unwrap()], cpu()).unwrap();
    assert_eq!((x.shape(), x.to_vec::<f32>().unwrap()), (&[1, 3, 1, 2][..], vec![1.0, 0.0, 1.0, -1.0, 0.0, -4.0]));
    assert_eq!(serde_json::from_value::<Preprocessing>(json!(preprocessing)).unwrap(), preprocessing);
}

#[test]
fn another_size_keeps_the_normalization() {
    let at = |side: usize, crop: f64| -> Preprocessing {
        serde_json::from_value(json!({"input_size": [3, side, side], "mean": [0.5, 0.5, 0.5], "crop_pct": crop}))
            .unwrap()
    };
    assert_eq!(at(224, 0.9).with_size([64, 64]).unwrap(), at(64, 1.0));
    assert_error(at(224, 0.9).with_size([0, 64]), "`input_size`");
}

#[test]
fn a_sliver_is_not_resized_whole() {
    let sliver = Picture::from_rgb(vec![7; 3_000_000], [1, 1_000_000]).unwrap();
    assert_eq!(Preprocessing::for_size([64, 64]).unwrap().crop(&sliver), [7; 3 * 64 * 64]);
}
