//! IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, and then the values.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::{MAX_WIDTH, Target};
use crate::lines::Bytes;
use crate::stream::Reader;
use crate::{Example, Examples, Input, Label, Origin, ReadOptions, Result, Source};

/// Reads the images in `source` and, for a `target`, the labels in the file beside it. Also gives their width.
pub(super) fn read(source: Source, target: Option<Target>) -> Result<(usize, Examples)> {
    let ReadOptions { label, ignore, header, .. } = source.options();
    if label.is_some() || !ignore.is_empty() || *header == Some(true) {
        return Err(source.origin().error("an IDX file has no columns for `label`, `ignore` or `header` to name"));
    }
    let ReadOptions { categories, numbers, missing, .. } = source.options();
    if !categories.is_empty() || !numbers.is_empty() || !missing.is_empty() {
        return Err(source
            .origin()
            .error("an IDX file has only numbers, and no use for `categories`, `numbers` or `missing`"));
    }
    let images = Array::open(source)?;
    if images.shape.len() < 2 {
        return Err(images
            .origin
            .error("this holds one value for each item, like a labels file; name the images file"));
    }
    let labels = target.map(|_| open_labels(&images)).transpose()?;
    let are_classes = matches!(target, Some(Target::Class(_)));
    Ok((images.width, Examples::from_reader(images.origin.clone(), Idx { images, labels, are_classes })))
}

fn open_labels(images: &Array) -> Result<Array> {
    let path =
        labels_path(images.origin.path().unwrap_or(Path::new(""))).map_err(|cause| images.origin.error(cause))?;
    let labels = Array::open(Source::open(path, ReadOptions::default())?)?;
    if (labels.shape[0], labels.width) != (images.shape[0], 1) {
        let got = labels.shape[0] * labels.width as u64;
        return Err(labels.origin.error(format!("expected a label for each of {} images, got {got}", images.shape[0])));
    }
    Ok(labels)
}

/// `train-images-idx3-ubyte.gz` goes with `train-labels-idx1-ubyte.gz`, zipped or not.
fn labels_path(images: &Path) -> Result<PathBuf, String> {
    let name = images.file_name().unwrap_or_default().to_string_lossy();
    if !name.contains("images") {
        return Err("the labels are found by changing `images` to `labels` in this name, which lacks it".into());
    }
    let ranks = ["idx2", "idx3", "idx4"];
    let name = ranks.iter().fold(name.replace("images", "labels"), |name, rank| name.replace(rank, "idx1"));
    let other = name.strip_suffix(".gz").map_or_else(|| format!("{name}.gz"), str::to_owned);
    let found = [&name, &other].map(|name| images.with_file_name(name)).into_iter().find(|path| path.exists());
    found.ok_or_else(|| format!("its labels must be beside it, as {name} or {other}"))
}

struct Idx {
    images: Array,
    labels: Option<Array>,
    are_classes: bool,
}

impl Reader for Idx {
    fn read(&mut self) -> Result<Option<Example>> {
        let image = self.images.next_item()?;
        let mut label = None;
        if let Some(labels) = &mut self.labels
            && let Some(item) = labels.next_item()?
        {
            let number = labels.numbers(&item)?[0];
            label = Some(if self.are_classes { Label::Class(number.to_string()) } else { Label::Number(number) });
        }
        let input = match image {
            Some(bytes) if self.images.code == BYTES => Input::Bytes(bytes),
            Some(bytes) => Input::Row(self.images.numbers(&bytes)?),
            None => return Ok(None),
        };
        Ok(Some(self.images.origin.clone().example(input, label)))
    }
}

/// The code of unsigned bytes.
const BYTES: u8 = 0x08;

/// One file, read item by item.
struct Array {
    origin: Origin,
    bytes: BufReader<Bytes>,
    code: u8,
    shape: Vec<u64>,
    /// The values in each item.
    width: usize,
    value_bytes: usize,
    items_read: u64,
}

impl Array {
    fn open(source: Source) -> Result<Self> {
        let origin = source.origin().clone();
        let mut bytes = BufReader::new(Box::new(source.into_bytes()?) as Bytes);
        let mut word = || {
            let word = read_up_to(&mut bytes, 4, &origin)?;
            <[u8; 4]>::try_from(word).map_err(|_| origin.error("the IDX header is cut short"))
        };
        let [0, 0, code, rank @ 1..=255] = word()? else {
            return Err(origin.error("this does not start with an IDX header"));
        };
        let shape: Vec<u64> = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?).into())).collect::<Result<_>>()?;
        let value_bytes = match code {
            BYTES | 0x09 => 1,
            0x0b => 2,
            0x0c | 0x0d => 4,
            0x0e => 8,
            _ => return Err(origin.error(format!("unknown IDX type {code:#04x}"))),
        };
        let problem = match shape[1..].iter().fold(1usize, |product, &size| product.saturating_mul(size as usize)) {
            0 => "leaves each item empty".to_owned(),
            width @ ..=MAX_WIDTH => return Ok(Self { origin, bytes, code, shape, width, value_bytes, items_read: 0 }),
            _ => format!("is past the limit of {MAX_WIDTH} values in an item"),
        };
        Err(origin.error(format!("the declared shape {shape:?} {problem}")))
    }

    fn next_item(&mut self) -> Result<Option<Vec<u8>>> {
        let is_over = self.items_read == self.shape[0];
        let length = self.width * self.value_bytes;
        let item = read_up_to(&mut self.bytes, length, &self.origin)?;
        let got = match item.len() {
            0 if is_over => return Ok(None),
            _ if is_over => "more".to_owned(),
            short if short < length => (self.items_read * length as u64 + short as u64).to_string(),
            _ => {
                self.items_read += 1;
                return Ok(Some(item));
            }
        };
        let needed = self.shape[0] * length as u64;
        Err(self.origin.error(format!("the declared shape {:?} needs {needed} bytes, got {got}", self.shape)))
    }

    fn numbers(&self, item: &[u8]) -> Result<Vec<f64>> {
        let mut numbers = self.origin.reserve(self.width)?;
        match self.code {
            BYTES => numbers.extend(decode(item, u8::from_be_bytes)),
            0x09 => numbers.extend(decode(item, i8::from_be_bytes)),
            0x0b => numbers.extend(decode(item, i16::from_be_bytes)),
            0x0c => numbers.extend(decode(item, i32::from_be_bytes)),
            0x0d => numbers.extend(decode(item, f32::from_be_bytes)),
            _ => numbers.extend(decode(item, f64::from_be_bytes)),
        }
        match numbers.iter().find(|&&number| !(number as f32).is_finite()) {
            Some(bad) => {
                Err(self.origin.error(format!("item {}: expected a finite number, got {bad}", self.items_read)))
            }
            None => Ok(numbers),
        }
    }
}

fn read_up_to(bytes: &mut impl Read, length: usize, origin: &Origin) -> Result<Vec<u8>> {
    let mut read = origin.reserve(length)?;
    bytes.take(length as u64).read_to_end(&mut read).map_err(|error| origin.io_error(error))?;
    Ok(read)
}

fn decode<const N: usize, T: Into<f64>>(item: &[u8], value: fn([u8; N]) -> T) -> impl Iterator<Item = f64> {
    item.as_chunks().0.iter().map(move |bytes| value(*bytes).into())
}
