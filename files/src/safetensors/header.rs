//! The start of a safetensors file, which says where its tensors are.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::Read;

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError};
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Entry, within};
use crate::buffer::zeros;
use crate::stream::{Content, byte_count};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The header's length comes first, and the header is padded to a multiple of the same size.
const WORD: usize = size_of::<u64>();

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

/// A header whose tensors fill the rest of its file exactly.
pub(crate) struct Header {
    table: Metadata,
    data_start: usize,
}

impl Header {
    /// Reads the header of a file of `length` bytes.
    pub(crate) fn read(mut file: impl Read, length: u64) -> Result<Self> {
        let rest = length.checked_sub(WORD as u64).ok_or_else(|| not_whole(SafeTensorError::HeaderTooSmall))?;
        let mut word = [0; WORD];
        file.read_exact(&mut word).map_err(Error::invalid)?;
        let declared = u64::from_le_bytes(word);
        match (declared > rest, declared > MAX_HEADER_BYTES) {
            (true, true) => return Err(not_whole(SafeTensorError::HeaderTooLarge)),
            (true, false) => return Err(not_whole(SafeTensorError::InvalidHeaderLength)),
            (false, true) => return Err(too_large()),
            (false, false) => {}
        }
        let mut text = zeros(declared as usize)?;
        file.read_exact(&mut text).map_err(Error::invalid)?;
        let table: Metadata =
            serde_json::from_slice(&text).map_err(|error| not_whole(format!("its header: {error}")))?;
        if table.data_len() as u64 != rest - declared {
            return Err(not_whole(SafeTensorError::MetadataIncompleteBuffer));
        }
        usize::try_from(length).map_err(|_| Error::out_of_memory("cpu", usize::MAX))?;
        Ok(Self { table, data_start: WORD + text.len() })
    }

    /// In order, so that a file always gives the same error.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names = self.table.offset_keys();
        names.sort();
        names
    }

    pub(crate) fn entry(&self, name: &str) -> Result<Entry<'_>> {
        let info = self.table.info(name).ok_or_else(|| Error::invalid("it is missing"))?;
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype) else {
            return Err(Error::invalid(format_args!("dtype {} is not supported", info.dtype)));
        };
        let (start, end) = info.data_offsets;
        Ok(Entry { dtype, shape: &info.shape, bytes: self.data_start + start..self.data_start + end })
    }

    pub(crate) fn metadata(&self, key: &str) -> Option<&str> {
        self.table.metadata().as_ref()?.get(key).map(String::as_str)
    }
}

/// The file that holds these tensors, and one entry of metadata.
pub(super) fn lay_out<'a>(
    tensors: &'a BTreeMap<String, Tensor>,
    metadata: Option<(&str, &str)>,
) -> Result<Content<'a>> {
    if tensors.contains_key("__metadata__") {
        return Err(within(Error::invalid("the format reserves this name"), "__metadata__"));
    }
    // The widest dtypes go first, which aligns every tensor.
    let mut sorted: Vec<_> = tensors.iter().collect();
    sorted.sort_by_key(|(_, tensor)| std::cmp::Reverse(stored_dtype(tensor)));
    let mut infos = Vec::new();
    let mut end = 0usize;
    for &(name, tensor) in &sorted {
        let start = end;
        end = start.saturating_add(byte_count(tensor));
        let shape = tensor.shape().to_vec();
        infos.push((name.clone(), TensorInfo { dtype: stored_dtype(tensor), shape, data_offsets: (start, end) }));
    }
    let metadata = metadata.map(|(key, value)| HashMap::from([(key.to_owned(), value.to_owned())]));
    let table = Metadata::new(metadata, infos).map_err(Error::invalid)?;
    let mut text = serde_json::to_vec(&table).map_err(Error::invalid)?;
    text.resize(text.len().next_multiple_of(WORD), b' ');
    if text.len() as u64 > MAX_HEADER_BYTES {
        return Err(too_large());
    }
    let header = [&(text.len() as u64).to_le_bytes()[..], &text].concat();
    let tensors = sorted.into_iter().map(|(_, tensor)| tensor).collect();
    Ok(Content { header, tensors })
}

fn stored_dtype(tensor: &Tensor) -> Dtype {
    DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype()).expect("every dtype is listed").1
}

fn too_large() -> Error {
    Error::invalid(format_args!("the header is past the limit of {} MB", MAX_HEADER_BYTES / 1_000_000))
}

fn not_whole(cause: impl Display) -> Error {
    Error::invalid(cause).within("not a whole safetensors file")
}
