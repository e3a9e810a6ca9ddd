"""Tensor files for `sinew predict FILE.onnx`. safetensors' own functions for NumPy have no bfloat16."""

import json
import struct

import ml_dtypes
import numpy as np

DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "uint32": "U32",
    "int32": "I32",
    "uint64": "U64",
    "int64": "I64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
}


def save_tensors(path, tensors):
    header, data = {}, b""
    for name, value in tensors.items():
        offsets = [len(data), len(data) + value.nbytes]
        header[name] = {"dtype": DTYPES[value.dtype.name], "shape": value.shape, "data_offsets": offsets}
        data += value.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load_tensors(path):
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    dtypes = {code: name for name, code in DTYPES.items()} | {"BF16": ml_dtypes.bfloat16}

    def tensor(entry):
        first, end = (start + offset for offset in entry["data_offsets"])
        return np.frombuffer(content[first:end], dtypes[entry["dtype"]]).reshape(entry["shape"])

    return {name: tensor(entry) for name, entry in json.loads(content[8:start]).items() if name != "__metadata__"}
