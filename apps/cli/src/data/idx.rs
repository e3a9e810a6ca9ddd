//! IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, and then the values.

use std::path::PathBuf;

use sinew_registry::Result;

use super::file::MAX_BYTES;
use super::{Answers, DataFile, Labels, MAX_WIDTH, Rows, Values, Wanted};

pub(super) fn recognises(file: &DataFile) -> bool {
    file.bytes.starts_with(&[0, 0])
}

/// Reads the images in `file` and, if they are wanted, the labels in the file beside it.
pub(super) fn read(file: &DataFile, wanted: Wanted) -> Result<(Rows, Answers)> {
    let (rank, images) = array(file)?;
    if rank < 2 {
        return Err(file.error("this holds one value for each item, like a labels file; name the images file"));
    }
    if wanted == Wanted::Nothing {
        return Ok((images, Answers::Unread));
    }
    let labels_file = DataFile::open(&labels_path(file)?)?;
    let (_, labels) = array(&labels_file)?;
    if (labels.len(), labels.width) != (images.len(), 1) {
        let got = labels.len() * labels.width;
        return Err(labels_file.error(format!("expected a label for each of {} images, got {got}", images.len())));
    }
    let mut numbers = Vec::new();
    (0..labels.len()).for_each(|index| labels.append_row(index, &mut numbers));
    if wanted == Wanted::Numbers {
        return Ok((images, Answers::Numbers(numbers)));
    }
    let mut classes = Labels::default();
    numbers
        .iter()
        .try_for_each(|number| classes.push(&number.to_string()))
        .map_err(|message| labels_file.error(message))?;
    Ok((images, Answers::Classes(classes)))
}

/// `train-images-idx3-ubyte.gz` goes with `train-labels-idx1-ubyte.gz`, zipped or not.
fn labels_path(images: &DataFile) -> Result<PathBuf> {
    let name = images.path.file_name().unwrap_or_default().to_string_lossy();
    if !name.contains("images") {
        return Err(images.error("the labels are found by changing `images` to `labels` in this name, which lacks it"));
    }
    let name =
        ["idx2", "idx3", "idx4"].iter().fold(name.replace("images", "labels"), |name, rank| name.replace(rank, "idx1"));
    let other = name.strip_suffix(".gz").map_or_else(|| format!("{name}.gz"), str::to_owned);
    let found = [&name, &other].map(|name| images.path.with_file_name(name)).into_iter().find(|path| path.exists());
    found.ok_or_else(|| images.error(format!("its labels must be beside it, as {name} or {other}")))
}

/// What a file's start declares, within the limits.
struct Header {
    code: u8,
    shape: Vec<u64>,
    /// The values in each item.
    width: u64,
    data_bytes: u64,
}

impl Header {
    /// Also gives what follows the header.
    fn parse(bytes: &[u8]) -> Result<(Self, &[u8]), String> {
        const CUT_SHORT: &str = "the IDX header is cut short";
        let (&[0, 0, code, rank @ 1..=255], rest) = bytes.split_first_chunk().ok_or(CUT_SHORT)? else {
            return Err("this does not start with an IDX header".into());
        };
        let (sizes, data) = rest.split_at_checked(4 * usize::from(rank)).ok_or(CUT_SHORT)?;
        let shape: Vec<_> = sizes.as_chunks().0.iter().map(|size| u64::from(u32::from_be_bytes(*size))).collect();
        let value_bytes = match code {
            0x08 | 0x09 => 1,
            0x0b => 2,
            0x0c | 0x0d => 4,
            0x0e => 8,
            _ => return Err(format!("unknown IDX type {code:#04x}")),
        };
        let width = shape[1..].iter().fold(1u64, |product, &size| product.saturating_mul(size));
        let data_bytes = width.saturating_mul(shape[0]).saturating_mul(value_bytes);
        let problem = match width {
            _ if data_bytes > MAX_BYTES => format!("is past the limit of {} GiB", MAX_BYTES >> 30),
            _ if width > MAX_WIDTH as u64 => format!("is past the limit of {MAX_WIDTH} values in an item"),
            0 => "leaves each item empty".to_owned(),
            _ => return Ok((Self { code, shape, width, data_bytes }, data)),
        };
        Err(format!("the declared shape {shape:?} {problem}"))
    }
}

/// The length of the whole file that has this `start`, if that is IDX. It is 0 if the header will be refused.
pub(super) fn length(start: &[u8]) -> Option<u64> {
    let whole = |(header, data): (Header, &[u8])| (start.len() - data.len()) as u64 + header.data_bytes;
    start.starts_with(&[0, 0]).then(|| Header::parse(start).map_or(0, whole))
}

/// The rank, and the values with a row for each item.
fn array(file: &DataFile) -> Result<(usize, Rows)> {
    let (Header { code, shape, width, data_bytes }, data) =
        Header::parse(&file.bytes).map_err(|message| file.error(message))?;
    if data_bytes != data.len() as u64 {
        // The rest of a file that is too long was never read.
        let got = if data_bytes < data.len() as u64 { "more".to_owned() } else { data.len().to_string() };
        return Err(file.error(format!("the declared shape {shape:?} needs {data_bytes} bytes, got {got}")));
    }
    let (rank, items, kept_bytes) = (shape.len(), shape[0] as usize, if code == 0x08 { 1 } else { 4 });
    file.expect_room(items, (items * width as usize).saturating_mul(kept_bytes))?;
    let floats = match code {
        0x08 => return Ok((rank, Rows { values: Values::Bytes(data.to_vec()), width: width as usize })),
        0x09 => decode(data, |bytes| f32::from(i8::from_be_bytes(bytes))),
        0x0b => decode(data, |bytes| f32::from(i16::from_be_bytes(bytes))),
        0x0c => decode(data, |bytes| i32::from_be_bytes(bytes) as f32),
        0x0d => decode(data, f32::from_be_bytes),
        _ => decode(data, |bytes| f64::from_be_bytes(bytes) as f32),
    };
    if let Some(index) = floats.iter().position(|value| !value.is_finite()) {
        return Err(file.error(format!(
            "item {}: expected a finite number, got {}",
            index as u64 / width + 1,
            floats[index]
        )));
    }
    Ok((rank, Rows { values: Values::Floats(floats), width: width as usize }))
}

fn decode<const N: usize>(data: &[u8], value: fn([u8; N]) -> f32) -> Vec<f32> {
    data.as_chunks().0.iter().map(|bytes| value(*bytes)).collect()
}
