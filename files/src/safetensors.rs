//! The safetensors format.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use sinew_ops_core::{DType, Device, Error, Result, Tensor};

use crate::guard::{expect_room, expect_room_for_json};

/// The format's own limit.
const MAX_HEADER_BYTES: usize = 100_000_000;

const DTYPES: [(DType, Dtype); 11] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I8, Dtype::I8),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::Bool, Dtype::BOOL),
];

/// Reads a `.safetensors` file.
pub fn load_safetensors(path: impl AsRef<Path>, device: Device) -> Result<BTreeMap<String, Tensor>> {
    super::load(path.as_ref(), |bytes| from_safetensors(bytes, device))
}

/// Writes a `.safetensors` file.
pub fn save_safetensors(path: impl AsRef<Path>, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
    super::save(path.as_ref(), &to_safetensors(tensors)?)
}

/// Reads the content of a `.safetensors` file. Its header may take 100 MB at most.
pub fn from_safetensors(bytes: &[u8], device: Device) -> Result<BTreeMap<String, Tensor>> {
    expect_room_for_header(bytes)?;
    let file = SafeTensors::deserialize(bytes).map_err(not_whole)?;
    let read = |view: &TensorView<'_>| {
        let known = DTYPES.iter().find(|(_, theirs)| *theirs == view.dtype());
        let (dtype, _) =
            known.ok_or_else(|| Error::invalid(format_args!("dtype {} is not supported", view.dtype())))?;
        Tensor::from_le_bytes(view.data(), view.shape(), *dtype, device)
    };
    // In the order of their names, so that a file always gives the same error.
    let views: BTreeMap<_, _> = file.iter().collect();
    views
        .into_iter()
        .map(|(name, view)| Ok((name.to_owned(), read(&view).map_err(|error| within(error, name))?)))
        .collect()
}

/// The content of a `.safetensors` file. Equal tensors give equal bytes.
pub fn to_safetensors(tensors: &BTreeMap<String, Tensor>) -> Result<Vec<u8>> {
    serialize(tensors, None)
}

/// [`to_safetensors`] with an entry in the file's metadata. Several would come in a different order each time.
pub fn to_safetensors_with(tensors: &BTreeMap<String, Tensor>, key: &str, value: &str) -> Result<Vec<u8>> {
    serialize(tensors, Some(HashMap::from([(key.to_owned(), value.to_owned())])))
}

/// An entry in the metadata of the content of a `.safetensors` file.
pub fn safetensors_metadata(bytes: &[u8], key: &str) -> Result<Option<String>> {
    expect_room_for_header(bytes)?;
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(not_whole)?;
    Ok(header.metadata().as_ref().and_then(|metadata| metadata.get(key)).cloned())
}

/// A header that is cut short is left for the parser to refuse.
fn expect_room_for_header(bytes: &[u8]) -> Result<()> {
    let header =
        bytes.split_first_chunk().and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length).try_into().ok()?));
    match header {
        Some(header) if header.len() > MAX_HEADER_BYTES => {
            Err(Error::invalid(format_args!("the header is past the limit of {} MB", MAX_HEADER_BYTES / 1_000_000)))
        }
        header => expect_room_for_json(header.unwrap_or_default()),
    }
}

fn not_whole(error: SafeTensorError) -> Error {
    Error::invalid(error).within("not a whole safetensors file")
}

fn serialize(tensors: &BTreeMap<String, Tensor>, metadata: Option<HashMap<String, String>>) -> Result<Vec<u8>> {
    if tensors.contains_key("__metadata__") {
        return Err(within(Error::invalid("the format reserves this name"), "__metadata__"));
    }
    let data = tensors.values().map(Tensor::to_le_bytes).collect::<Result<Vec<_>>>()?;
    let mut views = Vec::new();
    for ((name, tensor), data) in tensors.iter().zip(&data) {
        let (_, dtype) = DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype()).expect("every dtype is listed");
        views.push((name, TensorView::new(*dtype, tensor.shape().to_vec(), data).map_err(Error::invalid)?));
    }
    expect_room(data.iter().map(Vec::len).sum::<usize>() + (1 << 20))?;
    safetensors::serialize(views, metadata).map_err(Error::invalid)
}

fn within(error: Error, name: &str) -> Error {
    error.within(format_args!("tensor {name:?}"))
}
