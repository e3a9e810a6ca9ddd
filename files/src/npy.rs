//! NumPy's `.npy` format, versions 1 to 3, in either byte order and either axis order.

use std::borrow::Cow;
use std::path::Path;

use sinew_ops_core::{DType, Device, Error, Result, Tensor};

#[cfg(target_os = "linux")]
use crate::archive::{lent, mapping::Mapping};
use crate::buffer::room_for;
use crate::stream::Content;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_RANK: usize = 64;

/// Reads a `.npy` file.
pub fn load_npy(path: impl AsRef<Path>, device: Device) -> Result<Tensor> {
    super::load(path.as_ref(), |bytes| from_npy(bytes, device))
}

/// Writes a `.npy` file.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    lay_out(tensor)?.save(path.as_ref())
}

/// As [`load_npy`], but a large file is mapped into memory as an [`Archive`](crate::Archive)'s is, so that only the
/// elements in use are read.
pub fn map_npy(path: impl AsRef<Path>, device: Device) -> Result<Tensor> {
    let path = path.as_ref();
    crate::expect_regular(path)?;
    #[cfg(target_os = "linux")]
    if let Some(mapping) = Mapping::new(&std::fs::File::open(path).map_err(|source| Error::io(path, source))?) {
        return from_mapping(&mapping, device).map_err(|error| error.within(path.display()));
    }
    load_npy(path, device)
}

#[cfg(target_os = "linux")]
fn from_mapping(mapping: &std::sync::Arc<Mapping>, device: Device) -> Result<Tensor> {
    let file = mapping.bytes();
    let (header, data) = split(file)?;
    let Layout { dtype, shape, is_big_endian, is_column_major } = Layout::parse(header)?;
    let length = shape.iter().try_fold(dtype.size(), |length, &size| length.checked_mul(size));
    if is_big_endian || is_column_major || length != Some(data.len()) {
        return from_npy(file, device);
    }
    let entry = crate::safetensors::Entry { dtype, shape: &shape, bytes: file.len() - data.len()..file.len() };
    lent::tensor(mapping, &entry, device)
}

/// Reads the content of a `.npy` file.
pub fn from_npy(bytes: &[u8], device: Device) -> Result<Tensor> {
    let (header, data) = split(bytes)?;
    let Layout { dtype, mut shape, is_big_endian, is_column_major } = Layout::parse(header)?;
    let mut data = Cow::from(data);
    if is_big_endian {
        let mut swapped = room_for(data.len())?;
        swapped.extend(data.chunks(dtype.size()).flat_map(|element| element.iter().rev()));
        data = swapped.into();
    }
    if !is_column_major {
        return Tensor::from_le_bytes(&data, shape, dtype, device);
    }
    shape.reverse();
    Tensor::from_le_bytes(&data, &shape, dtype, device)?.permute((0..shape.len()).rev().collect::<Vec<_>>())
}

/// What a header says about the elements after it.
struct Layout {
    dtype: DType,
    shape: Vec<usize>,
    is_big_endian: bool,
    is_column_major: bool,
}

impl Layout {
    fn parse(header: &str) -> Result<Self> {
        let field = |name: &str| {
            value_of(header, name).ok_or_else(|| Error::invalid(format_args!("the .npy header has no valid `{name}`")))
        };
        let description = field("descr")?;
        let code = description.strip_prefix(['<', '>', '|', '=']).unwrap_or(description);
        let known: Vec<DType> = DType::ALL.iter().copied().filter(|&dtype| dtype != DType::BF16).collect();
        let Some(&dtype) = known.iter().find(|&&dtype| type_code(dtype) == code) else {
            let message =
                format_args!("the .npy dtype {description:?} is not supported; convert the array to one of {known:?}");
            return Err(Error::invalid(message));
        };
        let sizes = field("shape")?.split(',').map(str::trim).filter(|size| !size.is_empty());
        // Python 2 wrote long integers with a suffix.
        let shape: Option<Vec<usize>> =
            sizes.take(MAX_RANK + 1).map(|size| size.trim_end_matches('L').parse().ok()).collect();
        let Some(shape) = shape.filter(|shape| shape.len() <= MAX_RANK) else {
            return Err(Error::invalid(format_args!("the .npy shape is not a list of at most {MAX_RANK} sizes")));
        };
        let is_column_major = match field("fortran_order")? {
            "False" => false,
            "True" => true,
            other => {
                return Err(Error::invalid(format_args!("the .npy `fortran_order` is {other:?}, not True or False")));
            }
        };
        Ok(Self { dtype, shape, is_big_endian: description.starts_with('>'), is_column_major })
    }
}

/// The content of a `.npy` file.
pub fn to_npy(tensor: &Tensor) -> Result<Vec<u8>> {
    lay_out(tensor)?.to_bytes()
}

fn lay_out(tensor: &Tensor) -> Result<Content<'_>> {
    if tensor.rank() > MAX_RANK {
        return Err(Error::argument("to_npy", "tensor", format_args!("at most {MAX_RANK} axes"), tensor.rank()));
    }
    if tensor.dtype() == DType::BF16 {
        return Err(Error::argument(
            "to_npy",
            "tensor",
            "a dtype that NumPy has",
            format_args!("bf16; cast it to f32"),
        ));
    }
    let (order, code) = (if tensor.dtype().size() == 1 { '|' } else { '<' }, type_code(tensor.dtype()));
    let sizes: String = tensor.shape().iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The data starts at a multiple of 64 bytes, after ten fixed bytes and a header that ends in a newline.
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let header = format!("{text:width$}\n");
    let header = [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    Ok(Content { header, tensors: vec![tensor] })
}

fn type_code(dtype: DType) -> String {
    format!("{}{}", &dtype.name()[..1], dtype.size())
}

fn split(bytes: &[u8]) -> Result<(&str, &[u8])> {
    let truncated = || Error::invalid("the .npy file ends inside its header");
    let (len, rest) = match bytes.strip_prefix(MAGIC).ok_or_else(|| Error::invalid("this is not a .npy file"))? {
        [1, _, a, b, rest @ ..] => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        [version @ (0 | 4..), ..] => {
            return Err(Error::invalid(format_args!(".npy version {version} is not supported")));
        }
        _ => return Err(truncated()),
    };
    let (header, data) = rest.split_at_checked(len).ok_or_else(truncated)?;
    Ok((str::from_utf8(header).map_err(|error| Error::invalid(error).within("the .npy header"))?, data))
}

/// The text of one entry in the header's Python dictionary, without its quotes or parentheses.
fn value_of<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let after_name = header.split_once(name)?.1.strip_prefix(['\'', '"'])?;
    let value = after_name.trim_start().strip_prefix(':')?.trim_start();
    match value.chars().next()? {
        quote @ ('\'' | '"') => Some(value[1..].split_once(quote)?.0),
        '(' => Some(value[1..].split_once(')')?.0),
        '[' => Some("a list of fields"),
        _ => Some(value.split_once([',', '}'])?.0.trim_end()),
    }
}
