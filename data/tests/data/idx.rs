use std::fs;
use std::io::Write;

use sinew_data::table::{Target, read_training};
use sinew_data::{Classes, ReadOptions, Source};

use crate::{assert_has, spell_all};

fn idx(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

fn read(images: &[u8], labels: Option<Vec<u8>>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t-images-idx3-ubyte.gz");
    fs::write(&path, images).unwrap();
    labels.into_iter().for_each(|labels| fs::write(folder.path().join("t-labels-idx1-ubyte"), labels).unwrap());
    let source = Source::open(path, ReadOptions::default());
    spell_all(source.and_then(|source| Ok(read_training(source, Target::Class(&Classes::default()))?.1)))
}

#[test]
fn images_find_their_labels_zipped_or_not() {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&idx(8, &[2, 1, 2], &[0, 255, 3, 4])).unwrap();
    let zipped = zipped.finish().unwrap();
    let labels = || Some(idx(0x0b, &[2], &[0, 7, 1, 0]));
    assert_eq!(read(&zipped, labels()), "[0, 255] 7 | [3, 4] 256");
    assert_has(&read(&zipped, None), &["must be beside it, as t-labels-idx1-ubyte.gz or t-labels-idx1-ubyte"]);
    assert_has(&read(&zipped, Some(idx(8, &[3], &[7, 1, 1]))), &["expected a label for each of 2 images, got 3"]);
    assert_has(&read(&zipped, Some(idx(8, &[2], &[7]))), &["labels-idx1-ubyte: the declared shape [2] needs 2 bytes"]);
    assert_has(&read(&zipped[..zipped.len() - 9], labels()), &["cannot unzip"]);
}

#[test]
fn integers_keep_all_their_digits() {
    let images = idx(0x0c, &[1, 1], &1_700_000_001i32.to_be_bytes());
    assert_eq!(read(&images, Some(idx(8, &[1], &[3]))), "[1700000001.0] 3");
}

#[test]
fn a_declared_size_is_not_trusted() {
    let cases = [
        (vec![0, 0, 8], "the IDX header is cut short"),
        (idx(7, &[2, 1], &[0]), "unknown IDX type 0x07"),
        (idx(8, &[2, 2], &[0; 3]), "the declared shape [2, 2] needs 4 bytes, got 3"),
        (idx(8, &[2, 2], &[0; 5]), "the declared shape [2, 2] needs 4 bytes, got more"),
        (idx(8, &[u32::MAX; 3], &[]), "is past the limit of 1048576 values in an item"),
        (idx(8, &[u32::MAX, 0], &[]), "leaves each item empty"),
        (idx(8, &[1], &[0]), "name the images file"),
        (idx(0x0d, &[2, 1], &f32::NAN.to_be_bytes()), "item 1: expected a finite number, got NaN"),
    ];
    for (bytes, expected) in cases {
        assert_has(&read(&bytes, Some(idx(8, &[2], &[0, 1]))), &[expected]);
    }
}
