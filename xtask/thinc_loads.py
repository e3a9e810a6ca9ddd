"""Checks that real Thinc loads the models that sinew writes, and predicts the same.

Run `python xtask/thinc_loads.py` with `thinc` and `safetensors` installed. The models are those of the conformance
family `layers`, each initialized and saved by sinew. An argument names an `xtask` that is already built.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from thinc.api import Padded, Ragged, registry

XTASK = Path(__file__).resolve().parent
CASES = XTASK / "conformance" / "cases"

# Thinc has to load these too, but its own predictions for them are wrong (docs/layers.md).
MISCOMPUTED = ("MultiSoftmax", "bidirectional", "with_cpu")


def for_thinc(config: Any) -> Any:
    """Thinc's validation wants tuples, integer keys and an explicit empty `*`, which JSON doesn't give it."""
    if not isinstance(config, dict):
        return config
    config = {key: for_thinc(value) for key, value in config.items()}
    name = config.get("@layers")
    if name == "MultiSoftmax.v1":
        config["nOs"] = tuple(config["nOs"])
    if name == "premap_ids.v1":
        config["mapping_table"] = {int(key): value for key, value in config["mapping_table"].items()}
    return {"*": []} | config if name in ("noop.v1", "add.v1", "tuplify.v1") else config


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case str():
            return arrays[value].copy()
        case list():
            return [decode(item, arrays) for item in value]
        case {"tensor": key}:
            return decode(key, arrays)
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"ragged": parts}:
            return Ragged(**{name: decode(part, arrays) for name, part in parts.items()})
        case {"padded": parts}:
            return Padded(**{name: decode(part, arrays) for name, part in parts.items()})
    return value["literal"]


def leaves(value: Any) -> list[np.ndarray]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value.data if isinstance(value, Ragged | Padded) else value]


def check(case: dict[str, Any], number: str, written: dict[str, np.ndarray], arrays: dict[str, np.ndarray]) -> None:
    model = registry.resolve({"model": for_thinc(case["config"])})["model"]
    model.from_bytes(written[number].tobytes())
    if any(name in json.dumps(case["config"]) for name in MISCOMPUTED):
        return
    predicted = leaves(model.predict(decode(case["input"], arrays)))
    expected = [written[f"{number}/{at}"] for at in range(sum(key.startswith(f"{number}/") for key in written))]
    for got, want in zip(predicted, expected, strict=True):
        np.testing.assert_equal(got.shape, want.shape)
        np.testing.assert_allclose(got, want, atol=1e-4, rtol=1e-4)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "models.safetensors"
        xtask = [Path(sys.argv[1]).resolve()] if len(sys.argv) > 1 else ["cargo", "xtask"]
        subprocess.run([*xtask, "thinc-export", CASES, output], cwd=XTASK, check=True)
        written = load_file(output)
    cases, arrays = json.loads((CASES / "layers.json").read_text()), load_file(CASES / "layers.safetensors")
    numbers, failures = [key for key in written if "/" not in key], 0
    for number in numbers:
        case = cases[int(number)]
        try:
            check(case, number, written, arrays)
        except (AssertionError, IndexError, KeyError, TypeError, ValueError) as error:
            failures += 1
            print(f"{case['name']}: {error!r}")
    print(f"Thinc agrees on {len(numbers) - failures}/{len(numbers)} models")
    return 1 if failures or not numbers else 0


if __name__ == "__main__":
    sys.exit(main())
