//! Reading a stored tensor, from the file itself or from one beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use sinew_layers::cpu;
use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::{dtype, proto};

/// The tensor, on the host. `model` is the path of the ONNX file, if it has one.
pub(crate) fn read(stored: &proto::Tensor, model: Option<&Path>) -> Result<Tensor> {
    let dtype = dtype::from_code(stored.data_type.into())?;
    let shape = crate::ops::sizes("shape", &stored.dims)?;
    if stored.is_external {
        let len = shape.iter().fold(dtype.size() as u64, |len, &size| len.saturating_mul(size as u64));
        return Tensor::from_le_bytes(&read_external(stored, len, model)?, shape, dtype, cpu());
    }
    if let Some(bytes) = stored.raw_data.as_ref().filter(|bytes| !bytes.is_empty()) {
        return Tensor::from_le_bytes(bytes, shape, dtype, cpu());
    }
    match dtype {
        DType::F32 => Tensor::from_vec(stored.float_data.clone(), shape, cpu()),
        DType::F64 => Tensor::from_vec(stored.double_data.clone(), shape, cpu()),
        DType::I64 => Tensor::from_vec(stored.int64_data.clone(), shape, cpu()),
        DType::U32 | DType::U64 => Tensor::from_vec(stored.uint64_data.clone(), shape, cpu())?.cast(dtype),
        DType::F16 | DType::BF16 => {
            let bytes: Vec<u8> = stored.int32_data.iter().flat_map(|&bits| (bits as u16).to_le_bytes()).collect();
            Tensor::from_le_bytes(&bytes, shape, dtype, cpu())
        }
        _ => Tensor::from_vec(stored.int32_data.clone(), shape, cpu())?.cast(dtype),
    }
}

fn read_external(stored: &proto::Tensor, len: u64, model: Option<&Path>) -> Result<Vec<u8>> {
    let field = |key: &str| stored.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
    let number = |key: &str, default: u64| match field(key) {
        Some(text) => text.parse().map_err(|_| Error::invalid(format!("the {key} {text:?} is no number of bytes"))),
        None => Ok(default),
    };
    let location = field("location").ok_or_else(|| Error::invalid("the external data has no location"))?;
    let model =
        model.ok_or_else(|| Error::invalid(format!("the data is in {location:?}, so load the model by its path")))?;
    let path = locate(location, model)?;
    let offset = number("offset", 0)?;
    let declared = number("length", len)?;
    if declared != len {
        return Err(Error::invalid(format!("the tensor takes {len} bytes, but its external data has {declared}")));
    }
    let io_error = |error| Error::io(&path, error);
    let mut file = File::open(&path).map_err(io_error)?;
    let available = file.metadata().map_err(io_error)?.len();
    if offset.saturating_add(len) > available {
        let problem = format!("{location:?} is cut short: it has {available} bytes, not {len} from {offset} on");
        return Err(Error::invalid(problem));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|_| Error::out_of_memory("cpu", len as usize))?;
    file.seek(SeekFrom::Start(offset)).map_err(io_error)?;
    file.take(len).read_to_end(&mut bytes).map_err(io_error)?;
    Ok(bytes)
}

/// The file that `location` names, if it lies in the model's folder.
fn locate(location: &str, model: &Path) -> Result<PathBuf> {
    let outside = || Error::invalid(format!("the external data {location:?} lies outside the model's folder"));
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|error| Error::io(path, error));
    let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = resolve(&folder.join(location))?;
    // In Hugging Face's cache, the model and its weights are both links into one other folder.
    let is_beside_target = path.parent() == resolve(model)?.parent();
    if !is_beside_target && !path.starts_with(resolve(folder)?) {
        return Err(outside());
    }
    sinew_files::expect_regular(&path)?;
    Ok(path)
}
